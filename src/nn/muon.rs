//! Muon (Jordan et al., 2024): momentum, with each hidden matrix's update made orthogonal.
//!
//! Where inputs are nearly alike, Adam is slow to learn from their differences. An orthogonal
//! update moves as far in those directions as in any other.

use std::ops::Range;

use ndarray::Array2;

use super::Architecture;

/// Gradients are summed over this many steps, which pays for the matrix products of an update.
pub const PERIOD: i32 = 4;
pub const MOMENTUM: f32 = 0.9;
pub const WEIGHT_DECAY: f32 = 0.05;
/// Newton-Schulz: this often, a matrix is multiplied by a polynomial of its Gram matrix.
pub const ITERATIONS: usize = 5;
pub const POLYNOMIAL: [f32; 3] = [3.4445, -4.775, 2.0315];
pub const TINY_LENGTH: f32 = 1e-12;

/// A hidden layer's matrix, without its bias.
pub struct Matrix {
    /// In the plain weights.
    pub place: Range<usize>,
    pub columns: usize,
}

impl Matrix {
    /// Makes a rate mean what it does for Adam.
    pub fn step_size(&self) -> f32 {
        0.4 * ((self.place.len() / self.columns).max(self.columns) as f32).sqrt()
    }
}

pub fn hidden_matrices(architecture: &Architecture) -> Vec<Matrix> {
    let (mut matrices, mut end) = (Vec::new(), 0);
    for layer in &architecture.layers[architecture.inputs..architecture.output().0] {
        let columns = layer.shape.channels;
        let start = end + columns;
        end = start + architecture.fan_in(layer) * columns;
        matrices.push(Matrix { place: start..end, columns });
    }
    matrices
}

pub struct Muon {
    matrices: Vec<Matrix>,
    sum: Vec<f32>,
    momentum: Vec<f32>,
}

impl Muon {
    pub fn new(architecture: &Architecture) -> Self {
        let zeros = vec![0.0; architecture.weight_count()];
        Self { matrices: hidden_matrices(architecture), sum: zeros.clone(), momentum: zeros }
    }

    /// Moves the matrices' part out of a plain gradient, and leaves the rest for Adam.
    /// Returns whether an update is due at this step.
    pub fn take(&mut self, gradient: &mut [f32], step: i32) -> bool {
        for Matrix { place, .. } in &self.matrices {
            for (sum, slope) in self.sum[place.clone()].iter_mut().zip(&mut gradient[place.clone()]) {
                *sum += std::mem::take(slope);
            }
        }
        step % PERIOD == 0
    }

    pub fn update(&mut self, weights: &mut [f32], rate: f32) {
        for matrix @ Matrix { place, columns } in &self.matrices {
            let ahead =
                self.sum[place.clone()].iter_mut().zip(&mut self.momentum[place.clone()]).map(|(sum, momentum)| {
                    *momentum = MOMENTUM * *momentum + *sum;
                    MOMENTUM * *momentum + std::mem::take(sum)
                });
            let rows = place.len() / columns;
            let ahead = Array2::from_shape_vec((rows, *columns), ahead.collect()).expect("a matrix has whole rows");
            let size = matrix.step_size();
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
    matrix /= matrix.iter().map(|value| value * value).sum::<f32>().sqrt() + TINY_LENGTH;
    let [constant, linear, quadratic] = POLYNOMIAL;
    for _ in 0..ITERATIONS {
        let gram = matrix.dot(&matrix.t());
        let mut factor = quadratic * gram.dot(&gram) + linear * gram;
        factor.diag_mut().mapv_inplace(|value| value + constant);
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
