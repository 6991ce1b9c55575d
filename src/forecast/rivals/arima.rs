//! ARIMA(p, d, q), fitted by conditional least squares with Gauss-Newton steps (Box and Jenkins).
//!
//! The one crate that has it estimates with a port of R's code, which is under the GPL.

use ndarray::Array2;

use super::linear::least_squares;
use super::{Candidate, Fit};

const MOST_ITERATIONS: usize = 30;

#[derive(Clone)]
struct Arima {
    differenced: bool,
    lags: usize,
    /// The constant, those of the lags, and those of the past errors.
    coefficients: Vec<f64>,
}

impl Arima {
    fn stationary(&self, values: &[f32]) -> Vec<f64> {
        let before = |index: usize| if self.differenced { values[index.saturating_sub(1)] } else { 0.0 };
        (0..values.len()).map(|index| f64::from(values[index] - before(index))).collect()
    }

    /// What the coefficients are multiplied by, for the value after `series`. Differences get no drift.
    fn terms<'a>(&self, series: &'a [f64], errors: &'a [f64]) -> impl Iterator<Item = f64> + 'a {
        let newest = |values: &'a [f64]| values.iter().rev().copied().chain(std::iter::repeat(0.0));
        let constant = f64::from(!self.differenced);
        [constant].into_iter().chain(newest(series).take(self.lags)).chain(newest(errors))
    }

    fn next(&self, series: &[f64], errors: &[f64]) -> f64 {
        self.coefficients.iter().zip(self.terms(series, errors)).map(|(coefficient, term)| coefficient * term).sum()
    }

    fn errors(&self, series: &[f64]) -> Vec<f64> {
        let mut errors = vec![0.0; self.lags.min(series.len())];
        for known in errors.len()..series.len() {
            errors.push(series[known] - self.next(&series[..known], &errors));
        }
        errors
    }

    /// The change to the coefficients that would remove the errors, if they were linear in it.
    fn newton_step(&self, series: &[f64], errors: &[f64]) -> Option<Array2<f64>> {
        let (count, memory) = (self.coefficients.len(), &self.coefficients[1 + self.lags..]);
        let mut slopes = Array2::zeros((series.len(), count));
        for row in self.lags..series.len() {
            for (column, term) in self.terms(&series[..row], &errors[..row]).take(count).enumerate() {
                let carried: f64 =
                    memory.iter().zip((0..row).rev()).map(|(share, earlier)| share * slopes[(earlier, column)]).sum();
                slopes[(row, column)] = term - carried;
            }
        }
        // Keeps the system solvable where there is no constant.
        slopes[(0, 0)] = 1e-3;
        least_squares(&slopes, &Array2::from_shape_fn((errors.len(), 1), |(row, _)| errors[row]), 1e-6)
    }

    fn refined(mut self, series: &[f64]) -> Option<Self> {
        let squares = |errors: &[f64]| errors.iter().map(|error| error * error).sum::<f64>();
        let mut errors = self.errors(series);
        for _ in 0..MOST_ITERATIONS {
            let (step, before) = (self.newton_step(series, &errors)?, squares(&errors));
            let tried = (0..8).map(|halvings| {
                let moved =
                    self.coefficients.iter().zip(&step).map(|(own, step)| own + step / f64::from(1 << halvings));
                let moved = Self { coefficients: moved.collect(), ..self };
                (moved.errors(series), moved)
            });
            let Some(better) = tried.into_iter().find(|(errors, _)| squares(errors) < before * (1.0 - 1e-7)) else {
                break;
            };
            (errors, self) = better;
        }
        Some(self)
    }
}

impl Fit for Arima {
    fn forecast(&self, values: &[f32], origins: &[usize], horizon: usize) -> Vec<f32> {
        let series = self.stationary(values);
        let (errors, mut means) = (self.errors(&series), Vec::with_capacity(origins.len() * horizon));
        for &origin in origins {
            let recent = origin.saturating_sub(self.coefficients.len())..=origin;
            let (mut series, mut errors, mut level) =
                (series[recent.clone()].to_vec(), errors[recent].to_vec(), values[origin]);
            for _ in 0..horizon {
                let next = self.next(&series, &errors);
                series.push(next);
                errors.push(0.0);
                level = next as f32 + if self.differenced { level } else { 0.0 };
                means.push(level);
            }
        }
        means
    }
}

pub fn grid<'a>() -> Vec<Candidate<'a>> {
    let candidate = |lags: usize, differenced: bool, errors: usize| -> Candidate {
        Box::new(move |values| {
            let start = Arima { differenced, lags, coefficients: vec![0.0; 1 + lags] };
            let series = start.stationary(values);
            // The lags alone are a linear problem, and a good start for the rest.
            let mut start = start.refined(&series)?;
            start.coefficients.resize(1 + lags + errors, 0.0);
            Some(Box::new(start.refined(&series)?))
        })
    };
    let orders = [2, 0, 1, 4, 8, 16].into_iter().flat_map(|lags| [false, true].map(|differenced| (lags, differenced)));
    orders.flat_map(|(lags, differenced)| [1, 0, 2].map(|errors| candidate(lags, differenced, errors))).collect()
}
