//! How good forecasts were, beside repeating the last value.

use serde::Serialize;

use super::prediction::{Case, Step};

/// The errors of one method on one series. Gaps in the truth are left out.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Errors {
    count: f64,
    pinball: f64,
    squared: f64,
    covered: f64,
    /// Errors below this are not told apart, so a flat series divides nothing by zero.
    floor: f64,
}

impl Errors {
    pub fn of(case: &Case, steps: &[Step]) -> Self {
        let mut errors = Self::default();
        for (tick, step) in (case.origin + 1..).zip(steps) {
            let Some(truth) = case.series().get(tick).map(f64::from) else { continue };
            let floor = 1e-4 * case.bounds().max.map_or(truth.abs(), |max| max - case.bounds().min);
            let loss = |level: f32| {
                let miss = truth - f64::from(step.quantile(level));
                miss * f64::from(level) - miss.min(0.0)
            };
            errors = errors
                + Self {
                    count: 1.0,
                    pinball: (loss(0.1) + loss(0.5) + loss(0.9)) / 3.0,
                    squared: (truth - f64::from(step.mean)).powi(2),
                    covered: f64::from(truth <= f64::from(step.quantile(0.9)) + floor / 2.0),
                    floor,
                };
        }
        errors
    }

    /// Makes these errors count for less beside later ones.
    pub fn fade(&mut self, share: f64) {
        let Self { count, pinball, squared, covered, floor } = self;
        [count, pinball, squared, covered, floor].into_iter().for_each(|sum| *sum *= share);
    }

    pub fn rmse(&self) -> Option<f64> {
        (self.count > 0.0).then(|| (self.squared / self.count).sqrt())
    }

    pub fn coverage(&self) -> f64 {
        self.covered / self.count
    }

    fn ratio(&self, ours: f64, theirs: f64) -> f64 {
        let floor = self.floor / self.count;
        // Without any floor, a series of zeros is left: no error there says anything.
        if theirs + floor > 0.0 && ours + floor > 0.0 { (ours + floor) / (theirs + floor) } else { 1.0 }
    }

    pub fn pinball_ratio(&self, other: &Self) -> f64 {
        self.ratio(self.pinball / self.count, other.pinball / other.count)
    }

    fn rmse_ratio(&self, other: &Self) -> f64 {
        self.ratio((self.squared / self.count).sqrt(), (other.squared / other.count).sqrt())
    }
}

impl std::ops::Add for Errors {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            pinball: self.pinball + other.pinball,
            squared: self.squared + other.squared,
            covered: self.covered + other.covered,
            floor: self.floor + other.floor,
        }
    }
}

impl std::iter::Sum for Errors {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| sum + part)
    }
}

/// Errors as ratios to the last value's, in a geometric mean over the series. Lower is better.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Score {
    pub series: usize,
    /// Pinball loss of p10, p50 and p90.
    pub pinball: f64,
    /// RMSE of the mean.
    pub rmse: f64,
    /// The share of all values that stayed at or below p90.
    pub p90_covers: f64,
    /// Series whose pinball loss is more than 5% above the last value's.
    pub worse_series: usize,
}

impl Score {
    /// Takes each series' errors beside the last value's. `None` if nothing could be scored.
    pub(super) fn of(series: impl IntoIterator<Item = (Errors, Errors)>) -> Option<Self> {
        let series: Vec<_> = series.into_iter().filter(|(ours, _)| ours.count > 0.0).collect();
        let mean = |ratio: fn(&Errors, &Errors) -> f64| {
            (series.iter().map(|(ours, naive)| ratio(ours, naive).ln()).sum::<f64>() / series.len() as f64).exp()
        };
        let all: Errors = series.iter().map(|(ours, _)| *ours).sum();
        (!series.is_empty()).then(|| Self {
            series: series.len(),
            pinball: mean(Errors::pinball_ratio),
            rmse: mean(Errors::rmse_ratio),
            p90_covers: all.coverage(),
            worse_series: series.iter().filter(|(ours, naive)| ours.pinball_ratio(naive) > 1.05).count(),
        })
    }
}
