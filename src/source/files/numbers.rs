//! Numbers, as people, spreadsheets and dashboards write them.

use std::net::Ipv4Addr;

use super::measure::Measure;

pub enum Number {
    Plain(f64),
    Percent(f64),
    Measured(f64, Box<Measure>),
    Blank,
    /// Not finite, or not a number.
    Stray,
    /// Such as `1,234`, in a file whose decimal mark is not known yet.
    Ambiguous,
}

/// Reads one file's numbers.
pub struct Numbers {
    /// The decimal mark, once a cell has shown it.
    pub decimal_comma: Option<bool>,
    /// Where cells end in semicolons, `1.234` may well be a thousand and more.
    pub doubts_points: bool,
}

impl Numbers {
    #[inline]
    pub fn read(&mut self, cell: &[u8]) -> Number {
        let value = match fast_float2::parse::<f64, _>(cell) {
            Ok(value) if self.decimal_comma != Some(true) => value,
            _ => return self.read_spelled(&String::from_utf8_lossy(cell)),
        };
        if self.decimal_comma.is_none() && cell.contains(&b'.') {
            match is_grouped(&String::from_utf8_lossy(cell), '.') {
                true if self.doubts_points => return Number::Ambiguous,
                true => {}
                false => self.decimal_comma = Some(false),
            }
        }
        finite(value)
    }

    #[cold]
    fn read_spelled(&mut self, text: &str) -> Number {
        if ["", "-", "na", "n/a", "#n/a", "null", "none", "undefined"]
            .iter()
            .any(|blank| text.eq_ignore_ascii_case(blank))
        {
            return Number::Blank;
        }
        let (text, unit) = text.split_at(text.rfind(|c: char| c.is_ascii_digit()).map_or(0, |last| last + 1));
        let unit = unit.trim();
        let measure = match unit {
            "" | "%" => None,
            _ => {
                let Some(measure) = Measure::known(unit) else { return Number::Stray };
                Some(measure)
            }
        };
        if text.parse::<Ipv4Addr>().is_ok() {
            return Number::Stray;
        }
        let text: String = text.chars().filter(|&c| !c.is_whitespace() && c != '\'').collect();
        let mark = match (text.rfind(','), text.rfind('.')) {
            (Some(comma), Some(point)) => Some(comma > point),
            (Some(_), None) if !is_grouped(&text, ',') => Some(true),
            (None, Some(_)) if !is_grouped(&text, '.') => Some(false),
            (Some(_), None) if text.matches(',').count() > 1 => Some(false),
            (None, Some(_)) if text.matches('.').count() > 1 => Some(true),
            (None, Some(_)) if self.decimal_comma.is_none() && self.doubts_points => return Number::Ambiguous,
            (Some(_), None) if self.decimal_comma.is_none() => return Number::Ambiguous,
            _ => None,
        };
        let plain = if mark.or(self.decimal_comma) == Some(true) {
            text.replace('.', "").replace(',', ".")
        } else {
            text.replace(',', "")
        };
        let Ok(value) = plain.parse::<f64>() else { return Number::Stray };
        self.decimal_comma = self.decimal_comma.or(mark);
        match (finite(value * measure.as_ref().map_or(1.0, |measure| measure.size)), measure) {
            (Number::Plain(_), None) if unit == "%" => Number::Percent(value),
            (Number::Plain(_), Some(measure)) if !measure.is_count() => Number::Measured(value, measure.into()),
            (number, _) => number,
        }
    }
}

fn finite(value: f64) -> Number {
    if (value as f32).is_finite() { Number::Plain(value) } else { Number::Stray }
}

/// Whether `mark` could be grouping thousands.
fn is_grouped(text: &str, mark: char) -> bool {
    let mut groups = text.trim_start_matches('-').split(mark);
    let digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0') && digits(first))
        && groups.all(|group| group.len() == 3 && digits(group))
}
