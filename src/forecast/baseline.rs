//! Forecasts that need no training, with quantiles from their own recent errors.

use serde::{Deserialize, Serialize};

use super::Result;
use super::prediction::{Case, Forecaster, LEVELS, Prediction, Source, Step, error_quantiles};
use crate::history::{Span, Tick};

/// How many earlier origins give the errors, and how far apart they are. The stride shares no
/// factor with an hour or a day, so that they fall on every phase of both.
const ERROR_ORIGINS: Tick = 256;
const ERROR_STRIDE: Tick = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Baseline {
    LastValue,
    /// The same time last week; without that, yesterday; without that, the last value.
    Seasonal,
}

impl Baseline {
    pub(super) fn point(self, case: &Case, origin: Tick, step: Tick) -> Option<f32> {
        let cycle_ago = |days| {
            let cycle = case.subject.grid.steps_in(Span::from_days(days)) as Tick;
            case.seen(origin + step - cycle * ((step + cycle - 1) / cycle))
        };
        let seasonal = if self == Self::Seasonal { cycle_ago(7).or_else(|| cycle_ago(1)) } else { None };
        seasonal.or_else(|| case.series().current(origin))
    }

    pub(super) fn predict_one(self, case: &Case, horizon: usize) -> Prediction {
        let held = (case.origin - case.series().ticks().start).min(case.memory.try_into().unwrap_or(Tick::MAX));
        let stride = if held >= ERROR_ORIGINS * ERROR_STRIDE { ERROR_STRIDE } else { 1 };
        let (mut errors, mut spread) = (Vec::new(), [0.0; LEVELS.len()]);
        let steps = (1..=horizon as Tick).map(|step| {
            let error =
                |origin| case.seen(origin).and(Some(case.seen(origin + step)? - self.point(case, origin, step)?));
            errors.clear();
            errors.extend((0..ERROR_ORIGINS).filter_map(|back| error(case.origin - step - back * stride)));
            spread = error_quantiles(&mut errors).unwrap_or(spread);
            let point = self.point(case, case.origin, step).expect("a case's series is alive at its origin");
            // The point stays the median, whatever the drift was.
            let quantiles = std::array::from_fn(|index| match LEVELS[index] {
                ..0.5 => point + spread[index].min(0.0),
                0.5 => point,
                _ => point + spread[index].max(0.0),
            });
            Step::new(point, quantiles, case.bounds())
        });
        Prediction { source: Source::Baseline, steps: steps.collect() }
    }
}

impl Forecaster for Baseline {
    fn predict(&self, cases: &[Case], horizon: usize) -> Result<Vec<Prediction>> {
        Ok(cases.iter().map(|case| self.predict_one(case, horizon)).collect())
    }
}
