//! What each column of a table holds.

use super::Hints;
use super::header::Header;
use super::names::{Named, VM_NAMES, looks_like_a_vm, mentions_a_load, plain, usual_load, vm_in};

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

/// Grafana names an export after its panel, with this and the time behind.
const GRAFANA_MARK: &str = "-data-";

pub struct Column {
    pub named: Named,
    /// Cells that are added up.
    pub parts: Vec<usize>,
    /// The cell that their sum is divided by.
    pub capacity: Option<usize>,
}

pub enum Layout {
    /// A column for each load. Where one of the `capacities` is 0, the VM is off.
    Loads { vm: Option<usize>, columns: Vec<Column>, capacities: Vec<usize> },
    /// A column for each VM, of one load.
    Vms { named: Option<Named>, columns: Vec<(usize, String)> },
    /// A row for each VM, load and time.
    Long { vm: Option<usize>, metric: usize, value: usize },
}

impl Layout {
    pub fn of(header: &Header, file_name: &str, hints: &Hints) -> Result<Self, String> {
        let column = |hint: &Option<String>, usual: &[&str]| match hint {
            Some(name) => header.required(name).map(Some),
            None => Ok(header.any(usual)),
        };
        let vm = column(&hints.vm_column, &VM_NAMES)?;
        let value = column(&hints.value_column, &["value", "val"])?;
        let metric =
            column(&hints.metric_column, &["metric", "metric_name", "__name__", "load", "variable", "measure"])?;
        let title = file_name.split_once(GRAFANA_MARK).map(|(title, _)| title);
        if let (Some(metric), Some(value)) = (metric, value) {
            // Grafana's "series to rows" calls each VM a metric.
            if vm.is_none() && hints.columns_are_vms.unwrap_or(title.is_some()) {
                let column = |named| Column { named, parts: vec![value], capacity: None };
                let columns = hints.load_titled(title.unwrap_or(file_name)).map(column).into_iter().collect();
                return Ok(Self::Loads { vm: Some(metric), columns, capacities: Vec::new() });
            }
            return Ok(Self::Long { vm, metric, value });
        }
        let archive = ARCHIVE_COLUMNS[..2].iter().map(|column| column.1).chain([ARCHIVE_CAPACITY]);
        if hints.columns.is_empty() && archive.into_iter().all(|name| header.position(name).is_some()) {
            let present = ARCHIVE_COLUMNS.iter().filter(|(_, name)| header.position(name).is_some());
            let columns = present.map(|&(load, name)| (load.into(), name.into())).collect();
            let capacities = vec![("memory".into(), ARCHIVE_CAPACITY.into())];
            return Self::of(header, file_name, &Hints { columns, capacities, ..hints.clone() });
        }

        // A data frame saves its row numbers under no name, or as "Unnamed: 0".
        let holds_values = |&(index, cell): &(usize, &String)| {
            index != header.time && Some(index) != vm && !cell.is_empty() && !plain(cell).starts_with("unnamed:")
        };
        let others: Vec<(usize, &String)> = header.cells.iter().enumerate().filter(holds_values).collect();
        let guess = || vm.is_none() && hints.columns.is_empty() && are_vms(&others, file_name, hints);
        if hints.columns_are_vms.unwrap_or_else(guess) {
            let columns = others.iter().map(|&(index, cell)| (index, vm_in(cell).to_owned())).collect();
            return Ok(Self::Vms { named: hints.load_titled(title.unwrap_or(file_name)), columns });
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
}

/// Whether the headers of a table without a VM column are the VMs themselves.
fn are_vms(headers: &[(usize, &String)], file_name: &str, hints: &Hints) -> bool {
    let mut headers = headers.iter().map(|(_, cell)| cell.as_str());
    let several = headers.len() > 1;
    let is_a_load = |cell: &str| {
        !cell.contains('{') && mentions_a_load(cell)
            || hints.loads.is_some() && hints.load_of(cell, |_| false).is_some()
    };
    let one_usual_load = matches!(hints.loads.as_deref(), Some([load]) if usual_load(&load.name).is_some());
    !headers.clone().any(is_a_load)
        && (file_name.contains(GRAFANA_MARK)
            || several && (one_usual_load || usual_load(&plain(file_name)).is_some())
            || (several || one_usual_load) && headers.all(looks_like_a_vm))
}

fn load_columns(header: &Header, others: &[(usize, &String)], hints: &Hints) -> Result<Vec<Column>, String> {
    let mut columns: Vec<Column> = Vec::new();
    for (load, name) in &hints.columns {
        let index = header.required(name)?;
        let Some(named) = hints.named(load, &header.cells[index]) else { continue };
        match columns.iter_mut().find(|column| column.named.load == named.load) {
            Some(column) => column.parts.push(index),
            None => columns.push(Column { named, parts: vec![index], capacity: None }),
        }
    }
    // Naming some columns leaves out the rest, unless their loads are asked for.
    let hinted = columns.len();
    for &(index, cell) in others.iter().filter(|_| hints.columns.is_empty() || hints.loads.is_some()) {
        let taken = |name: &str| others.iter().any(|(other, cell)| *other != index && plain(cell) == name);
        let Some(named) = hints.load_of(cell, taken) else { continue };
        match columns.iter().position(|column| column.named.load == named.load) {
            None => columns.push(Column { named, parts: vec![index], capacity: None }),
            Some(place) if place < hinted => {}
            Some(_) => {
                return Err(format!("two columns are named {0}; choose one with --column {0}=HEADER", named.load.name));
            }
        }
    }
    for (load, name) in &hints.capacities {
        if let Some(column) = columns.iter_mut().find(|column| column.named.load.name.eq_ignore_ascii_case(load)) {
            column.capacity = Some(header.required(name)?);
        }
    }
    Ok(columns)
}
