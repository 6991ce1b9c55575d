//! From a history to a model, and from a model to forecasts. No I/O, no async, no Kubernetes.

mod backtest;
mod baseline;
mod container;
mod fleet;
mod inspection;
mod ledger;
mod mic;
mod model;
mod outlook;
mod per_vm;
mod prediction;
mod pretrain;
mod replay;
mod rivals;
mod score;
mod settings;
mod sfe;
mod task;
mod training;
mod workplace;

#[cfg(test)]
mod tests;

pub use backtest::{Backtest, BacktestRow, Scored};
pub use baseline::Baseline;
pub use container::FileError;
pub use fleet::Fleet;
pub use inspection::{Dependence, MIC_BINS, MIC_WINDOW, Statistics};
pub use ledger::{Accuracy, Ledger};
pub use mic::mic;
pub use model::{Model, Outcome, Summary, Validation, Variant};
pub use outlook::Outlook;
pub use per_vm::architecture as per_vm_architecture;
pub use prediction::{Forecaster, Prediction, Source, Step};
pub use pretrain::{Pretraining, pretrain};
pub use replay::{Comparison, Pool, Reactive, Replay, Run};
pub use rivals::{Rival, Rivals};
pub use score::Score;
pub use settings::{Experiment, Method, Settings, Sfe};
pub use sfe::dependence;
pub use task::Task;
pub use workplace::{Progress, Shard, Workplace};

use crate::history::Span;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("training needs {needed} of history with few gaps, and no VM has that yet (the history covers {held})")]
    TooLittleHistory { needed: Span, held: Span },
    #[error("the network failed: {0}")]
    Network(#[from] crate::nn::Error),
    #[error(transparent)]
    File(#[from] FileError),
}

pub type Result<T> = std::result::Result<T, Error>;
