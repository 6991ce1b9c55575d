//! The same networks in plain candle operations, for the tests to compare the kernels with.
//!
//! It uses slices and matrix products, because `conv1d` in candle 0.11.1 has a wrong weight gradient.

use candle_core::{Result, Tensor};

use super::Architecture;

/// `weights` are plain; `inputs` and the result are indexed by sample, position and channel.
pub fn forward(architecture: &Architecture, weights: &Tensor, inputs: Vec<Tensor>) -> Result<Tensor> {
    let mut nodes = inputs;
    let mut start = 0;
    for layer in &architecture.layers[architecture.inputs..] {
        let (rows, columns) = (1 + architecture.fan_in(layer), layer.shape.channels);
        let matrix = weights.narrow(0, start, rows * columns)?.reshape((rows, columns))?;
        start += rows * columns;

        let mut shifted = Vec::new();
        for tap in &layer.taps {
            let padding = tap.shift.min(0).unsigned_abs();
            let source = nodes[tap.source.0].pad_with_zeros(1, padding, tap.shift.max(0).unsigned_abs())?;
            shifted.push(source.narrow(1, padding.strict_add_signed(tap.shift), layer.shape.positions)?);
        }
        let unfolded = Tensor::cat(&shifted, 2)?.contiguous()?;
        let mut sum = unfolded.broadcast_matmul(&matrix.narrow(0, 1, rows - 1)?)?.broadcast_add(&matrix.get(0)?)?;
        if let Some(residual) = layer.residual {
            sum = sum.broadcast_add(&nodes[residual.0])?;
        }
        nodes.push(if layer.relu { sum.relu()? } else { sum });
    }
    Ok(nodes.remove(architecture.output().0))
}
