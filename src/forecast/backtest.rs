//! Forecasts from many past origins, scored against what happened.

use rayon::prelude::*;

use super::prediction::{Case, Forecaster, Prediction, Subject};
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

impl<'a> Backtest<'a> {
    /// Origins from `first` on, `stride` apart, while a whole horizon of data remains.
    pub fn new(history: &'a History, first: Tick, stride: usize, horizon: usize) -> Self {
        let last = history.origin().map_or(Tick::MIN, |newest| newest - horizon as Tick);
        Self { history, origins: (first..=last).step_by(stride).collect(), horizon, memory: usize::MAX }
    }

    /// Scores a forecaster, and hands each forecast to `keep`, in order of VM, load and origin.
    pub fn run(&self, forecaster: &dyn Forecaster, mut keep: impl FnMut(BacktestRow<'a>)) -> Result<Option<Score>> {
        let vms: Vec<_> = self.history.vms.iter().map(|vm| Subject::vm(self.history, vm)).collect();
        let mut scored = Vec::new();
        // A few VMs at a time bound the memory.
        for vms in vms.chunks(4 * rayon::current_num_threads()) {
            let parts: Result<Vec<_>> = vms.par_iter().map(|&vm| self.run_vm(forecaster, vm)).collect();
            for (rows, errors) in parts? {
                rows.into_iter().for_each(&mut keep);
                scored.extend(errors);
            }
        }
        Ok(Score::of(scored))
    }

    fn run_vm(&self, forecaster: &dyn Forecaster, vm: Subject<'a>) -> Result<(Vec<BacktestRow<'a>>, Vec<Beside>)> {
        let cases = self.origins.iter().flat_map(|&origin| Case::all(vm, origin));
        let cases: Vec<Case> = cases.map(|case| Case { memory: self.memory, ..case }).collect();
        let mut answered: Vec<_> = cases.iter().zip(forecaster.predict_all(&cases, self.horizon)?).collect();
        answered.sort_by_key(|(case, _)| case.load);
        let mut errors = vec![Beside::default(); vm.loads.len()];
        let rows = answered.into_iter().map(|(case, prediction)| {
            let (ours, naive) = &mut errors[case.load];
            *ours = *ours + Errors::of(case, &prediction.steps);
            *naive = *naive + Errors::of(case, &Baseline::LastValue.predict_one(case, self.horizon).steps);
            BacktestRow { vm: vm.name, load: case.bounds(), origin: case.origin, prediction }
        });
        Ok((rows.collect(), errors))
    }
}

/// A method's errors on a series, beside the last value's.
type Beside = (Errors, Errors);
