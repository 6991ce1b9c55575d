//! Waits that grow with each failure.

use std::time::Duration;

/// `first`, doubled so many times, up to `longest`.
pub fn doubled(first: Duration, times: u32, longest: Duration) -> Duration {
    (first * (1 << times.min(16))).min(longest)
}
