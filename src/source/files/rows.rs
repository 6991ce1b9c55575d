//! A table's rows, read cell by cell.

use std::collections::HashMap;
use std::io::Read;

use csv::ByteRecord;

use super::header::{Header, decoded, quoted};
use super::layout::{Column, Layout};
use super::numbers::{Number, Numbers};
use super::sheet::{Rows, Sheet};
use super::times::Times;
use super::{DateOrder, Hints};

/// With the empty lines before it.
const LONGEST_ROW: u64 = 16 << 20;
/// Metrics of a long table whose meaning is remembered.
const KNOWN_METRICS: usize = 10_000;

#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error("{0}")]
    Problem(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("the dates must be read again with the month first")]
    MonthFirst,
}

impl From<String> for Stop {
    fn from(problem: String) -> Self {
        Self::Problem(problem)
    }
}

fn reader<R: Read>(header: &Header, text: R) -> csv::Reader<R> {
    csv::ReaderBuilder::new().delimiter(header.separator).flexible(true).buffer_capacity(1 << 16).from_reader(text)
}

fn cell(record: &ByteRecord, index: usize) -> &[u8] {
    record.get(index).unwrap_or_default().trim_ascii()
}

/// `start` holds the header.
pub fn read(start: &[u8], rest: impl Read, file_name: &str, hints: &Hints) -> Result<Sheet, Stop> {
    let header = Header::find(start, hints)?;
    let layout = Layout::of(&header, file_name, hints)?;
    let (start, value_cells) = (&start[header.preamble.0..], layout.value_cells());
    let mut numbers = Numbers { decimal_comma: hints.decimal_comma, doubts_points: header.separator == b';' };
    for record in reader(&header, start).byte_records().flatten() {
        for &index in &value_cells {
            numbers.read(cell(&record, index), false);
        }
        if numbers.decimal_comma.is_some() || record.position().is_some_and(|place| place.line() > 1_000) {
            break;
        }
    }
    let mut filler = Filler::new(&layout, file_name, hints, numbers)?;

    let mut reader = reader(&header, start.chain(rest).take(LONGEST_ROW));
    let (mut record, mut times) = (ByteRecord::new(), Times::new(hints));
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
        match times.read(joined.as_deref().unwrap_or(cell(&record, header.time)), line) {
            Ok(second) => filler.add(Row { record: &record, second, line }).map_err(at_line)?,
            // A footnote, or the header again where two files were joined.
            Err(_) if decoded(cell(&record, header.time)) == header.cells[header.time] => {}
            Err(_) if !value_cells.iter().any(has_digits) => {}
            Err(problem) => return Err(at_line(problem).into()),
        }
        if times.guessed.is_some() && times.order == Some(DateOrder::MonthFirst) {
            return Err(Stop::MonthFirst);
        }
    }
    if let Some((line, date)) = times.guessed.filter(|_| times.order.is_none()) {
        return Err(Stop::Problem(format!(
            "line {line}: {date} does not say whether the day or the month comes first; \
             pass --date-order day-first or --date-order month-first"
        )));
    }
    Ok(filler.finish(&header, times.assumed_utc))
}

struct Row<'a> {
    record: &'a ByteRecord,
    second: i64,
    line: u64,
}

impl Row<'_> {
    /// NaN for a gap.
    #[inline]
    fn number(
        &self,
        index: usize,
        percent: bool,
        numbers: &mut Numbers,
        rows: &mut Rows,
        load: usize,
    ) -> Result<f32, String> {
        let quoted = || quoted(&String::from_utf8_lossy(cell(self.record, index)));
        match numbers.read(cell(self.record, index), percent) {
            Number::Value(value) => Ok(value),
            Number::Blank => Ok(f32::NAN),
            Number::Stray if cell(self.record, index).contains(&b'\n') => {
                Err("a quote is not closed; close or remove it".into())
            }
            Number::Stray => {
                rows.strays.entry(load).or_insert_with(|| (0, format!("{} on line {}", quoted(), self.line))).0 += 1;
                Ok(f32::NAN)
            }
            Number::Ambiguous => Err(format!(
                "the mark in {} may be for decimals or thousands; pass --decimal-mark comma or --decimal-mark point",
                quoted()
            )),
        }
    }
}

/// Puts rows into a sheet.
struct Filler<'a> {
    layout: &'a Layout,
    file_name: &'a str,
    hints: &'a Hints,
    numbers: Numbers,
    sheet: Sheet,
    /// A long table's metrics: the load's place and whether it is in percent, if it is wanted.
    metrics: HashMap<Vec<u8>, Option<(usize, bool)>>,
}

impl<'a> Filler<'a> {
    fn new(layout: &'a Layout, file_name: &'a str, hints: &'a Hints, numbers: Numbers) -> Result<Self, String> {
        let mut sheet = Sheet::default();
        let loads = match layout {
            Layout::Loads { columns, .. } => columns.iter().map(|column| &column.named).collect(),
            Layout::Vms { named, .. } => named.iter().collect(),
            Layout::Long { .. } => Vec::new(),
        };
        let adds_up = (1..hints.columns.len())
            .any(|place| hints.columns[..place].iter().any(|other| other.0 == hints.columns[place].0));
        if !matches!(layout, Layout::Loads { .. }) && (adds_up || !hints.capacities.is_empty()) {
            return Err("--capacity and a repeated --column need a table with a column for each load".into());
        }
        loads.into_iter().try_for_each(|named| sheet.load(&named.load).map(drop))?;
        Ok(Self { layout, file_name, hints, numbers, sheet, metrics: HashMap::new() })
    }

    fn add(&mut self, row: Row) -> Result<(), String> {
        let name = |vm: &Option<usize>| vm.map_or(self.file_name.as_bytes(), |vm| cell(row.record, vm));
        match self.layout {
            Layout::Loads { vm, columns, capacities } => {
                let is_zero =
                    |&index: &usize| matches!(self.numbers.read(cell(row.record, index), false), Number::Value(0.0));
                let is_off = capacities.iter().any(is_zero);
                if columns.is_empty() {
                    return Ok(());
                }
                let rows = self.sheet.row(name(vm), 0..columns.len(), row.second, row.line)?;
                for (load, Column { named, parts, capacity }) in columns.iter().enumerate() {
                    let mut number = |index, percent| row.number(index, percent, &mut self.numbers, rows, load);
                    let sum: f32 = parts.iter().map(|&index| number(index, named.percent)).sum::<Result<_, _>>()?;
                    let value = sum / capacity.map_or(Ok(1.0), |index| number(index, false))?;
                    rows.values.push(if value.is_finite() && !is_off { value } else { f32::NAN });
                }
                Ok(())
            }
            Layout::Vms { named: Some(named), columns } => {
                columns.iter().try_for_each(|(index, vm)| self.add_one(&row, vm.as_bytes(), *index, (0, named.percent)))
            }
            Layout::Vms { named: None, .. } => Ok(()),
            Layout::Long { vm, metric, value } => {
                let name = name(vm);
                self.meaning(cell(row.record, *metric))?.map_or(Ok(()), |load| self.add_one(&row, name, *value, load))
            }
        }
    }

    fn add_one(&mut self, row: &Row, vm: &[u8], index: usize, (load, percent): (usize, bool)) -> Result<(), String> {
        // Where each VM has times of its own, a joined table is mostly blank.
        if !cell(row.record, index).is_empty() {
            let rows = self.sheet.row(vm, load..load + 1, row.second, row.line)?;
            let value = row.number(index, percent, &mut self.numbers, rows, load)?;
            rows.values.push(value);
        }
        Ok(())
    }

    fn meaning(&mut self, metric: &[u8]) -> Result<Option<(usize, bool)>, String> {
        if let Some(&meaning) = self.metrics.get(metric) {
            return Ok(meaning);
        }
        let text = decoded(metric);
        if text.is_empty() {
            return Err("the row names no metric; fill in its metric cell".into());
        }
        let named = self.hints.load_of_metric(&text);
        let meaning = named.map(|named| self.sheet.load(&named.load).map(|load| (load, named.percent))).transpose()?;
        if self.metrics.len() < KNOWN_METRICS && metric.len() <= 256 {
            self.metrics.insert(metric.to_vec(), meaning);
        }
        Ok(meaning)
    }

    fn finish(self, header: &Header, assumed_utc: bool) -> Sheet {
        let mut sheet = self.sheet;
        let mut metrics: Vec<_> =
            self.metrics.keys().map(|metric| decoded(metric).escape_debug().to_string()).collect();
        metrics.sort_unstable();
        sheet.columns = if metrics.is_empty() { header.listed() } else { format!("{:.400}", metrics.join(", ")) };
        sheet.clock_times = assumed_utc;
        sheet.notes.extend(assumed_utc.then(|| "times without an offset were read as UTC; see --time-zone".into()));
        if matches!(self.layout, Layout::Vms { .. }) && self.hints.columns_are_vms.is_none() {
            sheet.notes.insert("the columns were read as VMs; --loads names their load, and see --columns-are".into());
        }
        sheet
    }
}
