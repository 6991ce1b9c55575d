//! Numbers, as people, spreadsheets and dashboards write them.

pub enum Number {
    Value(f32),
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
    pub fn read(&mut self, cell: &[u8], percent: bool) -> Number {
        let value = match fast_float2::parse::<f64, _>(cell) {
            Ok(value) if self.decimal_comma != Some(true) => value / if percent { 100.0 } else { 1.0 },
            _ => return self.read_spelled(&String::from_utf8_lossy(cell), percent),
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
    fn read_spelled(&mut self, text: &str, percent: bool) -> Number {
        if ["", "-", "na", "n/a", "#n/a", "null", "none", "undefined"]
            .iter()
            .any(|blank| text.eq_ignore_ascii_case(blank))
        {
            return Number::Blank;
        }
        let (text, unit) = text.split_at(text.rfind(|c: char| c.is_ascii_digit()).map_or(0, |last| last + 1));
        let Some(factor) = factor(unit.trim(), percent) else { return Number::Stray };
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
        finite(if factor < 1.0 { value / factor.recip().round() } else { value * factor })
    }
}

/// What a number is multiplied by for the unit behind it. Grafana picks a prefix for each cell.
fn factor(unit: &str, percent: bool) -> Option<f64> {
    if unit == "%" || unit.is_empty() && percent {
        return Some(0.01);
    }
    let quantity = unit.strip_suffix("/s").or(unit.strip_suffix("ps")).unwrap_or(unit);
    let prefix = ["B", "b", "req", "ops", "o", "p"].iter().find_map(|base| quantity.strip_suffix(base));
    let (prefix, base): (_, f64) = match prefix.unwrap_or(quantity).trim() {
        binary if binary.len() == 2 && binary.ends_with('i') => (&binary[..1], 1_024.0),
        decimal => (decimal, 1_000.0),
    };
    let prefixes: [&[&str]; 5] = [&[""], &["k", "K"], &["M", "Mil"], &["G", "Bil"], &["T", "Tri"]];
    Some(base.powi(prefixes.iter().position(|names| names.contains(&prefix))? as i32))
}

fn finite(value: f64) -> Number {
    if (value as f32).is_finite() { Number::Value(value as f32) } else { Number::Stray }
}

/// Whether `mark` could be grouping thousands.
fn is_grouped(text: &str, mark: char) -> bool {
    let mut groups = text.trim_start_matches('-').split(mark);
    let digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0') && digits(first))
        && groups.all(|group| group.len() == 3 && digits(group))
}
