//! The choices that shape a model.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Method {
    /// One pretrained network, tuned on the whole fleet.
    Fleet,
    /// A network for each VM, as in the paper.
    PerVm,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    pub method: Method,
    /// Steps in a sample's window.
    pub window: usize,
    /// Steps to forecast.
    pub horizon: usize,
    /// The share of the samples that SFE replaces.
    pub delta: f64,
    pub seed: i64,
    /// Training steps for each network; the method's own number if unset.
    pub steps: Option<usize>,
    pub batch_size: Option<usize>,
    #[serde(default, skip_serializing_if = "Experiment::is_usual")]
    pub experiment: Experiment,
}

/// How the second network's samples are chosen. In each form, Δ is the share that is replaced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sfe {
    /// Those with the lowest Φ are replaced.
    #[default]
    Paper,
    /// The same, with Φ over four windows.
    Long,
    /// Any may be replaced, by draws in proportion to Φ.
    Weighted,
    /// Φ plays no part.
    Random,
}

/// Departures from a method, to measure what its parts are worth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Experiment {
    pub sfe: Sfe,
    /// Trains only this network, and serves it whatever validation says.
    pub only: Option<super::Variant>,
    /// A rival takes its usual setting.
    pub no_search: bool,
}

impl Experiment {
    fn is_usual(&self) -> bool {
        *self == Self::default()
    }
}

/// Random numbers that depend only on the seed and on what they are for, so neither the other VMs
/// nor the number of threads can change a result.
pub(super) fn random(seed: i64, purpose: &str, subject: &str) -> ChaCha8Rng {
    ChaCha8Rng::from_seed(Sha256::digest(format!("{seed}/{purpose}/{subject}")).into())
}
