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

/// The GPU's layout: by position, sample and channel.
#[cfg(feature = "cuda")]
impl<Lines: AsRef<[Line]>> View<Lines> {
    /// Each line in that order, with its number of channels.
    fn plain_order(&self) -> Vec<(usize, usize)> {
        let Shape { positions, channels } = self.shape;
        let rows = (0..positions).flat_map(|position| (0..self.samples).map(move |sample| (sample, position)));
        let lines = |(sample, position)| {
            (0..channels)
                .step_by(LANES)
                .map(move |first| (self.line(sample, position, first), LANES.min(channels - first)))
        };
        rows.flat_map(lines).collect()
    }

    pub(super) fn to_plain(&self) -> Vec<f32> {
        self.plain_order()
            .into_iter()
            .map(|(line, used)| &self.lines.as_ref()[line][..used])
            .collect::<Vec<_>>()
            .concat()
    }

    pub(super) fn set_plain(&mut self, mut plain: &[f32])
    where
        Lines: AsMut<[Line]>,
    {
        for (line, used) in self.plain_order() {
            self.lines.as_mut()[line][..used].copy_from_slice(plain.split_off(..used).expect("the sizes agree"));
        }
    }
}
