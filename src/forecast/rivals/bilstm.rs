//! A bidirectional LSTM on the window, trained as `PerVm`'s network is.

use ndarray::Array2;

use super::{Brief, Candidate, Fit, lagged};
use crate::forecast::per_vm::{BATCH_SIZE, STEPS};
use crate::forecast::settings::random;
use crate::forecast::training::{epochs, rates};
use crate::nn::BiLstm;

struct Trained {
    network: BiLstm,
    weights: Vec<f32>,
    window: usize,
    /// The outputs are changes from the last value.
    of_changes: bool,
}

impl Trained {
    fn windows(&self, values: &[f32], origins: &[usize]) -> Array2<f32> {
        let cell = |(step, sample)| lagged(values, origins[sample], self.window - 1 - step);
        Array2::from_shape_fn((self.window, origins.len()), cell)
    }

    fn base(&self, values: &[f32], origin: usize) -> f32 {
        if self.of_changes { values[origin] } else { 0.0 }
    }
}

impl Fit for Trained {
    fn forecast(&self, values: &[f32], origins: &[usize], _: usize) -> Vec<f32> {
        let mut means = Vec::new();
        for origins in origins.chunks(BATCH_SIZE) {
            let outputs = self.network.forward(&self.weights, self.windows(values, origins).view());
            for (outputs, &origin) in outputs.columns().into_iter().zip(origins) {
                means.extend(outputs.iter().map(|output| self.base(values, origin) + output));
            }
        }
        means
    }
}

pub fn grid(Brief { settings, .. }: Brief) -> Vec<Candidate> {
    let candidate = |hidden: usize, rate: f32, of_changes: bool| -> Candidate {
        Box::new(move |values| {
            let (window, horizon) = (settings.window, settings.horizon);
            let network = BiLstm { hidden, outputs: horizon };
            let mut trained = Trained { network, weights: Vec::new(), window, of_changes };
            let origins = Some(window - 1..values.len() - horizon).filter(|origins| !origins.is_empty())?;
            let mut order = epochs(origins.collect(), random(settings.seed, "order", ""));
            let draw = || {
                let origins: Vec<usize> = order.by_ref().take(settings.batch_size.unwrap_or(BATCH_SIZE)).collect();
                let label = |(step, sample): (usize, usize)| {
                    values[origins[sample] + 1 + step] - trained.base(values, origins[sample])
                };
                [trained.windows(values, &origins), Array2::from_shape_fn((horizon, origins.len()), label)]
            };
            let start = network.initial_weights(&mut random(settings.seed, "weights", ""));
            trained.weights = network.fit(&start, &rates(rate, settings.steps.unwrap_or(STEPS)), draw).ok()?;
            Some(Box::new(trained))
        })
    };
    // The usual width is that of the paper's last convolutions.
    let sizes = [(64, 1e-2), (64, 2e-3), (16, 1e-2), (16, 2e-3), (32, 3e-2)];
    sizes
        .into_iter()
        .flat_map(|(hidden, rate)| [false, true].map(|of_changes| candidate(hidden, rate, of_changes)))
        .collect()
}
