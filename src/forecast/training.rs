//! Dual training, for both methods: which networks there are, their samples' order and the learning rate.

use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::settings::{Settings, random};
use super::{Variant, sfe};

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

/// The networks to train. Φ needs a pair of loads, and Δ = 0 changes no sample.
pub(super) fn variants(settings: &Settings, loads: usize) -> &'static [Variant] {
    match settings.experiment.only {
        _ if loads < 2 || settings.delta == 0.0 => &[Variant::Plain],
        Some(Variant::Plain) => &[Variant::Plain],
        Some(Variant::Enhanced) => &[Variant::Enhanced],
        None => &[Variant::Plain, Variant::Enhanced],
    }
}
