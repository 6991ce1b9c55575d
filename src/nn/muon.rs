//! Muon (Jordan et al., 2024): momentum, with each hidden matrix's update made orthogonal.
//!
//! Where inputs are nearly alike, Adam is slow to learn from their differences. An orthogonal
//! update moves as far in those directions as in any other.

use std::ops::Range;

use ndarray::Array2;

use super::Architecture;

/// Gradients are summed over this many steps, which pays for the matrix products of an update.
const PERIOD: i32 = 4;
const MOMENTUM: f32 = 0.9;
const WEIGHT_DECAY: f32 = 0.05;

pub struct Muon {
    /// Each hidden layer's matrix, without its bias: its place in the plain weights, and its columns.
    matrices: Vec<(Range<usize>, usize)>,
    sum: Vec<f32>,
    momentum: Vec<f32>,
}

impl Muon {
    pub fn new(architecture: &Architecture) -> Self {
        let (mut matrices, mut end) = (Vec::new(), 0);
        for layer in &architecture.layers[architecture.inputs..architecture.output().0] {
            let columns = layer.shape.channels;
            let start = end + columns;
            end = start + architecture.fan_in(layer) * columns;
            matrices.push((start..end, columns));
        }
        Self { matrices, sum: vec![0.0; end], momentum: vec![0.0; end] }
    }

    /// Moves the matrices' part out of a plain gradient, and leaves the rest for Adam.
    /// Returns whether an update is due at this step.
    pub fn take(&mut self, gradient: &mut [f32], step: i32) -> bool {
        for (place, _) in &self.matrices {
            for (sum, slope) in self.sum[place.clone()].iter_mut().zip(&mut gradient[place.clone()]) {
                *sum += std::mem::take(slope);
            }
        }
        step % PERIOD == 0
    }

    /// `rate` means what it does for Adam.
    pub fn update(&mut self, weights: &mut [f32], rate: f32) {
        for (place, columns) in &self.matrices {
            let ahead =
                self.sum[place.clone()].iter_mut().zip(&mut self.momentum[place.clone()]).map(|(sum, momentum)| {
                    *momentum = MOMENTUM * *momentum + *sum;
                    MOMENTUM * *momentum + std::mem::take(sum)
                });
            let rows = place.len() / columns;
            let ahead = Array2::from_shape_vec((rows, *columns), ahead.collect()).expect("a matrix has whole rows");
            let size = 0.4 * (rows.max(*columns) as f32).sqrt();
            for (weight, direction) in weights[place.clone()].iter_mut().zip(orthogonalise(ahead)) {
                *weight -= rate * (size * direction + WEIGHT_DECAY * *weight);
            }
        }
    }
}

/// Brings all singular values near 1, by Newton-Schulz iteration. Rows of zeros stay zero.
///
/// It does not use candle's product, which picks its own threads without regard to a CPU limit.
fn orthogonalise(mut matrix: Array2<f32>) -> Array2<f32> {
    if matrix.nrows() > matrix.ncols() {
        return orthogonalise(matrix.reversed_axes()).reversed_axes();
    }
    matrix /= matrix.iter().map(|value| value * value).sum::<f32>().sqrt() + 1e-12;
    for _ in 0..5 {
        let gram = matrix.dot(&matrix.t());
        let mut factor = 2.0315 * gram.dot(&gram) - 4.775 * gram;
        factor.diag_mut().mapv_inplace(|value| value + 3.4445);
        matrix = factor.dot(&matrix);
    }
    matrix
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weak_and_strong_directions_come_out_alike() {
        let matrix = ndarray::array![[0.0, 30.0], [-1.0, 0.0], [0.0, 0.0]];
        for (matrix, cells) in [(matrix.clone(), [1, 2]), (matrix.reversed_axes(), [3, 1])] {
            let values: Vec<f32> = orthogonalise(matrix).into_iter().collect();
            assert!((0.6..1.3).contains(&values[cells[0]]) && (-1.3..-0.6).contains(&values[cells[1]]), "{values:?}");
            assert_eq!(values.iter().filter(|value| **value != 0.0).count(), 2);
        }
    }
}
