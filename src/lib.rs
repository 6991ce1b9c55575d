//! Forecasts the loads of virtual machines, as a Kubernetes operator and from a terminal.
//!
//! Each module may use only those above it in `docs/architecture.md`.

pub mod api;
pub mod cli;
pub mod forecast;
pub mod history;
pub mod nn;
pub mod operator;
pub mod report;
pub mod source;
