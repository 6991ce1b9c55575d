//! Range queries against Prometheus, or anything that speaks its API.

mod client;
mod coverage;
mod credentials;
mod error;
mod feed;
mod fetch;
mod pace;
mod presets;
mod reply;
mod selection;

#[cfg(test)]
mod tests;

pub use client::{Client, Clients};
pub use credentials::{Credentials, install_cryptography};
pub use error::Error;
pub use feed::Feed;
pub use presets::{Exporter, Preset};
pub use reply::decode;
pub(super) use reply::{Stream, streams};
pub use selection::{LoadQuery, Selection, Twins};
