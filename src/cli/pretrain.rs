//! `vmforecast pretrain`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;

use super::progress::Bar;
use super::{Output, print};
use crate::forecast::{Pretraining, pretrain};
use crate::history::Span;
use crate::report::table;
use crate::source::files::{Files, Hints};

#[derive(Args)]
pub struct Pretrain {
    /// CSV files or folders of real traces; every eighth VM is set aside for the score
    #[arg(required = true)]
    traces: Vec<PathBuf>,
    /// Where to save the weights
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Training steps, of 128 samples each
    #[arg(long, default_value_t = 220_000)]
    steps: usize,
    /// The highest learning rate
    #[arg(long, default_value_t = 1.2e-3)]
    rate: f32,
    /// The same seed and traces give the same weights
    #[arg(long, default_value_t = 0)]
    seed: i64,
}

impl Pretrain {
    pub fn run(self) -> Result<()> {
        let Self { traces, out, steps, rate, seed } = self;
        let out = Output::open(&out)?;
        let history = Files::open(&traces)?.read(&Hints::default(), Some(Span::from_minutes(5)))?.history;
        ensure!(history.origin().is_some(), "the traces hold no sample");
        let (weights, score) =
            pretrain(history, Pretraining { steps, batch_size: 128, rate, seed }, &Bar::new("Pretraining"))?;
        out.finish(&weights)?;
        score.map_or(Ok(()), |score| print(table::scores(&[("VMs set aside".into(), score)])))
    }
}
