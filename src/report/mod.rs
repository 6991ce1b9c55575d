//! Forecasts for people and spreadsheets: tables, CSV, plots and the HTML report.

mod chart;
pub mod page;
pub mod plot;
mod replayed;
mod rows;
pub mod table;

pub use replayed::Replayed;
pub use rows::Rows;
