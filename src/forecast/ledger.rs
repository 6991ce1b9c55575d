//! Live accuracy: forecasts are kept until their time comes, and then scored beside the last value's.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::prediction::{Case, Step, Subject};
use super::score::{Errors, Score};
use super::{Baseline, Method, Model, Outlook, Summary};
use crate::history::{History, TOTAL, Tick};

/// The total is always scored, and so many VMs. That bounds the memory.
const SAMPLED_VMS: usize = 16;
const SCORED_STEPS: usize = 12;
/// An error counts half as much after this many steps: half a day of five minutes.
const HALF_LIFE: f64 = 144.0;

/// A model has drifted if, over at least this many steps, its error is this many times that on validation.
const DRIFT_STEPS: usize = 72;
const DRIFT_RATIO: f64 = 1.3;

/// A VM's name or the total's, and a load's place.
type Key = (String, usize);

/// Ours, beside the last value's.
type Sums = BTreeMap<Key, [Errors; 2]>;

struct Pending {
    key: Key,
    made_at: Tick,
    /// The tick before the first of `steps`.
    origin: Tick,
    steps: [Vec<Step>; 2],
    /// The model that serves now made it.
    current: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Accuracy {
    /// The total's RMSE, and that of repeating its last value.
    pub error: f64,
    pub last_value_error: f64,
    pub p90_coverage: f64,
    /// The sampled VMs' pinball loss as a ratio to the last value's.
    pub vm_error_ratio: Option<f64>,
}

#[derive(Default)]
pub struct Ledger {
    pending: Vec<Pending>,
    origin: Option<Tick>,
    recent: Sums,
    /// Only of the model that serves now.
    of_model: Sums,
    steps_of_model: usize,
}

/// By a hash of the name, so that few of them change when the pool does.
fn sampled(outlook: &Outlook) -> BTreeSet<&str> {
    let mut names: Vec<&str> = outlook.vms.keys().map(String::as_str).collect();
    names.sort_by_cached_key(|name| BuildHasherDefault::<DefaultHasher>::new().hash_one(name));
    names.into_iter().take(SAMPLED_VMS).chain([TOTAL]).collect()
}

fn subject<'a>(name: &str, history: &'a History, outlook: &'a Outlook) -> Option<Subject<'a>> {
    match name {
        TOTAL => Some(outlook.sum.subject(history)),
        name => history.vms.get_key_value(name).map(|vm| Subject::vm(history, vm)),
    }
}

impl Ledger {
    /// Scores what has come true, and keeps the new forecast. Of several from one origin, the last counts.
    pub fn record(&mut self, history: &History, outlook: &Outlook) {
        let names = sampled(outlook);
        let passed = outlook.origin - self.origin.replace(outlook.origin).unwrap_or(outlook.origin);
        for sums in [&mut self.recent, &mut self.of_model] {
            sums.retain(|(name, _), _| names.contains(name.as_str()));
            sums.values_mut().flatten().for_each(|errors| errors.fade(0.5_f64.powf(passed.max(0) as f64 / HALF_LIFE)));
        }
        self.steps_of_model += usize::from(passed > 0);
        self.pending.retain(|pending| pending.made_at != outlook.origin && names.contains(pending.key.0.as_str()));
        self.score(history, outlook);
        names.into_iter().for_each(|name| self.remember(name, history, outlook));
    }

    fn score(&mut self, history: &History, outlook: &Outlook) {
        self.pending.retain_mut(|Pending { key, origin, steps, current, .. }| {
            let Some(subject) = subject(&key.0, history, outlook) else { return false };
            let due = ((outlook.origin - *origin).max(0) as usize).min(steps[0].len());
            let errors = [0, 1].map(|side| Errors::of(&Case::new(subject, key.1, *origin), &steps[side][..due]));
            for sums in [Some(&mut self.recent), current.then_some(&mut self.of_model)].into_iter().flatten() {
                let sum = sums.entry(key.clone()).or_default();
                *sum = [sum[0] + errors[0], sum[1] + errors[1]];
            }
            *steps = [0, 1].map(|side| steps[side][due..].to_vec());
            *origin += due as Tick;
            !steps[0].is_empty()
        });
    }

    fn remember(&mut self, name: &str, history: &History, outlook: &Outlook) {
        let (origin, loads) = (outlook.origin, outlook.vms.get(name).unwrap_or(&outlook.total));
        for (load, prediction) in loads.iter().enumerate() {
            let (Some(subject), Some(prediction)) = (subject(name, history, outlook), prediction) else { continue };
            let ours: Vec<Step> = prediction.steps.iter().take(SCORED_STEPS).copied().collect();
            let naive = Baseline::LastValue.predict_one(&Case::new(subject, load, origin), ours.len()).steps;
            let key = (name.to_owned(), load);
            self.pending.push(Pending { key, made_at: origin, origin, steps: [ours, naive], current: true });
        }
    }

    /// Another model has taken over.
    pub fn change_model(&mut self) {
        (self.of_model, self.steps_of_model) = Default::default();
        self.pending.iter_mut().for_each(|pending| pending.current = false);
    }

    /// `None` until a forecast of the total has come true.
    pub fn accuracy(&self, load: usize) -> Option<Accuracy> {
        let [ours, naive] = self.recent.get(&(TOTAL.into(), load))?;
        let vms = self.recent.iter().filter(|((name, own), _)| name != TOTAL && *own == load);
        Some(Accuracy {
            error: ours.rmse()?,
            last_value_error: naive.rmse()?,
            p90_coverage: ours.coverage(),
            vm_error_ratio: Score::of(vms.map(|(_, &sums)| sums.into())).map(|score| score.pinball),
        })
    }

    /// Whether the model does far worse, beside the last value, than it did on validation.
    pub fn has_drifted(&self, model: &Model) -> bool {
        let Summary { settings, validation, .. } = &model.summary;
        let live = Score::of(self.of_model.values().map(|&sums| sums.into())).map(|score| match settings.method {
            Method::Fleet => score.pinball,
            Method::PerVm => score.rmse,
        });
        // Validation takes in the whole horizon, over which the last value is easier to beat than in the first steps.
        let least = if settings.horizon > SCORED_STEPS { validation.last_value } else { 0.0 };
        let bar = (DRIFT_RATIO * validation.best()).max(least);
        self.steps_of_model >= DRIFT_STEPS && live.is_some_and(|live| live * validation.last_value > bar)
    }
}
