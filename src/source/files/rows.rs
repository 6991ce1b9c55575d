//! A table's rows, each with its time.

use std::io::Read;

use csv::ByteRecord;

use super::cells::{Cells, Row, cell};
use super::header::Header;
use super::layout::Layout;
use super::numbers::Numbers;
use super::sheet::Sheet;
use super::strangers::Strangers;
use super::times::Times;
use super::{Hints, Stop};

/// With the empty lines before it.
const LONGEST_ROW: u64 = 16 << 20;

fn reader<R: Read>(header: &Header, text: R) -> csv::Reader<R> {
    csv::ReaderBuilder::new().delimiter(header.separator).flexible(true).buffer_capacity(1 << 16).from_reader(text)
}

/// `start` holds the header.
pub fn read(start: &[u8], rest: impl Read, file_name: &str, hints: &Hints) -> Result<Sheet, Stop> {
    let header = Header::find(start, hints)?;
    let layout = Layout::of(&header, file_name, hints)?;
    let (start, value_cells) = (&start[header.preamble.0..], layout.value_cells());
    let mut numbers = Numbers { decimal_comma: hints.decimal_comma, doubts_points: header.separator == b';' };
    for record in reader(&header, start).byte_records().flatten() {
        for &index in &value_cells {
            numbers.read(cell(&record, index));
        }
        if numbers.decimal_comma.is_some() || record.position().is_some_and(|place| place.line() > 1_000) {
            break;
        }
    }
    let mut cells = Cells::new(&header, &layout, file_name, hints, numbers)?;

    let mut reader = reader(&header, start.chain(rest).take(LONGEST_ROW));
    let (mut record, mut times) = (ByteRecord::new(), Times::new(&header.cells[header.time], hints));
    let mut strangers = Strangers::new(&header, &layout);
    let check_order = |times: &Times| times.dates.corrected().map(Stop::Order).map_or(Ok(()), Err);
    loop {
        let found = reader.read_byte_record(&mut record).map_err(|error| error.to_string())?;
        let line = record.position().map_or(0, csv::Position::line) + header.preamble.1;
        let at_line = |problem: String| format!("line {line}: {problem}");
        if reader.get_ref().limit() == 0 {
            return Err(
                at_line("the row does not end within 16 MiB; look for a quote that is not closed".into()).into()
            );
        }
        reader.get_mut().set_limit(LONGEST_ROW);
        let blank_from = |first: usize| (first..record.len()).all(|index| cell(&record, index).is_empty());
        if !found {
            break;
        } else if blank_from(0) {
            continue;
        } else if !blank_from(header.cells.len()) {
            let problem = "there are more cells than the header has; quote numbers that hold the separator";
            return Err(at_line(problem.into()).into());
        }
        let has_digits = |&index: &usize| cell(&record, index).iter().any(u8::is_ascii_digit);
        let joined = header.date.map(|date| [cell(&record, date), cell(&record, header.time)].join(&b' '));
        let time = times.read(joined.as_deref().unwrap_or(cell(&record, header.time)), line, || layout.series(&record));
        check_order(&times)?;
        match time {
            Ok(second) => {
                let row = Row { record: &record, second, line };
                strangers.add(&row);
                cells.add(&row).map_err(at_line)?;
            }
            // Two files were joined.
            Err(_) if header.is(&record) => {}
            Err(_) if header.shares_its_time_with(&record) => {
                return Err(at_line(
                    "a second header differs from the first; put each table in a file of its own".into(),
                )
                .into());
            }
            // A footnote.
            Err(_) if !value_cells.iter().any(has_digits) => {}
            Err(problem) => return Err(at_line(problem).into()),
        }
    }
    times.dates.settle()?;
    check_order(&times)?;
    if hints.vm_column.is_none() && hints.columns_are_vms.is_none() {
        strangers.check()?;
    }
    let mut sheet = cells.finish();
    sheet.clock_times = times.assumed_utc;
    sheet.notes.extend(times.assumed_utc.then(|| "times without an offset were read as UTC; see --time-zone".into()));
    Ok(sheet)
}
