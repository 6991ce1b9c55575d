//! The methods that the paper compares itself with. Each is fitted to one load of one VM at a
//! time, with the settings that do best on the end of the training span.

mod arima;
mod bilstm;
mod holt_winters;
mod linear;
mod svr;

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::per_vm::Scale;
use super::prediction::{Case, Forecaster, LEVELS, Prediction, Source, Step, Total, error_quantiles};
use super::{Baseline, Progress, Result, Settings};
use crate::history::{History, Series, Span, TOTAL, Tick};

/// One in this many steps, the newest, is for validation, as for `PerVm`.
const VALIDATION_SHARE: usize = 5;
const MOST_VALIDATION_POINTS: usize = 4_096;
const FEWEST_SAMPLES: usize = 100;
const FEWEST_SCORED: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rival {
    Linear,
    Arima,
    HoltWinters,
    Svr,
    BiLstm,
}

/// What a rival knows beside the values.
#[derive(Clone, Copy)]
struct Brief<'a> {
    settings: &'a Settings,
    /// In steps.
    hour: usize,
    day: usize,
}

/// Values are standardised, and a gap holds the value before it.
trait Fit: Send + Sync {
    /// The next steps after each origin, from the values up to it. The origins rise.
    fn forecast(&self, values: &[f32], origins: &[usize], horizon: usize) -> Vec<f32>;
}

/// One point of a grid. It gives `None` where it can't be fitted. The usual setting comes first.
type Candidate<'a> = Box<dyn Fn(&[f32]) -> Option<Box<dyn Fit>> + Sync + 'a>;

/// The value `lag` steps before `origin`; the oldest stands in for those before it.
fn lagged(values: &[f32], origin: usize, lag: usize) -> f32 {
    values[origin.saturating_sub(lag)]
}

fn standardised(series: &Series, scale: &Scale, through: Tick) -> Vec<f32> {
    let held = |last: &mut f32, tick| {
        *last = series.get(tick).map_or(*last, |value| scale.measure(value - scale.mean));
        Some(*last)
    };
    (series.ticks().start..=through).scan(0.0, held).collect()
}

struct Tuned {
    scale: Scale,
    fit: Box<dyn Fit>,
    /// Of the validation errors, by step.
    error_quantiles: Vec<[f32; LEVELS.len()]>,
}

impl Tuned {
    fn new(rival: Rival, series: &Series, brief: Brief) -> Option<Self> {
        let (horizon, scale) = (brief.settings.horizon, Scale::of(0, series));
        if series.samples().count() < FEWEST_SAMPLES + 3 * horizon || scale.deviation == 0.0 {
            return None;
        }
        let values = standardised(series, &scale, series.ticks().end - 1);
        let split = values.len() - horizon - (values.len() - horizon) / VALIDATION_SHARE;
        // An odd stride falls on most phases of an hour.
        let stride = ((values.len() - horizon - split) * horizon / MOST_VALIDATION_POINTS) | 1;
        let origins: Vec<usize> = (split - 1..values.len() - horizon).step_by(stride).collect();
        let scored = origins.iter().filter(|&origin| !series.values()[origin + horizon].is_nan());
        if scored.count() < FEWEST_SCORED.min(origins.len()) {
            return None;
        }
        let misses = |fit: &dyn Fit| -> Vec<f32> {
            let truths = origins.iter().flat_map(|origin| &series.values()[origin + 1..][..horizon]);
            let means = fit.forecast(&values, &origins, horizon).into_iter();
            truths.zip(means).map(|(truth, mean)| truth - scale.mean - scale.deviation * mean.max(f32::MIN)).collect()
        };

        let mut grid = match rival {
            Rival::Linear => linear::grid(brief),
            Rival::Arima => arima::grid(),
            Rival::HoltWinters => holt_winters::grid(brief),
            Rival::Svr => svr::grid(brief),
            Rival::BiLstm => bilstm::grid(brief),
        };
        let searched = !brief.settings.experiment.no_search;
        grid.truncate(if searched { grid.len() } else { 1 });
        let try_out = |candidate: &Candidate| {
            let fit = candidate(&values[..split])?;
            let misses = misses(&*fit);
            let error: f64 = misses.iter().filter(|miss| !miss.is_nan()).map(|&miss| f64::from(miss).powi(2)).sum();
            error.is_finite().then_some((error, fit, misses))
        };
        let tried = grid.par_iter().enumerate().filter_map(|(place, candidate)| Some((place, try_out(candidate)?)));
        let (place, (_, fit, misses)) = tried.min_by(|a, b| a.1.0.total_cmp(&b.1.0).then(a.0.cmp(&b.0)))?;
        let quantiles = |step: usize| {
            let mut known: Vec<f32> =
                misses[step..].iter().step_by(horizon).copied().filter(|miss| !miss.is_nan()).collect();
            error_quantiles(&mut known).unwrap_or_default()
        };
        // The winner also learns from the validation span.
        let fit = searched.then(|| grid[place](&values)).flatten().unwrap_or(fit);
        Some(Self { scale, fit, error_quantiles: (0..horizon).map(quantiles).collect() })
    }

    /// The cases are one series', by rising origin.
    fn predict(&self, cases: &[Case], horizon: usize) -> Vec<Option<Prediction>> {
        let (series, own_horizon) = (cases[0].series(), self.error_quantiles.len());
        let values = standardised(series, &self.scale, cases[cases.len() - 1].origin);
        let origins: Vec<usize> = cases.iter().map(|case| (case.origin - series.ticks().start) as usize).collect();
        let answer = |(case, means): (&Case, &[f32])| {
            let step =
                |(mean, errors)| Step::around(self.scale.mean + self.scale.deviation * mean, errors, case.bounds());
            let steps = means.iter().zip(&self.error_quantiles).take(horizon).map(step).collect::<Option<_>>()?;
            Some(Prediction { source: Source::Baseline, steps })
        };
        cases.iter().zip(self.fit.forecast(&values, &origins, own_horizon).chunks(own_horizon)).map(answer).collect()
    }
}

/// By VM and load. A series that is too short or constant gets the last value.
pub struct Rivals(BTreeMap<(String, usize), std::sync::Arc<Tuned>>);

impl Rivals {
    pub fn train(rival: Rival, history: &History, settings: &Settings, progress: &dyn Progress) -> Self {
        let [hour, day] = [1, 24].map(|hours| history.grid.steps_in(Span::from_hours(hours)));
        let (brief, total) = (Brief { settings, hour, day }, Total::of(history));
        let subjects = total.and_live_vms(history);
        // The total of one VM is that VM.
        let lone = history.vms.len() == 1;
        let loads = |subject| (0..history.loads.len()).map(move |load| (subject, load));
        let all: Vec<_> = subjects[usize::from(lone)..].iter().flat_map(loads).collect();
        progress.expect(all.len());
        let tuned = all.into_par_iter().with_max_len(1).filter_map(|(subject, load)| {
            let tuned = Tuned::new(rival, &subject.series[load], brief);
            progress.advance(1);
            Some(((subject.name.to_owned(), load), tuned?.into()))
        });
        let mut tuned: BTreeMap<_, _> = tuned.collect();
        if lone {
            tuned.extend(tuned.clone().into_iter().map(|((_, load), tuned)| ((TOTAL.into(), load), tuned)));
        }
        Self(tuned)
    }

    /// How many of a history's live series get the last value, though they vary.
    pub fn untuned(&self, history: &History) -> usize {
        let varies = |series: &Series| series.samples().zip(series.samples().skip(1)).any(|(a, b)| a.1 != b.1);
        let series = history
            .live_vms()
            .flat_map(|(name, vm)| vm.iter().enumerate().map(move |(load, series)| (name, load, series)));
        series.filter(|&(name, load, series)| !self.0.contains_key(&(name.clone(), load)) && varies(series)).count()
    }
}

impl Forecaster for Rivals {
    fn predict(&self, cases: &[Case], horizon: usize) -> Result<Vec<Prediction>> {
        let series = |&place: &usize| (cases[place].subject.name, cases[place].load);
        let mut places: Vec<usize> = (0..cases.len()).collect();
        places.sort_by_key(|place| (series(place), cases[*place].origin));
        let groups = places.par_chunk_by(|a, b| series(a) == series(b)).flat_map_iter(|places| {
            let (own, (name, load)): (Vec<Case>, _) =
                (places.iter().map(|&place| cases[place]).collect(), series(&places[0]));
            let tuned = self.0.get(&(name.to_owned(), load));
            let answers = tuned.map_or_else(|| vec![None; own.len()], |tuned| tuned.predict(&own, horizon));
            places.iter().zip(answers).map(|(&place, answer)| {
                (place, answer.unwrap_or_else(|| Baseline::LastValue.predict_one(&cases[place], horizon)))
            })
        });
        Ok(groups.collect::<BTreeMap<_, _>>().into_values().collect())
    }

    /// Each series is gone through once, for all its origins.
    fn predict_all(&self, cases: &[Case], horizon: usize) -> Result<Vec<Prediction>> {
        self.predict(cases, horizon)
    }
}
