//! Lengths of time, written as Prometheus users write them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

const UNITS: [(char, i64); 5] = [('w', 604_800), ('d', 86_400), ('h', 3_600), ('m', 60), ('s', 1)];

/// Whole seconds, such as `90s`, `1h30m` or `14d`. A day is always 24 hours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Span(i64);

impl Span {
    pub const fn from_seconds(seconds: i64) -> Self {
        Self(seconds)
    }

    pub const fn from_minutes(minutes: i64) -> Self {
        Self(minutes * 60)
    }

    pub const fn from_hours(hours: i64) -> Self {
        Self(hours * 3_600)
    }

    pub const fn from_days(days: i64) -> Self {
        Self(days * 86_400)
    }

    pub const fn seconds(self) -> i64 {
        self.0
    }

    pub const fn times(self, factor: i64) -> Self {
        Self(self.0 * factor)
    }

    pub const fn duration(self) -> Duration {
        Duration::from_secs(self.0.unsigned_abs())
    }

    /// How many of `step` it takes to cover this span.
    pub const fn steps_of(self, step: Self) -> usize {
        self.0.unsigned_abs().div_ceil(step.0.unsigned_abs()) as usize
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a duration; write whole numbers with units, such as 30s, 5m, 1h30m or 14d")]
pub struct InvalidSpan(String);

impl FromStr for Span {
    type Err = InvalidSpan;

    fn from_str(text: &str) -> Result<Self, InvalidSpan> {
        let term = |term: &str| {
            let (count, unit) = UNITS.iter().find_map(|&(name, unit)| Some((term.strip_suffix(name)?, unit)))?;
            Some(i64::from(count.parse::<u32>().ok()?) * unit)
        };
        let mut terms = text.split_inclusive(char::is_alphabetic);
        let seconds = terms.try_fold(0, |sum, text| Some(sum + term(text)?).filter(|&sum| sum <= u32::MAX.into()));
        seconds.filter(|_| !text.is_empty()).map(Self).ok_or_else(|| InvalidSpan(text.to_owned()))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == 0 {
            return f.write_str("0s");
        }
        let mut rest = self.0;
        for (name, unit) in &UNITS[1..] {
            if rest >= *unit {
                write!(f, "{}{name}", rest / unit)?;
                rest %= unit;
            }
        }
        Ok(())
    }
}

impl TryFrom<String> for Span {
    type Error = InvalidSpan;

    fn try_from(text: String) -> Result<Self, InvalidSpan> {
        text.parse()
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        span.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_read_and_print() {
        for (text, seconds, printed) in
            [("15s", 15, "15s"), ("90m", 5_400, "1h30m"), ("2w", 1_209_600, "14d"), ("1d12h", 129_600, "1d12h")]
        {
            let span: Span = text.parse().unwrap();
            assert_eq!((span.seconds(), span.to_string().as_str()), (seconds, printed));
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "5", "m", "1.5h", "-5m", "5 m", "5ms", "4000000000w", "5é"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }
}
