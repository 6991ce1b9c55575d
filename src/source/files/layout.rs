//! What each column of a table holds.

use csv::ByteRecord;

use super::Hints;
use super::header::Header;
use super::measure::{Measure, bracketed};
use super::names::{
    Named, VM_NAMES, looks_like_a_vm, mentions_a_load, plain, same_name, says_percent, usual_load, vms_in,
};

/// The Bitbrains and Materna traces of the Grid Workloads Archive.
const ARCHIVE_COLUMNS: [(&str, &str); 6] = [
    ("cpu", "CPU usage [%]"),
    ("memory", "Memory usage [KB]"),
    ("disk", "Disk read throughput [KB/s]"),
    ("disk", "Disk write throughput [KB/s]"),
    ("network", "Network received throughput [KB/s]"),
    ("network", "Network transmitted throughput [KB/s]"),
];
const ARCHIVE_CAPACITY: &str = "Memory capacity provisioned [KB]";

const UNIT_NAMES: [&str; 4] = ["unit", "units", "unit_name", "uom"];
const METRIC_NAMES: [&str; 9] =
    ["metric", "metric_name", "metric_id", "__name__", "_field", "counter_name", "load", "variable", "measure"];
const VALUE_NAMES: [&str; 5] = ["value", "val", "counter_value", "average", "avg"];
/// Beside a column for each VM.
const SUMMARY_NAMES: [&str; 8] = ["total", "sum", "all", "average", "avg", "mean", "min", "max"];

/// Grafana names an export as in `CPU-data-2027-01-02 08_00_00`.
fn grafana_panel(file_name: &str) -> Option<&str> {
    file_name.split_once("-data-").filter(|(_, time)| time.matches(['_', ':']).count() >= 2).map(|(panel, _)| panel)
}

pub struct Column {
    pub named: Named,
    /// Cells that are added up.
    pub parts: Vec<usize>,
    /// The cell that their sum is divided by.
    pub capacity: Option<usize>,
    /// The cell that names the unit of each row's value.
    pub unit: Option<usize>,
}

impl Column {
    fn new(named: Named, index: usize) -> Self {
        Self { named, parts: vec![index], capacity: None, unit: None }
    }
}

pub enum Layout {
    /// A column for each load. Where one of the `capacities` is 0, the VM is off.
    Loads { vm: Option<usize>, columns: Vec<Column>, capacities: Vec<usize> },
    /// A column for each VM, of one load.
    Vms { named: Option<Named>, columns: Vec<(usize, String)>, unit: Option<usize> },
    /// A row for each VM, load and time.
    Long { vm: Option<usize>, metric: usize, value: usize, unit: Option<usize> },
}

impl Layout {
    pub fn of(header: &Header, file_name: &str, hints: &Hints) -> Result<Self, String> {
        let column = |hint: &Option<String>, usual: &[&str]| match hint {
            Some(name) => header.required(name).map(Some),
            None => Ok(header.any(usual)),
        };
        let labelled = header.cells.iter().any(|cell| cell.contains('{'));
        let vm =
            if labelled || hints.columns_are_vms == Some(true) { None } else { column(&hints.vm_column, &VM_NAMES)? };
        let value = column(&hints.value_column, &VALUE_NAMES)?;
        // Only in Prometheus's spelling is `name` a metric's.
        let metric = column(&hints.metric_column, &METRIC_NAMES)?
            .filter(|&index| hints.metric_column.is_some() || plain(&header.cells[index]) != "name");
        let vm = vm.filter(|&vm| Some(vm) != metric);
        let (title, unit) = (grafana_panel(file_name), header.any(&UNIT_NAMES));
        let of_one_load = |vm, value| {
            let column = |named| Column { unit, ..Column::new(named, value) };
            let columns = hints.load_titled(title.unwrap_or(file_name)).map(column).into_iter().collect();
            Ok(Self::Loads { vm: Some(vm), columns, capacities: Vec::new() })
        };
        let is_titled = title.is_some() || usual_load(&plain(file_name)).is_some() || asks_for_one_usual_load(hints);
        match (vm, metric, value) {
            // Grafana's "series to rows" calls each VM a metric.
            (None, Some(metric), Some(value)) if hints.columns_are_vms.unwrap_or(title.is_some()) => {
                return of_one_load(metric, value);
            }
            (_, Some(metric), Some(value)) => return Ok(Self::Long { vm, metric, value, unit }),
            (Some(vm), None, Some(value))
                if is_titled
                    && header.cells.len() == 3 + unit.iter().len()
                    && hints.columns.is_empty()
                    && hints.capacities.is_empty() =>
            {
                return of_one_load(vm, value);
            }
            _ => {}
        }
        let hints = &with_archive_columns(header, hints.clone());

        // A data frame saves its row numbers under no name, or as "Unnamed: 0".
        let holds_values = |&(index, cell): &(usize, &String)| {
            ![Some(header.time), header.date, vm].contains(&Some(index))
                && !cell.is_empty()
                && !plain(cell).starts_with("unnamed:")
                && !names_a_unit(cell)
        };
        let others: Vec<(usize, &String)> = header.cells.iter().enumerate().filter(holds_values).collect();
        let guess = || vm.is_none() && hints.columns.is_empty() && are_vms(&others, file_name, hints);
        if hints.columns_are_vms.unwrap_or_else(guess) {
            let is_summary = |cell: &str| hints.columns_are_vms.is_none() && SUMMARY_NAMES.contains(&&*plain(cell));
            let vms = others.iter().filter(|(_, cell)| !is_summary(cell));
            let (indices, series): (Vec<_>, Vec<_>) = vms.map(|&(index, cell)| (index, without_unit(cell))).unzip();
            let names = vms_in(&series, hints.vm_column.as_deref()).into_iter().map(String::from);
            let columns = indices.into_iter().zip(names).collect();
            return Ok(Self::Vms { named: hints.load_titled(title.unwrap_or(file_name)), columns, unit });
        }
        let capacities = hints.capacities.iter().map(|(_, name)| header.required(name)).collect::<Result<_, _>>()?;
        Ok(Self::Loads { vm, columns: load_columns(header, &others, hints)?, capacities })
    }

    /// The cells that hold numbers.
    pub fn value_cells(&self) -> Vec<usize> {
        match self {
            Self::Loads { columns, .. } => columns.iter().flat_map(|column| column.parts.clone()).collect(),
            Self::Vms { columns, .. } => columns.iter().map(|column| column.0).collect(),
            Self::Long { value, .. } => vec![*value],
        }
    }

    /// The cells that name a row's VM and its metric, as one key.
    pub fn series(&self, record: &ByteRecord) -> Vec<u8> {
        let places = match self {
            Self::Loads { vm, .. } => [*vm, None],
            Self::Vms { .. } => [None, None],
            Self::Long { vm, metric, .. } => [*vm, Some(*metric)],
        };
        places.map(|index| index.and_then(|index| record.get(index)).unwrap_or_default()).join(&0)
    }
}

/// `unit`, or such as `cpu_unit`.
pub fn names_a_unit(cell: &str) -> bool {
    let name = plain(cell);
    UNIT_NAMES.iter().any(|unit| same_name(&name, unit)) || name.ends_with("_unit")
}

/// `web-1 (%)` is `web-1`, but `web (old)` stays.
fn without_unit(cell: &str) -> &str {
    let has_unit = Measure::in_brackets(cell).is_some() || bracketed(cell).is_some_and(says_percent);
    cell.rsplit_once(['[', '(']).filter(|_| has_unit && !cell.contains('{')).map_or(cell, |parts| parts.0.trim_end())
}

/// The unit column of the values in a cell: the one named after it, the next, or that of the only values.
fn unit_column(header: &Header, index: usize, is_alone: bool) -> Option<usize> {
    let is_next = header.cells.get(index + 1).is_some_and(|next| UNIT_NAMES.contains(&&*plain(next)));
    let named = header.any(&[&format!("{}_unit", plain(&header.cells[index]))]);
    named.or(is_next.then_some(index + 1)).or(header.any(&UNIT_NAMES).filter(|_| is_alone))
}

/// Adds the archive's columns for the loads that the hints say nothing of, if the table is one of its own.
fn with_archive_columns(header: &Header, mut hints: Hints) -> Hints {
    let has = |name: &str| header.position(name).is_some();
    if has(ARCHIVE_COLUMNS[0].1) && has(ARCHIVE_COLUMNS[1].1) && has(ARCHIVE_CAPACITY) {
        let own = hints.columns.clone();
        let is_left = |load: &str| !own.iter().any(|column| column.0.eq_ignore_ascii_case(load));
        let columns = ARCHIVE_COLUMNS.into_iter().filter(|(load, name)| is_left(load) && has(name));
        hints.columns.extend(columns.map(|(load, name)| (load.into(), name.into())));
        hints.capacities.extend(is_left("memory").then(|| ("memory".into(), ARCHIVE_CAPACITY.into())));
    }
    hints
}

fn asks_for_one_usual_load(hints: &Hints) -> bool {
    matches!(hints.loads.as_deref(), Some([load]) if usual_load(&load.name).is_some())
}

/// Whether the headers of a table without a VM column are the VMs themselves.
fn are_vms(headers: &[(usize, &String)], file_name: &str, hints: &Hints) -> bool {
    let mut headers = headers.iter().map(|(_, cell)| without_unit(cell));
    let several = headers.len() > 1;
    let is_a_load = |cell: &str| {
        !cell.contains('{') && mentions_a_load(cell)
            || hints.loads.is_some() && hints.load_of(cell, |_| false).is_some()
    };
    let one_usual_load = asks_for_one_usual_load(hints);
    !headers.clone().any(is_a_load)
        && (grafana_panel(file_name).is_some()
            || several && (one_usual_load || usual_load(&plain(file_name)).is_some())
            || (several || one_usual_load) && headers.all(|cell| looks_like_a_vm(cell) || plain(cell) == "total"))
}

fn load_columns(header: &Header, others: &[(usize, &String)], hints: &Hints) -> Result<Vec<Column>, String> {
    let mut columns: Vec<Column> = Vec::new();
    for (load, name) in &hints.columns {
        let index = header.required(name)?;
        let Some(named) = hints.named(load, &header.cells[index]) else { continue };
        match columns.iter_mut().find(|column| column.named.load == named.load) {
            Some(column) => column.parts.push(index),
            None => columns.push(Column::new(named, index)),
        }
    }
    // Naming some columns leaves out the rest, unless their loads are asked for.
    let hinted = columns.len();
    for &(index, cell) in others.iter().filter(|_| hints.columns.is_empty() || hints.loads.is_some()) {
        let taken = |name: &str| others.iter().any(|(other, cell)| *other != index && plain(cell) == name);
        let Some(named) = hints.load_of(cell, taken) else { continue };
        match columns.iter().position(|column| column.named.load == named.load) {
            None => columns.push(Column::new(named, index)),
            Some(place) if place < hinted || columns[place].named.percent && !named.percent => {}
            // Of `CPU (MHz)` and `CPU (%)`, only one is the ratio.
            Some(place) if named.percent && !columns[place].named.percent => {
                columns[place] = Column::new(named, index);
            }
            Some(_) => {
                return Err(format!("two columns are named {0}; choose one with --column {0}=HEADER", named.load.name));
            }
        }
    }
    for column in &mut columns {
        if let [index] = column.parts[..] {
            column.unit = unit_column(header, index, others.len() == 1 || plain(&header.cells[index]) == "value");
        }
    }
    for (load, name) in &hints.capacities {
        if let Some(column) = columns.iter_mut().find(|column| column.named.load.name.eq_ignore_ascii_case(load)) {
            column.capacity = Some(header.required(name)?);
        }
    }
    Ok(columns)
}
