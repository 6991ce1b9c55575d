//! Convolutional networks and their optimisers as fused kernels, and the LSTM that they are compared with.
//!
//! An [`Architecture`] says what to compute, a [`Network`] computes it, and a [`Trainer`] fits it.
//! Outside this module weights are one plain vector, in the order that [`Architecture`] gives.

mod architecture;
mod batch;
pub mod cohort;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
mod device;
mod kernels;
mod lstm;
mod muon;
mod network;
mod ops;
mod trainer;

#[cfg(test)]
mod reference;
#[cfg(test)]
mod tests;

pub use architecture::{Architecture, Layer, Node, Padding, Shape};
pub use batch::{Batch, BatchMut};
pub use candle_core::{Error, Result};
pub use device::Device;
pub use kernels::peak_flops;
pub use lstm::BiLstm;
pub use network::{Inputs, Network};
pub use trainer::{Optimiser, Trainer};
