//! Networks and baselines on the end of the history, series by series.

use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;

use super::network::forecast;
use super::rows::BLOCK;
use crate::forecast::container::Weights;
use crate::forecast::prediction::{Case, Subject};
use crate::forecast::score::{Errors, Score};
use crate::forecast::{Baseline, Result, Settings};
use crate::history::Tick;

/// Blocks forecast for validation over the whole fleet, unless a series would get too few origins.
const VALIDATION_BLOCKS: usize = 40_000;
const VALIDATION_ORIGINS: Range<usize> = 8..256;

/// A series gets a baseline if the network's loss is this many times as high, and it also loses at
/// this share of the origins. One spike that nothing could foresee does not decide it.
const GUARD_RATIO: f64 = 1.1;
const GUARD_SHARE: f64 = 0.75;

const BASELINES: [Baseline; 2] = [Baseline::LastValue, Baseline::Seasonal];

/// One series on the validation span.
struct Trial<'a> {
    case: Case<'a>,
    /// By forecaster: the baselines, then the networks.
    errors: Vec<Errors>,
    /// For each network, the baseline to which it clearly lost.
    guards: Vec<Option<Baseline>>,
}

impl<'a> Trial<'a> {
    /// `errors` are by forecaster and origin.
    fn new(case: Case<'a>, errors: &[&[Errors]]) -> Self {
        let sums: Vec<Errors> = errors.iter().map(|errors| errors.iter().copied().sum()).collect();
        let rival = usize::from(sums[1].pinball_ratio(&sums[0]) < 1.0);
        let guard = |network: usize| {
            let origins = errors[network].iter().zip(errors[rival]);
            let lost = origins.filter(|(ours, theirs)| ours.pinball_ratio(theirs) > 1.0).count() as f64;
            let often = lost >= GUARD_SHARE * errors[network].len().max(VALIDATION_ORIGINS.start) as f64;
            (often && sums[network].pinball_ratio(&sums[rival]) > GUARD_RATIO).then_some(BASELINES[rival])
        };
        Self { case, guards: (BASELINES.len()..errors.len()).map(guard).collect(), errors: sums }
    }
}

/// Its losses are pinball losses as ratios to the last value's.
pub struct Trials<'a>(Vec<Trial<'a>>);

impl<'a> Trials<'a> {
    pub fn run(
        subjects: &[Subject<'a>],
        span: Range<Tick>,
        networks: &[&Weights],
        settings: &Settings,
    ) -> Result<Self> {
        let Settings { window, horizon, .. } = *settings;
        let blocks = subjects.len() * subjects[0].loads.len() * horizon.div_ceil(BLOCK);
        let count = (VALIDATION_BLOCKS / blocks).clamp(VALIDATION_ORIGINS.start, VALIDATION_ORIGINS.end);
        // Steps of the golden ratio spread the origins over every phase of every period.
        let spread =
            |index: usize| span.start + ((index as f64 * 0.618_034).fract() * (span.end - span.start) as f64) as Tick;
        let mut origins: Vec<Tick> = (0..count).map(spread).collect();
        origins.sort_unstable();
        origins.dedup();

        let networks: Vec<Vec<f32>> = networks.iter().map(|weights| weights.widen()).collect();
        let networks: Vec<&[f32]> = networks.iter().map(Vec::as_slice).collect();
        let try_some = |subjects: &[Subject<'a>]| {
            let mut cases = Vec::new();
            for &subject in subjects {
                let first = cases.len();
                cases.extend(origins.iter().flat_map(|&origin| Case::all(subject, origin)));
                cases[first..].sort_by_key(|case| case.load);
            }
            let of_baseline = |baseline: Baseline| -> Vec<Errors> {
                cases.iter().map(|case| Errors::of(case, &baseline.predict_one(case, horizon).steps)).collect()
            };
            let mut errors = BASELINES.map(of_baseline).to_vec();
            for forecasts in forecast(&networks, &cases, window, horizon)? {
                let scored = cases.iter().zip(forecasts).zip(&errors[0]);
                errors.push(
                    scored
                        .map(|((case, steps), &naive)| steps.map_or(naive, |steps| Errors::of(case, &steps)))
                        .collect(),
                );
            }
            let mut start = 0;
            let trials = cases.chunk_by(|a, b| std::ptr::eq(a.series(), b.series())).map(|series| {
                start += series.len();
                Trial::new(
                    series[0],
                    &errors.iter().map(|errors| &errors[start - series.len()..start]).collect::<Vec<_>>(),
                )
            });
            Ok(trials.collect::<Vec<_>>())
        };
        let trials: Result<Vec<_>> =
            subjects.par_chunks(VALIDATION_ORIGINS.end.div_ceil(count)).map(try_some).collect();
        Ok(Self(trials?.into_iter().flatten().collect()))
    }

    fn loss(&self, forecaster: usize) -> f64 {
        Score::of(self.0.iter().map(|trial| (trial.errors[forecaster], trial.errors[0])))
            .map_or(1.0, |score| score.pinball)
    }

    /// The last value's, and the seasonal one's.
    pub fn of_baselines(&self) -> [f64; BASELINES.len()] {
        std::array::from_fn(|baseline| self.loss(baseline))
    }

    pub fn of_network(&self, network: usize) -> f64 {
        self.loss(BASELINES.len() + network)
    }

    /// By VM and load, the baselines to which a network clearly lost.
    pub fn guarded(&self, network: usize) -> BTreeMap<String, BTreeMap<String, Baseline>> {
        let mut guarded = BTreeMap::<_, BTreeMap<_, _>>::new();
        for Trial { case, guards, .. } in &self.0 {
            if let Some(baseline) = guards[network] {
                guarded.entry(case.subject.name.to_owned()).or_default().insert(case.bounds().name.clone(), baseline);
            }
        }
        guarded
    }
}
