//! The training loop and dual training, for every method.

use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use sha2::{Digest, Sha256};

use super::settings::{Settings, random};
use super::{Result, Variant, sfe};
use crate::nn::{Architecture, Batch, BatchMut, Device, Inputs, Optimiser, Trainer};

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

/// One step's samples, with their labels.
pub(super) trait Lesson: Send + Sync {
    fn fill(&self, inputs: &mut Inputs);
    /// Returns the loss of `output` and writes its gradient.
    fn loss(&self, output: &Batch, gradient: &mut BatchMut) -> f32;
}

/// All the samples that a network may learn from, by number.
pub(super) trait Samples: Sync {
    fn count(&self) -> usize;
    fn load_count(&self) -> usize;
    /// Appends the `length` steps up to a sample's origin, load after load.
    fn window(&self, sample: usize, length: usize, values: &mut Vec<f32>);

    /// The order in which one of the two networks meets the samples. SFE runs when it is first asked.
    fn order<'a>(
        &'a self,
        variant: Variant,
        settings: &'a Settings,
        subject: &'a str,
    ) -> impl Iterator<Item = usize> + Send + 'a
    where
        Self: Sized,
    {
        let stream = move |purpose| random(settings.seed, purpose, subject);
        let samples = move || match variant {
            Variant::Plain => (0..self.count()).collect(),
            Variant::Enhanced => sfe::enhanced(self, settings, &mut stream("sfe")),
        };
        std::iter::once_with(samples).flat_map(move |samples| epochs(samples, stream("order")))
    }
}

/// Goes through `samples` again and again, shuffled anew each time.
pub(super) fn epochs(mut samples: Vec<usize>, mut random: ChaCha8Rng) -> impl Iterator<Item = usize> + Send {
    (0..samples.len()).cycle().map(move |position| {
        if position == 0 {
            samples.shuffle(&mut random);
        }
        samples[position]
    })
}

/// The learning rate rises to `highest` over the first twentieth of the steps, then falls evenly to nothing.
pub(super) fn rates(highest: f32, steps: usize) -> Vec<f32> {
    let done = (0..steps).map(|step| (step as f32 + 0.5) / steps as f32);
    done.map(|done| highest * (done / 0.05).min((1.0 - done) / 0.95)).collect()
}

/// Where the training of one large network starts, and how it goes on.
pub(super) struct Course<'a> {
    pub architecture: &'a Architecture,
    pub start: &'a [f32],
    pub rates: &'a [f32],
    pub batch_size: usize,
    pub progress: &'a dyn Progress,
}

impl Course<'_> {
    /// Trains on the CPU, on lessons from `draw`. A free thread prepares each one during the step before.
    pub fn fit<L: Lesson>(&self, mut draw: impl FnMut() -> L + Send) -> Result<Vec<f32>> {
        let mut trainer = Trainer::new(self.architecture, self.start, self.batch_size, Optimiser::Muon)?;
        rayon::scope(|_| {
            let mut lesson = draw();
            for &rate in self.rates {
                let learn = || trainer.step(rate, |inputs| lesson.fill(inputs), |out, slope| lesson.loss(out, slope));
                let (learnt, next) = rayon::join(learn, &mut draw);
                learnt?;
                lesson = next;
                self.progress.advance(1);
            }
            Ok(trainer.weights()?)
        })
    }
}

/// The networks to train. Φ needs a pair of loads, and Δ = 0 changes no sample.
pub(super) fn variants(settings: &Settings, loads: usize) -> &'static [Variant] {
    match settings.trial.only {
        _ if loads < 2 || settings.delta == 0.0 => &[Variant::Plain],
        Some(Variant::Plain) => &[Variant::Plain],
        Some(Variant::Enhanced) => &[Variant::Enhanced],
        None => &[Variant::Plain, Variant::Enhanced],
    }
}
