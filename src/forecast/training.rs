//! The training loop and dual training, for every method.

use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::settings::{Settings, random};
use super::{Result, sfe};
use crate::nn::{Architecture, Batch, BatchMut, Inputs, Optimiser, Trainer};

/// Told how training goes, from any thread.
pub trait Progress: Sync {
    /// Training will take about this many steps in all.
    fn expect(&self, _steps: usize) {}
    fn advance(&self) {}
}

impl Progress for () {}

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
    /// Appends a sample's window, load after load.
    fn window(&self, sample: usize, values: &mut Vec<f32>);
    fn lesson(&self, samples: Vec<usize>) -> impl Lesson;
}

/// Where training starts and how it goes on.
pub(super) struct Course<'a> {
    pub architecture: &'a Architecture,
    pub start: &'a [f32],
    pub steps: usize,
    pub batch_size: usize,
    /// The highest learning rate.
    pub rate: f32,
    pub optimiser: Optimiser,
    pub progress: &'a dyn Progress,
}

impl Course<'_> {
    /// Rises over the first twentieth, then falls evenly to nothing.
    fn rate_at(&self, step: usize) -> f32 {
        let done = (step as f32 + 0.5) / self.steps as f32;
        self.rate * (done / 0.05).min((1.0 - done) / 0.95)
    }

    /// Trains on lessons from `draw`. A free thread prepares each one during the step before.
    pub fn fit<L: Lesson>(&self, mut draw: impl FnMut() -> L + Send) -> Result<Vec<f32>> {
        let mut trainer = Trainer::new(self.architecture, self.start, self.batch_size, self.optimiser)?;
        rayon::scope(|_| {
            let mut lesson = draw();
            for step in 0..self.steps {
                let learn = || {
                    trainer.step(self.rate_at(step), |inputs| lesson.fill(inputs), |out, slope| lesson.loss(out, slope))
                };
                let (learnt, next) = rayon::join(learn, &mut draw);
                learnt?;
                lesson = next;
                self.progress.advance();
            }
            Ok(trainer.weights()?)
        })
    }

    /// Goes through `order` again and again, shuffled anew each time.
    fn fit_epochs(&self, samples: &impl Samples, mut order: Vec<usize>, mut random: ChaCha8Rng) -> Result<Vec<f32>> {
        let mut position = 0;
        let mut next = move || {
            if position % order.len() == 0 {
                order.shuffle(&mut random);
            }
            position += 1;
            order[(position - 1) % order.len()]
        };
        self.fit(|| samples.lesson((0..self.batch_size).map(|_| next()).collect()))
    }

    /// Trains one network on the plain samples and, where SFE can make a difference, one on SFE's.
    pub fn fit_both(&self, samples: &impl Samples, settings: &Settings, subject: &str) -> Result<Pair<Vec<f32>>> {
        let stream = |purpose| random(settings.seed, purpose, subject);
        let plain = || self.fit_epochs(samples, (0..samples.count()).collect(), stream("order"));
        let enhanced = || {
            let phi =
                sfe::dependence(samples.count(), settings.window, |sample, values| samples.window(sample, values));
            self.fit_epochs(samples, sfe::enhance(&phi, settings.delta, &mut stream("sfe")), stream("order"))
        };
        let (plain, enhanced) =
            rayon::join(plain, || (network_count(settings, samples.load_count()) > 1).then(enhanced));
        Ok(Pair { plain: plain?, enhanced: enhanced.transpose()? })
    }
}

/// Φ needs a pair of loads, and Δ = 0 changes no sample.
pub(super) fn network_count(settings: &Settings, loads: usize) -> usize {
    1 + usize::from(loads > 1 && settings.delta > 0.0)
}

/// Something of each of the two networks.
pub(super) struct Pair<T> {
    pub plain: T,
    pub enhanced: Option<T>,
}

impl<T> Pair<T> {
    pub fn try_map<U>(self, mut change: impl FnMut(T) -> Result<U>) -> Result<Pair<U>> {
        Ok(Pair { plain: change(self.plain)?, enhanced: self.enhanced.map(change).transpose()? })
    }

    /// The one with the lower error. The plain one wins a tie.
    pub fn better(self, error: impl Fn(&T) -> f64) -> (super::Variant, T) {
        match self.enhanced {
            Some(enhanced) if error(&enhanced) < error(&self.plain) => (super::Variant::Enhanced, enhanced),
            _ => (super::Variant::Plain, self.plain),
        }
    }
}
