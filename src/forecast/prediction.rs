//! What every method is asked, and what it answers.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Result;
use crate::history::{Grid, History, Load, Series, TOTAL, Tick};

/// The quantiles that methods predict; others are interpolated.
pub(super) const LEVELS: [f32; 6] = [0.1, 0.5, 0.75, 0.9, 0.96, 0.99];

/// One VM, or the fleet's total.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub name: &'a str,
    pub grid: Grid,
    pub loads: &'a [Load],
    pub series: &'a [Series],
}

impl<'a> Subject<'a> {
    pub fn vm(history: &'a History, (name, series): (&'a String, &'a Vec<Series>)) -> Self {
        Self { name, grid: history.grid, loads: &history.loads, series }
    }
}

/// The sum over a fleet's VMs, which is forecast like one more VM.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Total {
    loads: Vec<Load>,
    pub series: Vec<Series>,
}

impl Total {
    pub fn of(history: &History) -> Self {
        Self { loads: history.loads.iter().map(Load::summed).collect(), series: history.totals() }
    }

    pub fn subject(&self, history: &History) -> Subject<'_> {
        Subject { name: TOTAL, grid: history.grid, loads: &self.loads, series: &self.series }
    }

    /// The total, followed by the VMs that are alive.
    pub fn and_live_vms<'a>(&'a self, history: &'a History) -> Vec<Subject<'a>> {
        [self.subject(history)].into_iter().chain(history.live_vms().map(|vm| Subject::vm(history, vm))).collect()
    }
}

/// A request for one load's next steps. The answer must not depend on any sample after `origin`.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub subject: Subject<'a>,
    pub load: usize,
    pub origin: Tick,
    /// How many steps up to the origin may be seen.
    pub memory: usize,
}

impl<'a> Case<'a> {
    pub fn new(subject: Subject<'a>, load: usize, origin: Tick) -> Self {
        Self { subject, load, origin, memory: usize::MAX }
    }

    /// A case for each load that is alive at `origin`.
    pub fn all(subject: Subject<'a>, origin: Tick) -> impl Iterator<Item = Self> {
        let cases = (0..subject.loads.len()).map(move |load| Self::new(subject, load, origin));
        cases.filter(move |case| case.series().current(origin).is_some())
    }

    pub fn series(&self) -> &'a Series {
        &self.subject.series[self.load]
    }

    /// The sample at a tick, if this case may see it.
    pub fn seen(&self, tick: Tick) -> Option<f32> {
        usize::try_from(self.origin - tick).ok().filter(|&age| age < self.memory).and_then(|_| self.series().get(tick))
    }

    pub fn bounds(&self) -> &'a Load {
        &self.subject.loads[self.load]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Source {
    Baseline,
    Pretrained,
    Trained,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub mean: f32,
    pub(super) quantiles: [f32; LEVELS.len()],
}

impl Step {
    /// Orders the quantiles, and brings every value within the load's bounds.
    pub(super) fn new(mean: f32, mut quantiles: [f32; LEVELS.len()], load: &Load) -> Self {
        let clamp = |value: f32| (load.clamp(value.into()) as f32).min(f32::MAX);
        quantiles.sort_unstable_by(f32::total_cmp);
        Self { mean: clamp(mean), quantiles: quantiles.map(clamp) }
    }

    /// From the quantiles of a method's past errors; `None` unless the mean is finite.
    pub(super) fn around(mean: f32, errors: &[f32; LEVELS.len()], load: &Load) -> Option<Self> {
        mean.is_finite().then(|| Self::new(mean, errors.map(|error| mean + error), load))
    }

    /// Any quantile from 0.1 to 0.99.
    pub fn quantile(&self, level: f32) -> f32 {
        let upper = LEVELS.partition_point(|&known| known < level).min(LEVELS.len() - 1);
        if upper == 0 || LEVELS[upper] <= level {
            return self.quantiles[upper];
        }
        // Upper tails are about exponential, so quantiles are about linear in this.
        let depth = |level: f32| -(1.0 - level).ln();
        let share = (depth(level) - depth(LEVELS[upper - 1])) / (depth(LEVELS[upper]) - depth(LEVELS[upper - 1]));
        self.quantiles[upper - 1] + share * (self.quantiles[upper] - self.quantiles[upper - 1])
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    pub source: Source,
    pub steps: Vec<Step>,
}

impl Prediction {
    /// The highest value of a quantile over the first `steps`.
    pub fn peak(&self, level: f32, steps: usize) -> f32 {
        self.steps.iter().take(steps).map(|step| step.quantile(level)).fold(f32::MIN, f32::max)
    }
}

pub trait Forecaster: Sync {
    /// One prediction for each case, on the calling thread.
    fn predict(&self, cases: &[Case], horizon: usize) -> Result<Vec<Prediction>>;

    /// The same, on all threads.
    fn predict_all(&self, cases: &[Case], horizon: usize) -> Result<Vec<Prediction>> {
        // Enough cases to pay for setting up a network.
        let parts: Result<Vec<_>> = cases.par_chunks(256).map(|part| self.predict(part, horizon)).collect();
        Ok(parts?.into_iter().flatten().collect())
    }
}

/// The [`LEVELS`] of a sample of errors, or `None` if it is empty. Reorders `errors`.
pub(super) fn error_quantiles(errors: &mut [f32]) -> Option<[f32; LEVELS.len()]> {
    errors.sort_unstable_by(f32::total_cmp);
    let last = errors.len().checked_sub(1)?;
    Some(LEVELS.map(|level| errors[(level * last as f32).round() as usize]))
}
