//! A column of times, as Unix seconds.

use std::collections::HashSet;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone, TimeZoneDatabase};

use super::Hints;
use super::dates::Dates;
use super::header::quoted;
use super::measure::bracketed;

/// Unix times outside the years 1973 to 2286 are row numbers or spreadsheet dates.
const PLAUSIBLE_SECONDS: std::ops::Range<f64> = 1e8..1e10;

/// Such as `Europe/Berlin`, `UTC`, `GMT+2` or `-03:30`.
pub fn zone_named(name: &str) -> Option<TimeZone> {
    let lower = name.to_lowercase().replace(' ', "");
    let offset = ["utc", "gmt"].iter().find_map(|utc| lower.strip_prefix(utc)).unwrap_or(&lower);
    if !offset.starts_with(['+', '-']) {
        // The same on every machine, whatever zone files it has.
        return TimeZoneDatabase::bundled().get(name).ok();
    }
    // A city may follow.
    let offset = offset.trim_end_matches(|c: char| !c.is_ascii_digit());
    let (hours, minutes) =
        offset.split_once(':').or(offset.split_at_checked(3).filter(|_| offset.len() == 5)).unwrap_or((offset, "0"));
    let (hours, minutes): (i8, i8) = (hours.parse().ok()?, minutes.parse().ok()?);
    let seconds = 3_600 * i32::from(hours) + 60 * i32::from(minutes) * if offset.starts_with('-') { -1 } else { 1 };
    Offset::from_seconds(seconds).ok().map(TimeZone::fixed)
}

/// The zone of `Time (UTC)`, `timestamp_utc` or `Time [Europe/Berlin]`, or the name of one that is not certain.
fn zone_in(header: &str) -> Option<Result<TimeZone, String>> {
    let name = bracketed(header).or_else(|| Some(header.rsplit_once([' ', '_'])?.1))?;
    let is_place = name.contains('/') && name.starts_with(char::is_uppercase) && name.chars().any(char::is_lowercase);
    let is_offset = ["utc", "gmt", "+", "-"].iter().any(|start| name.to_lowercase().starts_with(start));
    // `CET` and `EST` are also written in summer.
    let is_short = (3..=4).contains(&name.len()) && name.ends_with('T') && name.chars().all(|c| c.is_ascii_uppercase());
    let zone = zone_named(name).filter(|_| is_place || is_offset);
    (is_place || is_offset || is_short).then(|| zone.ok_or_else(|| name.to_owned()))
}

pub struct Times {
    /// Or the name of one that the header leaves open.
    zone: Option<Result<TimeZone, String>>,
    pub dates: Dates,
    /// Some time had no offset, and no time zone was given.
    pub assumed_utc: bool,
    /// The last cell with its time.
    last: (Vec<u8>, i64),
    /// The last time that differed from the one before it was later.
    rising: bool,
    /// While the last cell is in an hour that the clocks show twice.
    twice: Option<Twice>,
}

struct Twice {
    /// The second of its two times, in the order of the rows, unless that is the one in use.
    next: Option<i64>,
    /// The series that have had a row at the time in use.
    series: HashSet<Vec<u8>>,
}

fn occurs_twice(text: &str) -> String {
    format!("{text} occurs twice in that time zone; sort the rows by time, or write the offsets")
}

impl Times {
    /// A zone in the column's header comes before the hint, as an offset in a cell does.
    pub fn new(header: &str, hints: &Hints) -> Self {
        let zone = match (zone_in(header), hints.time_zone.clone()) {
            (Some(Ok(own)), _) | (_, Some(own)) => Some(Ok(own)),
            (open, None) => open,
        };
        let dates = Dates::new(hints.date_order);
        Self { zone, dates, assumed_utc: false, last: (Vec::new(), 0), rising: true, twice: None }
    }

    /// `series` names what the row is about.
    pub fn read(&mut self, cell: &[u8], line: u64, series: impl FnOnce() -> Vec<u8>) -> Result<i64, String> {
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
            let second = self.read_spelled(&text, line)?;
            if !PLAUSIBLE_SECONDS.contains(&(second as f64)) {
                return Err(format!("{} is not between 1973 and 2286; mend or remove the row", quoted(&text)));
            }
            (self.rising, self.last.1) = (second >= self.last.1, second);
            cell.clone_into(&mut self.last.0);
        }
        // With a row an hour, only a series that comes again shows that the clocks have gone back.
        if let Some(twice) = &mut self.twice
            && let Some(again) = twice.series.replace(series())
        {
            self.last.1 = twice.next.take().ok_or_else(|| occurs_twice(&String::from_utf8_lossy(cell)))?;
            twice.series = [again].into();
        }
        Ok(self.last.1)
    }

    fn read_spelled(&mut self, text: &str, line: u64) -> Result<i64, String> {
        self.twice = None;
        let (text, in_utc) = text.strip_suffix(" UTC").map_or((text, false), |text| (text, true));
        let by_mail = || jiff::fmt::rfc2822::parse(text).ok().map(|time| time.timestamp());
        let with_offset = text.parse::<Timestamp>().ok().or_else(|| Timestamp::strptime("%F %T%.f %z", text).ok());
        if let Some(time) = with_offset.or_else(|| text.contains(',').then(by_mail)?) {
            return Ok(time.as_second());
        }
        let civil = self.dates.read(text, line).ok_or_else(|| match self.dates.order() {
            Some(order) => {
                format!("{} is not a time with the {} first, as the others are", quoted(text), order.first())
            }
            None => format!("{} is not a time; write times as 2027-01-02T08:00:00Z or in Unix seconds", quoted(text)),
        })?;
        self.assumed_utc |= !in_utc && self.zone.is_none();
        let zone = self.zone.clone().filter(|_| !in_utc).unwrap_or(Ok(TimeZone::UTC)).map_err(|name| {
            format!("the header's {name} does not settle the zone; pass --time-zone, such as Europe/Berlin or +01:00")
        })?;
        match zone.to_ambiguous_timestamp(civil).offset() {
            AmbiguousOffset::Unambiguous { offset } => second(offset, civil),
            AmbiguousOffset::Gap { .. } => Err(format!("{text} was skipped by a clock change; check --time-zone")),
            // It is whichever of the two follows the row before within the hour.
            AmbiguousOffset::Fold { before, after } => {
                let (offsets, sign) = if self.rising { ([before, after], 1) } else { ([after, before], -1) };
                let [first, next] = [second(offsets[0], civil)?, second(offsets[1], civil)?];
                let follows = |time: &i64| (1..=3_600).contains(&(sign * (time - self.last.1)));
                let time = [first, next].into_iter().find(follows).ok_or_else(|| occurs_twice(text))?;
                self.twice = Some(Twice { next: (time == first).then_some(next), series: HashSet::new() });
                Ok(time)
            }
        }
    }
}

fn second(offset: Offset, civil: DateTime) -> Result<i64, String> {
    offset.to_timestamp(civil).map(|time| time.as_second()).map_err(|error| error.to_string())
}
