//! A node's values for a batch of samples, seen in place.

use super::Shape;
use super::kernels::{LANES, Line};

/// Values by sample, position and channel.
pub struct View<Lines> {
    pub(super) lines: Lines,
    pub(super) shape: Shape,
    pub(super) samples: usize,
}

pub type Batch<'a> = View<&'a [Line]>;
pub type BatchMut<'a> = View<&'a mut [Line]>;

impl<Lines> View<Lines> {
    #[inline]
    fn line(&self, sample: usize, position: usize, channel: usize) -> usize {
        debug_assert!(sample < self.samples && position < self.shape.positions && channel < self.shape.channels);
        (channel / LANES * self.shape.positions + position) * self.samples + sample
    }
}

impl Batch<'_> {
    #[inline]
    pub fn get(&self, sample: usize, position: usize, channel: usize) -> f32 {
        self.lines[self.line(sample, position, channel)][channel % LANES]
    }

    /// The first `N` channels at a position.
    #[inline]
    pub fn channels<const N: usize>(&self, sample: usize, position: usize) -> [f32; N] {
        let mut values = [0.0; N];
        for (block, part) in values.chunks_mut(LANES).enumerate() {
            part.copy_from_slice(&self.lines[self.line(sample, position, block * LANES)][..part.len()]);
        }
        values
    }
}

impl BatchMut<'_> {
    #[inline]
    pub fn set(&mut self, sample: usize, position: usize, channel: usize, value: f32) {
        self.lines[self.line(sample, position, channel)][channel % LANES] = value;
    }

    #[inline]
    pub fn set_channels<const N: usize>(&mut self, sample: usize, position: usize, values: &[f32; N]) {
        for (block, part) in values.chunks(LANES).enumerate() {
            self.lines[self.line(sample, position, block * LANES)][..part.len()].copy_from_slice(part);
        }
    }
}
