//! The loop that pretrains and tunes the fleet's network on the CPU.

use super::network::{Example, fill_with, loss};
use crate::forecast::{Progress, Result};
use crate::nn::{Architecture, Optimiser, Trainer};

/// Where the training of the network starts, and how it goes on.
pub struct Course<'a> {
    pub architecture: &'a Architecture,
    pub start: &'a [f32],
    pub rates: &'a [f32],
    pub batch_size: usize,
    pub progress: &'a dyn Progress,
}

impl Course<'_> {
    /// Trains on the CPU, on lessons from `draw`. A free thread prepares each one during the step before.
    pub fn fit(&self, mut draw: impl FnMut() -> Vec<Example> + Send) -> Result<Vec<f32>> {
        let mut trainer = Trainer::new(self.architecture, self.start, self.batch_size, Optimiser::Muon)?;
        rayon::scope(|_| {
            let mut lesson = draw();
            for &rate in self.rates {
                let learn =
                    || trainer.step(rate, |inputs| fill_with(&lesson, inputs), |out, slope| loss(&lesson, out, slope));
                let (learnt, next) = rayon::join(learn, &mut draw);
                learnt?;
                lesson = next;
                self.progress.advance(1);
            }
            Ok(trainer.weights()?)
        })
    }
}
