//! The `VmLoadForecaster` resource, and its translation to and from the forecasting code.

mod crd;
mod findings;
mod plan;
mod publish;
mod rules;
pub mod spec;
pub mod status;

#[cfg(test)]
mod tests;

pub use crd::crd;
pub use findings::Findings;
pub use plan::{InvalidSpec, Plan};
pub use publish::{model_status, publish, rounded};
pub use spec::{VmLoadForecaster, VmLoadForecasterSpec as Spec};
pub use status::Status;

/// A Secret is used only if it has this label, with the value `true`.
pub const CREDENTIALS_LABEL: &str = "vmforecast.io/credentials";

/// Setting this annotation to a new value starts a training Job.
pub const RUN_NOW: &str = "vmforecast.io/run-now";
