//! Evenly spaced moments in UTC.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Span;

/// The number of a moment on a [`Grid`], counted from the Unix epoch.
pub type Tick = i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Grid {
    pub step: Span,
    /// Seconds from a multiple of the step to a tick, for files that were not sampled on one.
    pub phase: i64,
}

impl Grid {
    pub fn aligned(step: Span) -> Self {
        Self { step, phase: 0 }
    }

    pub fn second(self, tick: Tick) -> i64 {
        tick * self.step.seconds() + self.phase
    }

    pub fn time(self, tick: Tick) -> Timestamp {
        Timestamp::from_second(self.second(tick)).unwrap_or(Timestamp::MAX)
    }

    /// The last tick at or before a Unix time.
    pub fn floor(self, second: i64) -> Tick {
        (second - self.phase).div_euclid(self.step.seconds())
    }

    /// The tick of a sample from a source with its own step. At the same step that is the nearest
    /// one. Finer samples go to the tick that ends their step, so no tick holds a later sample.
    pub fn place(self, second: i64, source_step: Span) -> Tick {
        let step = self.step.seconds();
        self.floor(second + if source_step < self.step { step - 1 } else { step / 2 })
    }

    /// How many steps it takes to cover `span`.
    pub fn steps_in(self, span: Span) -> usize {
        span.steps_of(self.step)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_sample_lands_on_the_nearest_tick_and_a_finer_one_never_on_an_earlier(
            step in 15..3_600_i64, phase in -1_800..1_800_i64, second in 0..4_000_000_000_i64,
        ) {
            let grid = Grid { step: Span::from_seconds(step), phase };
            let away = |tick| grid.second(tick) - second;
            prop_assert!((1 - step..=0).contains(&away(grid.floor(second))));
            prop_assert!(2 * away(grid.place(second, grid.step)).abs() <= step);
            prop_assert!((0..step).contains(&away(grid.place(second, Span::from_seconds(1)))));
            prop_assert_eq!(grid.floor(grid.time(grid.floor(second)).as_second()), grid.floor(second));
        }
    }
}
