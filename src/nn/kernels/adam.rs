//! Adam (Kingma and Ba, 2014) in one pass over all weights.

use pulp::Simd;

use super::{Kernel, Line};

pub const MEAN_DECAY: f32 = 0.9;
pub const SQUARE_DECAY: f32 = 0.999;
pub const EPSILON: f32 = 1e-8;

/// Added to each moment. A dead unit's would otherwise decay into subnormal numbers, on which many
/// processors are a hundred times slower.
const FLOOR: f32 = 1e-30;

/// Makes up for moments that start at 0.
pub fn corrected_rate(rate: f32, step: i32) -> f32 {
    rate * (1.0 - SQUARE_DECAY.powi(step)).sqrt() / (1.0 - MEAN_DECAY.powi(step))
}

pub struct AdamStep<'a> {
    /// The weights, the gradient's running mean and its running square, one after the other.
    pub state: &'a mut [Line],
    pub gradient: &'a [Line],
    pub rate: f32,
    /// Counts from 1.
    pub step: i32,
}

impl Kernel for AdamStep<'_> {
    #[inline(always)]
    fn run<S: Simd, const VECTORS: usize>(self, _: S) {
        let gradient = self.gradient.as_flattened();
        let (weights, moments) = self.state.as_flattened_mut().split_at_mut(gradient.len());
        let (means, squares) = moments.split_at_mut(gradient.len());
        let rate = corrected_rate(self.rate, self.step);
        for (((weight, mean), square), &gradient) in weights.iter_mut().zip(means).zip(squares).zip(gradient) {
            *mean = MEAN_DECAY * *mean + ((1.0 - MEAN_DECAY) * gradient + FLOOR);
            *square = SQUARE_DECAY * *square + ((1.0 - SQUARE_DECAY) * gradient * gradient + FLOOR);
            *weight -= rate * *mean / (square.sqrt() + EPSILON);
        }
    }
}
