//! One load of one VM over time.

use std::ops::Range;

use super::{Grid, MISSED_STEPS, Tick};

/// Values on consecutive ticks, with NaN for a gap. It starts and ends with a sample, so a
/// short-lived VM costs only its lifetime.
#[derive(Clone, Debug, Default)]
pub struct Series {
    first: Tick,
    values: Vec<f32>,
}

impl Series {
    pub fn new(first: Tick, values: Vec<f32>) -> Self {
        let mut series = Self { first, values };
        series.keep(series.ticks());
        series
    }

    /// Builds a series from samples in rising order of tick. Samples on one tick are averaged.
    pub fn from_sorted(samples: &[(Tick, f32)]) -> Self {
        let (Some(&(first, _)), Some(&(last, _))) = (samples.first(), samples.last()) else {
            return Self::default();
        };
        let mut values = vec![f32::NAN; (last - first + 1) as usize];
        for same in samples.chunk_by(|a, b| a.0 == b.0) {
            let sum: f64 = same.iter().map(|sample| f64::from(sample.1)).sum();
            values[(same[0].0 - first) as usize] = (sum / same.len() as f64) as f32;
        }
        Self::new(first, values)
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn ticks(&self) -> Range<Tick> {
        self.first..self.first + self.values.len() as Tick
    }

    /// One value for each of [`Self::ticks`].
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    pub fn get(&self, tick: Tick) -> Option<f32> {
        let index = usize::try_from(tick - self.first).ok()?;
        self.values.get(index).copied().filter(|value| !value.is_nan())
    }

    pub fn samples(&self) -> impl DoubleEndedIterator<Item = (Tick, f32)> + '_ {
        let ticked = self.values.iter().enumerate().map(|(index, &value)| (self.first + index as Tick, value));
        ticked.filter(|(_, value)| !value.is_nan())
    }

    /// The newest value at `origin`, unless the series has been silent for too long by then.
    pub fn current(&self, origin: Tick) -> Option<f32> {
        (origin - MISSED_STEPS..=origin).rev().find_map(|tick| self.get(tick))
    }

    /// The values up to a tick, ending with the newest sample among them, and that sample's tick.
    pub fn until(&self, tick: Tick) -> Option<(Tick, &[f32])> {
        let held = usize::try_from(tick + 1 - self.first).ok()?.min(self.values.len());
        let newest = self.values[..held].iter().rposition(|value| !value.is_nan())?;
        Some((self.first + newest as Tick, &self.values[..=newest]))
    }

    /// The window of `length` steps that ends at `origin`, by position, newest first. A gap takes
    /// the next newer value in it. Empty if the series is not alive at `origin`.
    pub fn bridged(&self, origin: Tick, length: usize) -> impl Iterator<Item = (usize, f32)> + '_ {
        let positions = (0..length).rev().zip((Tick::MIN..=origin).rev());
        positions.scan(self.current(origin), |newer, (position, tick)| {
            *newer = newer.map(|newer| self.get(tick).unwrap_or(newer));
            Some((position, (*newer)?))
        })
    }

    /// Drops the samples outside `ticks`.
    pub fn keep(&mut self, ticks: Range<Tick>) {
        let index = |tick: Tick| tick.saturating_sub(self.first).clamp(0, self.values.len() as Tick) as usize;
        let mut kept = (index(ticks.start)..index(ticks.end)).filter(|&index| !self.values[index].is_nan());
        let Some(start) = kept.next() else {
            *self = Self::default();
            return;
        };
        let last = kept.next_back().unwrap_or(start);
        self.values.truncate(last + 1);
        self.values.drain(..start);
        self.first += start as Tick;
        if self.values.capacity() > self.values.len() + self.values.len() / 8 {
            self.values.shrink_to_fit();
        }
    }

    /// Takes over the samples of `newer`. Its gaps erase nothing.
    pub fn merge(&mut self, newer: Self) {
        if self.is_empty() {
            *self = newer;
        } else if !newer.is_empty() {
            let before = (self.first - newer.first).max(0) as usize;
            let after = (newer.ticks().end - self.ticks().end).max(0) as usize;
            // Doubling, as a Vec would, could double the operator's memory.
            self.values.reserve_exact(before + after);
            self.values.splice(..0, std::iter::repeat_n(f32::NAN, before));
            self.values.resize(self.values.len() + after, f32::NAN);
            self.first -= before as Tick;
            for (tick, value) in newer.samples() {
                self.values[(tick - self.first) as usize] = value;
            }
        }
    }

    /// The same samples on another grid.
    pub fn regridded(&self, from: Grid, to: Grid) -> Self {
        let moved = self.samples().map(|(tick, value)| (to.place(from.second(tick), from.step), value));
        Self::from_sorted(&moved.collect::<Vec<_>>())
    }

    /// Replaces each sample; `None` leaves a gap.
    pub fn filter_map(&mut self, mut change: impl FnMut(Tick, f32) -> Option<f32>) {
        for (tick, value) in (self.first..).zip(&mut self.values).filter(|(_, value)| !value.is_nan()) {
            *value = change(tick, *value).unwrap_or(f32::NAN);
        }
        self.keep(self.ticks());
    }
}

impl PartialEq for Series {
    fn eq(&self, other: &Self) -> bool {
        self.samples().eq(other.samples())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn samples() -> impl Strategy<Value = BTreeMap<Tick, f32>> {
        prop::collection::btree_map(-20..20_i64, 0.0..1.0_f32, 0..12)
    }

    fn series(samples: &BTreeMap<Tick, f32>) -> Series {
        Series::from_sorted(&samples.clone().into_iter().collect::<Vec<_>>())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn merging_and_cutting_never_move_or_invent_a_sample(
            old in samples(), new in samples(), start in -25..25_i64, end in -25..25_i64,
        ) {
            let mut merged = series(&old);
            merged.merge(series(&new));
            merged.keep(start..end);

            let mut expected = old;
            expected.extend(new);
            expected.retain(|tick, _| (start..end).contains(tick));
            prop_assert_eq!(merged.ticks(), series(&expected).ticks());
            prop_assert_eq!(merged.samples().collect::<BTreeMap<_, _>>(), expected);
        }
    }

    #[test]
    fn a_series_is_current_until_it_misses_three_steps() {
        let series = Series::new(10, vec![0.25, 0.0]);
        let seen = [9, 10, 11, 13, 14].map(|origin| series.current(origin));
        assert_eq!(seen, [None, Some(0.25), Some(0.0), Some(0.0), None]);
    }
}
