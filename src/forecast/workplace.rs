//! Where training runs, and who hears of it.

use sha2::{Digest, Sha256};

use crate::nn::Device;

/// Told how training goes, from any thread.
pub trait Progress: Sync {
    /// Training will take about this many steps in all.
    fn expect(&self, _steps: usize) {}
    fn advance(&self, _steps: usize) {}
}

impl Progress for () {}

/// One of several parts of a `PerVm` fleet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Shard {
    pub index: u32,
    pub count: u32,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// It depends on the name alone, so shards agree though VMs come and go between them.
    pub fn holds(self, vm: &str) -> bool {
        let digest = Sha256::digest(vm);
        u32::from_le_bytes([digest[0], digest[1], digest[2], digest[3]]) % self.count == self.index
    }
}

/// Where training runs. Beyond rounding, none of it changes a VM's network.
pub struct Workplace<'a> {
    pub device: Device,
    pub shard: Shard,
    pub progress: &'a dyn Progress,
}

impl Default for Workplace<'_> {
    fn default() -> Self {
        Self { device: Device::Cpu, shard: Shard::WHOLE, progress: &() }
    }
}
