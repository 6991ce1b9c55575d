//! Times, as people and spreadsheets write them.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};

use super::header::quoted;
use super::{DateOrder, Hints};

/// Unix times outside the years 1973 to 2286 are row numbers or spreadsheet dates.
const PLAUSIBLE_SECONDS: std::ops::Range<f64> = 1e8..1e10;

/// Dates that can be read in only one way.
const DATES: [&str; 11] = [
    "%Y.%m.%d",
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%b %d, %Y",
    "%B %d, %Y",
];
const DAY_FIRST: [&str; 3] = ["%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"];
const MONTH_FIRST: [&str; 3] = ["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"];
/// A spreadsheet leaves out midnight.
const CLOCKS: [&str; 8] =
    [" %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", ", %H:%M:%S%.f", ", %I:%M:%S%.f %p", " @ %H:%M:%S%.f", ""];

/// Some spellings of a date, and the format that the last cell had.
struct Formats(&'static [&'static str], Option<String>);

impl Formats {
    fn read(&mut self, text: &str) -> Option<DateTime> {
        let parse = |format: &String| DateTime::strptime(format, text).ok().filter(|time| time.year() >= 1970);
        self.1.as_ref().and_then(parse).or_else(|| {
            let mut formats = self.0.iter().flat_map(|date| CLOCKS.map(|clock| format!("{date}{clock}")));
            parse(self.1.insert(formats.find(|format| parse(format).is_some())?))
        })
    }
}

/// Reads one column's times as Unix seconds.
pub struct Times {
    zone: Option<TimeZone>,
    /// Known once a date has shown it. Until then, dates are read with the day first.
    pub order: Option<DateOrder>,
    /// The first date that was read before the order was known, and could be another.
    pub guessed: Option<(u64, String)>,
    /// Some time had no offset, and no time zone was given.
    pub assumed_utc: bool,
    formats: [Formats; 3],
    /// The last cell with its time.
    last: (Vec<u8>, i64),
}

impl Times {
    pub fn new(hints: &Hints) -> Self {
        let formats = [&DATES[..], &DAY_FIRST, &MONTH_FIRST].map(|dates| Formats(dates, None));
        let (zone, order) = (hints.time_zone.clone(), hints.date_order);
        Self { zone, order, guessed: None, assumed_utc: false, formats, last: (Vec::new(), 0) }
    }

    pub fn read(&mut self, cell: &[u8], line: u64) -> Result<i64, String> {
        // As Unix times, 202701020800 and the like would be from the 1970s.
        let is_compact =
            [12, 14].contains(&cell.len()) && cell.starts_with(b"20") && cell.iter().all(u8::is_ascii_digit);
        if let Ok(number) = fast_float2::parse::<f64, _>(cell)
            && !is_compact
        {
            let units = [1.0, 1e3, 1e6, 1e9].map(|per_second| number / per_second);
            let second = units.into_iter().find(|second| PLAUSIBLE_SECONDS.contains(second));
            return second
                .map(|second| (second + 0.5) as i64)
                .ok_or_else(|| format!("{number} is not a Unix time; in a spreadsheet, format the column as dates"));
        }
        if cell.is_empty() {
            return Err("the row has no time; add one or remove the row".into());
        }
        if cell != self.last.0 {
            let mut text = String::from_utf8_lossy(cell).replace(char::is_whitespace, " ");
            if is_compact {
                text.insert(8, 'T');
            }
            let second =
                Some(self.read_spelled(&text, line)?).filter(|&second| PLAUSIBLE_SECONDS.contains(&(second as f64)));
            self.last.1 = second
                .ok_or_else(|| format!("{} is not between 1973 and 2286; mend or remove the row", quoted(&text)))?;
            cell.clone_into(&mut self.last.0);
        }
        Ok(self.last.1)
    }

    fn read_spelled(&mut self, text: &str, line: u64) -> Result<i64, String> {
        let (text, in_utc) = text.strip_suffix(" UTC").map_or((text, false), |text| (text, true));
        let by_mail = || jiff::fmt::rfc2822::parse(text).ok().map(|time| time.timestamp());
        let with_offset = text.parse::<Timestamp>().ok().or_else(|| Timestamp::strptime("%F %T%.f %z", text).ok());
        if let Some(time) = with_offset.or_else(|| text.contains(',').then(by_mail)?) {
            return Ok(time.as_second());
        }
        let civil =
            text.parse().ok().filter(|time: &DateTime| time.year() >= 1970).or_else(|| self.by_format(text, line));
        let civil = civil.ok_or_else(|| match self.order {
            Some(order) if text.contains('/') => {
                let first = if order == DateOrder::DayFirst { "day" } else { "month" };
                format!("{} is not a time with the {first} first, as the others are", quoted(text))
            }
            _ => format!("{} is not a time; write times as 2027-01-02T08:00:00Z or in Unix seconds", quoted(text)),
        })?;
        self.assumed_utc |= !in_utc && self.zone.is_none();
        let time = self.zone.as_ref().filter(|_| !in_utc).unwrap_or(&TimeZone::UTC).to_ambiguous_timestamp(civil);
        let offset = match time.offset() {
            AmbiguousOffset::Unambiguous { offset } => offset,
            AmbiguousOffset::Gap { .. } => {
                return Err(format!("{text} was skipped by a clock change; check --time-zone"));
            }
            // It is whichever of the two follows the row before within the hour.
            AmbiguousOffset::Fold { before, after } => {
                let follows = |offset: &jiff::tz::Offset| {
                    offset.to_timestamp(civil).is_ok_and(|time| (1..=3_600).contains(&(time.as_second() - self.last.1)))
                };
                [before, after].into_iter().find(follows).ok_or_else(|| {
                    format!("{text} occurs twice in that time zone; sort the rows by time, or write the offsets")
                })?
            }
        };
        offset.to_timestamp(civil).map(|time| time.as_second()).map_err(|error| error.to_string())
    }

    fn by_format(&mut self, text: &str, line: u64) -> Option<DateTime> {
        let [certain, day_first, month_first] = &mut self.formats;
        let two_digits_first = text.find(['/', '-']).is_some_and(|end| end <= 2);
        if !two_digits_first || text.bytes().take(6).any(|byte| byte.is_ascii_alphabetic()) {
            return certain.read(text);
        }
        match self.order {
            Some(DateOrder::DayFirst) => day_first.read(text),
            Some(DateOrder::MonthFirst) => month_first.read(text),
            None => {
                let (by_day, by_month) = (day_first.read(text), month_first.read(text));
                match (by_day, by_month) {
                    (Some(_), None) => self.order = Some(DateOrder::DayFirst),
                    (None, Some(_)) => self.order = Some(DateOrder::MonthFirst),
                    _ if by_day != by_month => drop(self.guessed.get_or_insert_with(|| (line, text.to_owned()))),
                    _ => {}
                }
                by_day.or(by_month)
            }
        }
    }
}
