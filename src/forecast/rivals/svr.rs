//! Support vector regression of the next step on the window, with a Gaussian kernel. Later steps
//! are forecast from the earlier ones' forecasts.

use smartcore::linalg::basic::matrix::DenseMatrix;
use smartcore::svm::Kernels;
use smartcore::svm::svr::{SVR, SVRParameters};

use super::{Brief, Candidate, Fit, lagged};

/// The solver keeps a kernel matrix of this size squared. The rows are spread over the whole span.
const MOST_ROWS: usize = 1_500;

/// smartcore's solution borrows its rows, so the rows are kept, and solved for each use.
struct Svr {
    rows: Vec<Vec<f64>>,
    labels: Vec<f64>,
    parameters: SVRParameters<f64>,
    /// The label is the change from the last value.
    of_changes: bool,
}

fn window(values: &[f32], origin: usize, length: usize) -> Vec<f64> {
    (0..length).map(|lag| lagged(values, origin, lag).into()).collect()
}

impl Svr {
    fn solve(&self, mut windows: Vec<Vec<f64>>, horizon: usize) -> Result<Vec<f32>, smartcore::error::Failed> {
        let rows = DenseMatrix::from_2d_vec(&self.rows)?;
        let solution = SVR::fit(&rows, &self.labels, &self.parameters)?;
        let mut means = vec![0.0; windows.len() * horizon];
        for step in 0..horizon {
            let outputs = solution.predict(&DenseMatrix::from_2d_vec(&windows)?)?;
            for ((window, output), means) in windows.iter_mut().zip(outputs).zip(means.chunks_mut(horizon)) {
                let next = output + if self.of_changes { window[0] } else { 0.0 };
                window.rotate_right(1);
                (window[0], means[step]) = (next, next as f32);
            }
        }
        Ok(means)
    }
}

impl Fit for Svr {
    fn forecast(&self, values: &[f32], origins: &[usize], horizon: usize) -> Vec<f32> {
        let windows = origins.iter().map(|&origin| window(values, origin, self.rows[0].len())).collect();
        self.solve(windows, horizon).unwrap_or_else(|_| vec![f32::NAN; origins.len() * horizon])
    }
}

pub fn grid(brief: Brief) -> Vec<Candidate> {
    let length = brief.settings.window;
    let candidate = |cost: f64, width: f64, of_changes: bool| -> Candidate {
        Box::new(move |values| {
            let (first, count) = (length - 1, values.len().checked_sub(length)?);
            let kept = Some(count.min(MOST_ROWS)).filter(|&kept| kept > length)?;
            let origins = (0..kept).map(|row| first + row * count / kept);
            let label = |origin: usize| f64::from(values[origin + 1] - if of_changes { values[origin] } else { 0.0 });
            let changes = values.array_windows().map(|[earlier, later]| f64::from((later - earlier).abs()));
            // Errors well below a usual change are not worth a support vector.
            let margin = 0.3 * changes.sum::<f64>() / values.len() as f64;
            let kernel = Kernels::rbf().with_gamma(width / length as f64);
            Some(Box::new(Svr {
                rows: origins.clone().map(|origin| window(values, origin, length)).collect(),
                labels: origins.map(label).collect(),
                parameters: SVRParameters::default().with_c(cost).with_eps(margin.min(0.1)).with_kernel(kernel),
                of_changes,
            }))
        })
    };
    let kernels = [1.0, 0.1, 10.0].into_iter().flat_map(|cost| [1.0, 0.1].map(|width| (cost, width)));
    kernels.flat_map(|(cost, width)| [false, true].map(|of_changes| candidate(cost, width, of_changes))).collect()
}
