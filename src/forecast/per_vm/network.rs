//! One VM's network, and forecasts from it.

use serde::{Deserialize, Serialize};

use super::windows::{Scale, Windows};
use crate::forecast::container::Weights;
use crate::forecast::prediction::{Case, LEVELS, Prediction, Source, Step};
use crate::forecast::{Result, Settings, Validation, Variant};
use crate::history::Tick;
use crate::nn::{Architecture, Network, Padding, Shape, cohort};

const CHANNELS: [usize; 7] = [16, 16, 32, 32, 64, 64, 64];
const DENSE: usize = 128;
const FORECAST_BATCH: usize = 64;

/// Seven convolutions of width 2, of which only the first is unpadded, then two dense layers.
pub fn architecture(loads: usize, window: usize, horizon: usize) -> Architecture {
    let mut net = Architecture::new(&[Shape { positions: window, channels: loads }]);
    let mut node = net.push(net.conv(Architecture::input(0), 2, 1, Padding::None, CHANNELS[0]));
    for &channels in &CHANNELS[1..] {
        node = net.push(net.conv(node, 2, 1, Padding::Left, channels));
    }
    let dense = net.push(net.dense(node, DENSE));
    net.push(net.dense(dense, loads * horizon).linear());
    net
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VmNetwork {
    pub variant: Variant,
    /// From the last time that the VM was trained, and whether that gave these weights.
    pub validation: Validation,
    pub replaced: bool,
    /// The loads that the VM had when it was trained.
    pub scales: Vec<Scale>,
    #[serde(skip)]
    pub weights: Weights,
    /// Quantiles of the validation errors, by load and step.
    #[serde(skip)]
    pub error_quantiles: Vec<[f32; LEVELS.len()]>,
}

/// The forecast means for all of `windows`, by sample, load and step.
pub fn means(weights: &Weights, windows: &Windows) -> Result<Vec<f32>> {
    let Windows { scales, settings, origins, .. } = *windows;
    let architecture = architecture(scales.len(), settings.window, settings.horizon);
    let mut network = Network::new(&architecture, &weights.widen(), origins.len().min(FORECAST_BATCH))?;
    let mut means = Vec::with_capacity(origins.len() * scales.len() * settings.horizon);
    for start in (0..origins.len()).step_by(FORECAST_BATCH) {
        let samples = start..origins.len().min(start + FORECAST_BATCH);
        let read = |output: &crate::nn::Batch| {
            for (row, sample) in samples.clone().enumerate() {
                for (load, scale) in scales.iter().enumerate() {
                    let centre = windows.centre(sample, scale);
                    let channels = load * settings.horizon..(load + 1) * settings.horizon;
                    means.extend(channels.map(|channel| centre + scale.deviation * output.get(row, 0, channel)));
                }
            }
        };
        network.run(samples.len(), |inputs| cohort::fill(windows, samples.clone(), inputs), read)?;
    }
    Ok(means)
}

impl VmNetwork {
    pub fn is_finite(&self) -> bool {
        self.weights.is_finite() && self.error_quantiles.as_flattened().iter().all(|error| error.is_finite())
    }

    /// Answers the cases of one VM; `None` where a load that the network needs is silent.
    pub fn predict(&self, cases: &[Case], settings: &Settings) -> Result<Vec<Option<Prediction>>> {
        let subject = cases[0].subject;
        let alive =
            |origin: &Tick| self.scales.iter().all(|scale| subject.series[scale.load].current(*origin).is_some());
        let mut origins: Vec<Tick> = cases.iter().map(|case| case.origin).filter(alive).collect();
        origins.sort_unstable();
        origins.dedup();
        let means = means(&self.weights, &Windows { subject, scales: &self.scales, settings, origins: &origins })?;
        let answer = |case: &Case| {
            let sample = origins.binary_search(&case.origin).ok()?;
            let load = self.scales.iter().position(|scale| scale.load == case.load)?;
            let means = &means[(sample * self.scales.len() + load) * settings.horizon..][..settings.horizon];
            let steps = means.iter().zip(&self.error_quantiles[load * settings.horizon..]);
            let steps = steps.map(|(&mean, errors)| Step::around(mean, errors, case.bounds()));
            Some(Prediction { source: Source::Trained, steps: steps.collect::<Option<_>>()? })
        };
        Ok(cases.iter().map(answer).collect())
    }
}
