//! Forecasts for people and spreadsheets: tables, CSV and plots.

pub mod plot;
mod rows;
pub mod table;

pub use rows::Rows;
