//! Dates and clock times without a zone, and the order of the day, the month and the year in a column.

use jiff::SignedDuration;
use jiff::civil::DateTime;

use super::DateOrder;

/// Dates that can be read in only one way.
const CERTAIN: [&str; 9] =
    ["%Y.%m.%d", "%Y-%m-%d", "%Y/%m/%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"];
/// Between dots, the month never comes first.
const ORDERS: [(DateOrder, &[&str]); 3] = [
    (DateOrder::DayFirst, &["%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y", "%d/%m/%y", "%d-%m-%y", "%d.%m.%y"]),
    (DateOrder::MonthFirst, &["%m/%d/%Y", "%m-%d-%Y", "%d.%m.%Y", "%m/%d/%y", "%m-%d-%y", "%d.%m.%y"]),
    (DateOrder::YearFirst, &["%y/%m/%d", "%y-%m-%d", "%y.%m.%d"]),
];
/// A spreadsheet leaves out midnight.
const CLOCKS: [&str; 8] =
    [" %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", ", %H:%M:%S%.f", ", %I:%M:%S%.f %p", " @ %H:%M:%S%.f", ""];
/// Days that are taken for years spread a file over at least this much more.
const NEARLY_A_YEAR: SignedDuration = SignedDuration::from_hours(24 * 340);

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

/// An order that every date so far fits.
struct Candidate {
    order: DateOrder,
    formats: Formats,
    /// The earliest date and the latest.
    read: Option<[DateTime; 2]>,
    /// The first date that it read otherwise than the order then in use, with its line.
    differs: Option<(u64, String)>,
}

impl Candidate {
    fn spread(&self) -> SignedDuration {
        self.read.map_or(SignedDuration::ZERO, |[earliest, latest]| latest.duration_since(earliest))
    }
}

/// Reads one column.
pub struct Dates {
    certain: Formats,
    /// The first is in use.
    candidates: Vec<Candidate>,
}

impl Dates {
    pub fn new(order: Option<DateOrder>) -> Self {
        let orders = ORDERS.into_iter().filter(|(own, _)| order.is_none_or(|order| order == *own));
        let candidate = |(order, dates)| Candidate { order, formats: Formats(dates, None), read: None, differs: None };
        Self { certain: Formats(&CERTAIN, None), candidates: orders.map(candidate).collect() }
    }

    /// The order in use, once it has read a date.
    pub fn order(&self) -> Option<DateOrder> {
        self.candidates[0].read.map(|_| self.candidates[0].order)
    }

    pub fn read(&mut self, text: &str, line: u64) -> Option<DateTime> {
        let two_digits_first = text.find(['/', '-', '.']).is_some_and(|end| end <= 2);
        if !two_digits_first || text.bytes().take(6).any(|byte| byte.is_ascii_alphabetic()) {
            return text.parse().ok().filter(|time: &DateTime| time.year() >= 1970).or_else(|| self.certain.read(text));
        }
        let times: Vec<_> = self.candidates.iter_mut().map(|candidate| candidate.formats.read(text)).collect();
        let used = *times.iter().flatten().next()?;
        let mut times = times.into_iter();
        self.candidates.retain_mut(|candidate| {
            let Some(time) = times.next().flatten() else { return false };
            let [earliest, latest] = candidate.read.unwrap_or([time; 2]);
            candidate.read = Some([earliest.min(time), latest.max(time)]);
            if time != used {
                candidate.differs.get_or_insert_with(|| (line, text.to_owned()));
            }
            true
        });
        Some(used)
    }

    /// The one order that is left, if some dates were read in another.
    pub fn corrected(&self) -> Option<DateOrder> {
        matches!(self.candidates[..], [Candidate { differs: Some(_), .. }]).then(|| self.candidates[0].order)
    }

    /// After the last date: fails unless the dates have shown their order.
    pub fn settle(&mut self) -> Result<(), String> {
        let year_first = self.candidates.iter().find(|candidate| candidate.order == DateOrder::YearFirst);
        if let Some(by_year) = year_first.map(Candidate::spread) {
            let by_others = self.candidates.iter().map(Candidate::spread).min().unwrap_or(by_year);
            let is_dotted = |(_, date): &(u64, String)| date.chars().take(3).any(|mark| mark == '.');
            let is_beaten = by_year > by_others + NEARLY_A_YEAR
                || by_year == self.candidates[0].spread()
                    && year_first.iter().flat_map(|it| &it.differs).any(is_dotted);
            self.candidates.retain(|candidate| match candidate.order {
                DateOrder::YearFirst => !is_beaten,
                _ => is_beaten || candidate.spread() <= by_year + NEARLY_A_YEAR,
            });
        }
        let [used, others @ ..] = &self.candidates[..] else { return Ok(()) };
        let doubt = |other: &'_ Candidate| other.differs.clone().or_else(|| used.differs.clone());
        let Some((other, (line, date))) = others.iter().find_map(|other| Some((other, doubt(other)?))) else {
            return Ok(());
        };
        let [used, other] = [used, other].map(|candidate| candidate.order.first());
        Err(format!(
            "line {line}: {date} does not say whether the {used} or the {other} comes first; \
             pass --date-order {used}-first or --date-order {other}-first"
        ))
    }
}
