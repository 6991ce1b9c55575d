//! Forecasts from many past origins, scored against what happened.

use std::time::{Duration, Instant};

use rayon::prelude::*;

use super::prediction::{Case, Forecaster, Prediction, Subject, Total};
use super::score::{Errors, Score};
use super::{Baseline, Result};
use crate::history::{History, Load, Tick};

pub struct Backtest<'a> {
    pub history: &'a History,
    pub origins: Vec<Tick>,
    pub horizon: usize,
    /// How many steps up to its origin each forecast sees.
    pub memory: usize,
}

pub struct BacktestRow<'a> {
    pub vm: &'a str,
    pub load: &'a Load,
    pub origin: Tick,
    pub prediction: Prediction,
}

#[derive(Clone, Debug)]
pub struct Scored {
    pub all: Score,
    /// For each step ahead.
    pub by_step: Vec<Option<Score>>,
    /// With each one's VM and load.
    pub by_series: Vec<(String, String, Score)>,
    /// Spent in the forecaster, added up over the VMs.
    pub time: Duration,
}

impl<'a> Backtest<'a> {
    /// Origins from `first` on, `stride` apart, while a whole horizon of data remains.
    pub fn new(history: &'a History, first: Tick, stride: usize, horizon: usize) -> Self {
        let last = history.origin().map_or(Tick::MIN, |newest| newest - horizon as Tick);
        Self { history, origins: (first..=last).step_by(stride).collect(), horizon, memory: usize::MAX }
    }

    /// Scores a forecaster, and hands each forecast to `keep`, in order of VM, load and origin.
    pub fn run(&self, forecaster: &dyn Forecaster, mut keep: impl FnMut(BacktestRow<'a>)) -> Result<Option<Scored>> {
        let vms: Vec<_> = self.history.vms.iter().map(|vm| Subject::vm(self.history, vm)).collect();
        let (mut scored, mut time) = (Vec::new(), Duration::ZERO);
        // A few VMs at a time bound the memory.
        for vms in vms.chunks(4 * rayon::current_num_threads()) {
            let parts: Result<Vec<_>> = vms.par_iter().map(|&vm| self.run_vm(forecaster, vm)).collect();
            for (vm, (rows, errors, took)) in vms.iter().zip(parts?) {
                time += took;
                rows.into_iter().for_each(&mut keep);
                scored.extend(vm.loads.iter().zip(errors).map(|(load, errors)| (vm.name, &load.name, errors)));
            }
        }
        let sum =
            |errors: &[Beside]| errors.iter().fold(Beside::default(), |sum, step| (sum.0 + step.0, sum.1 + step.1));
        let series = |(vm, load, errors): &(&str, &String, Vec<Beside>)| {
            Some((vm.to_string(), load.to_string(), Score::of([sum(errors)])?))
        };
        Ok(Score::of(scored.iter().map(|(.., errors)| sum(errors))).map(|all| Scored {
            all,
            time,
            by_step: (0..self.horizon).map(|step| Score::of(scored.iter().map(|(.., errors)| errors[step]))).collect(),
            by_series: scored.iter().filter_map(series).collect(),
        }))
    }

    /// Up to `count` forecasts of the total, end to end up to the newest sample, with their origins and loads.
    pub fn totals(&self, forecaster: &dyn Forecaster, count: usize) -> Result<Vec<(Tick, usize, Prediction)>> {
        let origins = Self::new(self.history, self.origins[0], self.horizon, self.horizon).origins;
        let mut known = self.history.clone();
        let mut forecasts = Vec::new();
        // A total fills holes from later samples, so each origin needs its own.
        for &origin in origins.iter().rev().take(count) {
            known.keep(Tick::MIN..origin + 1);
            let total = Total::of(&known);
            let cases: Vec<Case> =
                Case::all(total.subject(&known), origin).map(|case| Case { memory: self.memory, ..case }).collect();
            forecasts.extend(
                cases.iter().zip(forecaster.predict(&cases, self.horizon)?).map(|(case, own)| (origin, case.load, own)),
            );
        }
        forecasts.reverse();
        Ok(forecasts)
    }

    /// The errors are by load and step.
    fn run_vm(
        &self,
        forecaster: &dyn Forecaster,
        vm: Subject<'a>,
    ) -> Result<(Vec<BacktestRow<'a>>, Vec<Vec<Beside>>, Duration)> {
        let cases = self.origins.iter().flat_map(|&origin| Case::all(vm, origin));
        let cases: Vec<Case> = cases.map(|case| Case { memory: self.memory, ..case }).collect();
        let start = Instant::now();
        let mut answered: Vec<_> = cases.iter().zip(forecaster.predict_all(&cases, self.horizon)?).collect();
        let took = start.elapsed();
        answered.sort_by_key(|(case, _)| case.load);
        let mut errors = vec![vec![Beside::default(); self.horizon]; vm.loads.len()];
        let rows = answered.into_iter().map(|(case, prediction)| {
            let last_value = Baseline::LastValue.predict_one(case, self.horizon);
            for (step, (ours, naive)) in errors[case.load].iter_mut().enumerate() {
                let before = Case { origin: case.origin + step as Tick, ..*case };
                *ours = *ours + Errors::of(&before, &prediction.steps[step..=step]);
                *naive = *naive + Errors::of(&before, &last_value.steps[step..=step]);
            }
            BacktestRow { vm: vm.name, load: case.bounds(), origin: case.origin, prediction }
        });
        Ok((rows.collect(), errors, took))
    }
}

/// A method's errors on a series, beside the last value's.
type Beside = (Errors, Errors);
