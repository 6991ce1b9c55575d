//! Muon (Jordan et al., 2024): momentum, with each hidden matrix's update made orthogonal.
//!
//! Where inputs are nearly alike, Adam is slow to learn from their differences. An orthogonal
//! update moves as far in those directions as in any other.

use std::ops::Range;

use candle_core::{Device, Result, Tensor};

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
    pub fn update(&mut self, weights: &mut [f32], rate: f32) -> Result<()> {
        for (place, columns) in &self.matrices {
            let ahead =
                self.sum[place.clone()].iter_mut().zip(&mut self.momentum[place.clone()]).map(|(sum, momentum)| {
                    *momentum = MOMENTUM * *momentum + *sum;
                    MOMENTUM * *momentum + std::mem::take(sum)
                });
            let rows = place.len() / columns;
            let direction = orthogonalise(Tensor::from_iter(ahead, &Device::Cpu)?.reshape((rows, *columns))?)?;
            let size = 0.4 * (rows.max(*columns) as f32).sqrt();
            for (weight, direction) in weights[place.clone()].iter_mut().zip(direction.flatten_all()?.to_vec1::<f32>()?)
            {
                *weight -= rate * (size * direction + WEIGHT_DECAY * *weight);
            }
        }
        Ok(())
    }
}

/// Brings all singular values near 1, by Newton-Schulz iteration. Rows of zeros stay zero.
fn orthogonalise(matrix: Tensor) -> Result<Tensor> {
    let tall = matrix.dim(0)? > matrix.dim(1)?;
    let norm = matrix.flatten_all()?.to_vec1::<f32>()?.iter().map(|value| value * value).sum::<f32>().sqrt();
    let mut matrix = matrix;
    let identity = Tensor::eye(matrix.dim(usize::from(tall))?, matrix.dtype(), matrix.device())?;
    let mut scale = 1.0 / (f64::from(norm) + 1e-12);
    for _ in 0..5 {
        let gram = (if tall { matrix.t()?.matmul(&matrix) } else { matrix.matmul(&matrix.t()?) }? * (scale * scale))?;
        let factor = ((gram.matmul(&((&gram * 2.0315)? - (&identity * 4.775)?)?)? + (&identity * 3.4445)?)? * scale)?;
        matrix = if tall { matrix.matmul(&factor) } else { factor.matmul(&matrix) }?;
        scale = 1.0;
    }
    Ok(matrix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weak_and_strong_directions_come_out_alike() {
        let matrix = Tensor::new(&[[30_f32, 0.0], [0.0, -1.0], [0.0, 0.0]], &Device::Cpu).unwrap();
        for (matrix, cells) in [(matrix.clone(), [0, 3]), (matrix.t().unwrap().contiguous().unwrap(), [0, 4])] {
            let values: Vec<f32> = orthogonalise(matrix).unwrap().flatten_all().unwrap().to_vec1().unwrap();
            assert!((0.6..1.3).contains(&values[cells[0]]) && (-1.3..-0.6).contains(&values[cells[1]]), "{values:?}");
            assert_eq!(values.iter().filter(|value| **value != 0.0).count(), 2);
        }
    }
}
