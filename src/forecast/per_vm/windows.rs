//! Sliding windows over one VM's loads, labelled with the steps that follow.

use serde::{Deserialize, Serialize};

use crate::forecast::Settings;
use crate::forecast::prediction::Subject;
use crate::forecast::training::Samples;
use crate::history::{Series, Tick};
use crate::nn::cohort::Examples;

/// Inputs are cut off this many deviations from the mean, so that a load far outside anything seen
/// in training can't drive the network to nonsense.
const INPUT_LIMIT: f32 = 10.0;

/// How one load is standardised.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scale {
    /// The load's place in the history.
    pub load: usize,
    pub mean: f32,
    /// 0 for a constant load.
    pub deviation: f32,
    /// The lowest and the highest value.
    pub range: (f32, f32),
}

impl Scale {
    pub fn of(load: usize, series: &Series) -> Self {
        let values = || series.samples().map(|(_, value)| f64::from(value));
        let count = values().count() as f64;
        let mean = values().sum::<f64>() / count;
        let variance = values().map(|value| (value - mean).powi(2)).sum::<f64>() / count;
        let range = (values().fold(mean, f64::min) as f32, values().fold(mean, f64::max) as f32);
        Self { load, mean: mean as f32, deviation: variance.sqrt() as f32, range }
    }

    /// A difference of values, in deviations.
    pub fn measure(&self, difference: f32) -> f32 {
        if self.deviation > 0.0 { difference / self.deviation } else { 0.0 }
    }
}

pub struct Windows<'a> {
    pub subject: Subject<'a>,
    pub scales: &'a [Scale],
    pub settings: &'a Settings,
    /// Each sample's newest tick. Every load is alive there.
    pub origins: &'a [Tick],
}

impl Windows<'_> {
    fn series(&self, scale: &Scale) -> &Series {
        &self.subject.series[scale.load]
    }

    /// What a sample's values are measured from: the load's mean. A window that lies beyond all that
    /// training saw takes the centre along, so that the forecast follows it to the new level.
    pub fn centre(&self, sample: usize, scale: &Scale) -> f32 {
        let last = self.series(scale).current(self.origins[sample]).expect("every load is alive at a sample's origin");
        let (lowest, highest) = scale.range;
        if (lowest..=highest).contains(&last) {
            return scale.mean;
        }
        let level = self.inputs(sample, scale).map(|(_, value)| value / self.settings.window as f32).sum::<f32>();
        scale.mean + (level - level.clamp(lowest, highest))
    }

    /// What a load held `step` steps after a sample's origin.
    pub fn truth(&self, sample: usize, scale: &Scale, step: usize) -> Option<f32> {
        self.series(scale).get(self.origins[sample] + step as Tick)
    }

    /// A load's window by position, newest first.
    fn inputs(&self, sample: usize, scale: &Scale) -> impl Iterator<Item = (usize, f32)> {
        self.series(scale).bridged(self.origins[sample], self.settings.window)
    }
}

impl Examples for Windows<'_> {
    fn input(&self, sample: usize, values: &mut [f32]) {
        for (channel, scale) in self.scales.iter().enumerate() {
            let centre = self.centre(sample, scale);
            for (position, value) in self.inputs(sample, scale) {
                values[position * self.scales.len() + channel] =
                    scale.measure(value - centre).clamp(-INPUT_LIMIT, INPUT_LIMIT);
            }
        }
    }

    fn labels(&self, sample: usize, values: &mut [f32]) {
        for (scale, labels) in self.scales.iter().zip(values.chunks_exact_mut(self.settings.horizon)) {
            let centre = self.centre(sample, scale);
            for (step, label) in (1..).zip(labels) {
                *label = self.truth(sample, scale, step).map_or(f32::NAN, |truth| scale.measure(truth - centre));
            }
        }
    }
}

impl Samples for Windows<'_> {
    fn count(&self) -> usize {
        self.origins.len()
    }

    fn load_count(&self) -> usize {
        self.scales.len()
    }

    fn window(&self, sample: usize, length: usize, values: &mut Vec<f32>) {
        let windows = self.scales.iter().flat_map(|scale| self.series(scale).bridged(self.origins[sample], length));
        values.extend(windows.map(|(_, value)| value));
    }
}
