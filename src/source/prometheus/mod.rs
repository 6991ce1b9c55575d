//! Range queries against Prometheus, or anything that speaks its API.

mod client;
mod feed;
mod query;
mod reply;

#[cfg(test)]
mod tests;

pub use client::{Client, Error};
pub use feed::Feed;
pub use query::{Exporter, LoadQuery, Selection};
pub use reply::decode;
