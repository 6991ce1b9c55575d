//! Many small networks of one architecture, each trained on its own examples with Adam on RMSE.
//!
//! On a CPU each takes a thread. A GPU trains them all at once, inside one kernel.

use candle_core::Result;
use rayon::prelude::*;

use super::{Architecture, Batch, BatchMut, Device, Inputs, Optimiser, Trainer};

pub trait Examples: Sync {
    /// Writes an example's input, by position and channel.
    fn input(&self, example: usize, values: &mut [f32]);
    /// Writes what the output should be. NaN adds nothing to the loss.
    fn labels(&self, example: usize, values: &mut [f32]);
}

pub struct Member<'a> {
    pub start: &'a [f32],
    pub examples: &'a dyn Examples,
    /// The examples to learn from, without end.
    pub order: Box<dyn Iterator<Item = usize> + Send + 'a>,
}

pub struct Cohort<'a> {
    /// With one input, and an output of one position.
    pub architecture: &'a Architecture,
    pub batch_size: usize,
    /// The learning rate at each step.
    pub rates: &'a [f32],
    /// Is told how many steps have been taken.
    pub advance: &'a (dyn Fn(usize) + Sync),
}

impl Cohort<'_> {
    /// Each member's weights after the last step.
    pub fn fit(&self, device: &Device, members: Vec<Member>) -> Result<Vec<Vec<f32>>> {
        match device {
            Device::Cpu => members.into_par_iter().map(|member| self.fit_one(member)).collect(),
            #[cfg(feature = "cuda")]
            Device::Cuda(gpu) => gpu.fit(self, members),
        }
    }

    fn fit_one(&self, Member { start, examples, mut order }: Member) -> Result<Vec<f32>> {
        let mut trainer = Trainer::new(self.architecture, start, self.batch_size, Optimiser::Adam)?;
        for &rate in self.rates {
            let picked: Vec<usize> = order.by_ref().take(self.batch_size).collect();
            let fill = |inputs: &mut Inputs| fill(examples, picked.iter().copied(), inputs);
            trainer.step(rate, fill, |output, gradient| rmse(examples, &picked, output, gradient))?;
            (self.advance)(1);
        }
        trainer.weights()
    }
}

pub fn fill(examples: &dyn Examples, picked: impl Iterator<Item = usize>, inputs: &mut Inputs) {
    let mut batch = inputs.node(Architecture::input(0));
    let channels = batch.shape.channels;
    let mut values = vec![0.0; batch.shape.positions * channels];
    for (row, example) in picked.enumerate() {
        examples.input(example, &mut values);
        for (position, values) in values.chunks_exact(channels).enumerate() {
            values.iter().enumerate().for_each(|(channel, &value)| batch.set(row, position, channel, value));
        }
    }
}

/// Returns the loss and writes its gradient.
pub fn rmse(examples: &dyn Examples, picked: &[usize], output: &Batch, gradient: &mut BatchMut) -> f32 {
    let channels = output.shape.channels;
    let mut misses = vec![0.0; picked.len() * channels];
    for (row, (misses, &example)) in misses.chunks_exact_mut(channels).zip(picked).enumerate() {
        examples.labels(example, misses);
        misses.iter_mut().enumerate().for_each(|(channel, miss)| *miss = output.get(row, 0, channel) - *miss);
    }
    let known = || misses.iter().filter(|miss| !miss.is_nan());
    let count = known().count().max(1) as f32;
    let rmse = (known().map(|miss| miss * miss).sum::<f32>() / count).sqrt();
    let slope = if rmse > 0.0 { 1.0 / (count * rmse) } else { 0.0 };
    for (row, misses) in misses.chunks_exact(channels).enumerate() {
        for (channel, miss) in misses.iter().enumerate() {
            gradient.set(row, 0, channel, if miss.is_nan() { 0.0 } else { slope * miss });
        }
    }
    rmse
}
