//! Ridge regression of each coming step on the last few.

use ndarray::{Array2, s};
use smartcore::linalg::basic::arrays::Array;
use smartcore::linalg::basic::matrix::DenseMatrix;
use smartcore::linalg::traits::cholesky::CholeskyDecomposable;

use super::{Brief, Candidate, Fit, lagged};

/// The coefficients, by column of `x` and of `y`. `ridge` spares the first, which is the intercept's.
pub fn least_squares(x: &Array2<f64>, y: &Array2<f64>, ridge: f64) -> Option<Array2<f64>> {
    let (mut gram, moments) = (x.t().dot(x), x.t().dot(y));
    gram.diag_mut().slice_mut(s![1..]).mapv_inplace(|value| value + ridge);
    let dense = |array: &Array2<f64>| {
        DenseMatrix::new(array.nrows(), array.ncols(), array.iter().copied().collect(), false).ok()
    };
    let solved = dense(&gram)?.cholesky_solve_mut(dense(&moments)?).ok()?;
    Some(Array2::from_shape_fn(moments.dim(), |cell| *solved.get(cell)))
}

/// A row for each origin: 1, and then the values from the newest back.
pub fn windows(values: &[f32], origins: &[usize], lags: usize) -> Array2<f64> {
    let cell = |(row, column)| if column == 0 { 1.0 } else { lagged(values, origins[row], column - 1).into() };
    Array2::from_shape_fn((origins.len(), lags + 1), cell)
}

struct Linear(Array2<f64>);

impl Fit for Linear {
    fn forecast(&self, values: &[f32], origins: &[usize], _: usize) -> Vec<f32> {
        windows(values, origins, self.0.nrows() - 1).dot(&self.0).iter().map(|&mean| mean as f32).collect()
    }
}

pub fn grid(brief: Brief) -> Vec<Candidate> {
    let horizon = brief.settings.horizon;
    let candidate = |lags: usize, ridge: f64| -> Candidate {
        Box::new(move |values| {
            let origins: Vec<usize> = (lags - 1..values.len() - horizon).collect();
            let labels =
                Array2::from_shape_fn((origins.len(), horizon), |(row, step)| values[origins[row] + 1 + step].into());
            let enough = origins.len() > 2 * lags;
            Some(Box::new(Linear(enough.then(|| least_squares(&windows(values, &origins, lags), &labels, ridge))??)))
        })
    };
    let lags = [brief.settings.window, 1, 2, 4, 16, 32, 64];
    lags.into_iter().flat_map(|lags| [1e-4, 10.0, 300.0].map(|ridge| candidate(lags, ridge))).collect()
}
