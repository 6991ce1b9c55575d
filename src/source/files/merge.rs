//! Makes one history of all files' tables.

use std::path::Path;

use super::measure::Kept;
use super::table::{Table, too_many};
use super::{Error, Hints, in_file};
use crate::history::{Grid, History, Load, Span, Tick};
use crate::source::{Flaw, Reading};

const SHORTEST_STEP: Span = Span::from_seconds(15);
const MOST_STEPS: i64 = 4_000_000;

/// It is at `step`, or else at the files' own.
pub fn merge(mut tables: Vec<Table>, hints: &Hints, step: Option<Span>) -> Result<Reading, Error> {
    let mut all_loads: Vec<Load> = Vec::new();
    for load in tables.iter().flat_map(|table| &table.reading.history.loads) {
        if !all_loads.contains(load) {
            all_loads.push(load.clone());
        }
    }
    let wanted = hints.loads.as_ref().map(|loads| loads.iter().map(|load| hints.bounded(load.clone())).collect());
    let loads: Vec<Load> = wanted.unwrap_or_else(|| all_loads.clone());
    if let Some(Load { name, .. }) = loads.iter().find(|load| !all_loads.contains(load)) {
        return Err(in_file(&tables[0].path)(format!(
            "there is no column for the load {name}, only {}; name one with --column {name}=HEADER",
            tables[0].columns
        )));
    }
    let mut explained =
        hints.units.iter().map(|unit| &unit.0).chain(hints.capacities.iter().map(|capacity| &capacity.0));
    if let Some(name) = explained.find(|name| !loads.iter().any(|load| load.name.eq_ignore_ascii_case(name))) {
        let names = loads.iter().map(|load| load.name.as_str()).collect::<Vec<_>>().join(", ");
        return Err(Error::Data(format!(
            "--unit or --capacity names {name}, and the loads are {names:.300}; see --column"
        )));
    }
    if tables.iter().all(|table| table.reading.history.vms.is_empty()) {
        return Err(in_file(&tables[0].path)("there is no row with a load's value"));
    }
    let grid = common_grid(&tables, step)?;
    check_extent(&tables, grid, all_loads.len())?;

    let mut reading = Reading::new(History::new(grid, loads));
    for load in &reading.history.loads {
        reading.notes.extend(unify_units(&mut tables, load, hints)?);
    }
    let mut newest = i64::MIN;
    for table in tables {
        let own = &table.reading.history;
        // The last step of a finer file may not be over yet.
        let end = own.origin().map_or(i64::MIN, |tick| own.grid.second(tick) + own.grid.step.seconds() / 2);
        newest = newest.max(end);
        absorb(&mut reading, table.reading, &table.path);
    }
    reading.history.keep(Tick::MIN..grid.floor(newest.max(0)) + 1);
    check_units(&reading)?;
    if hints.loads.is_none() {
        drop_columns_without_numbers(&mut reading);
    }
    Ok(reading)
}

/// Brings a load's values in all files to one unit, and says which.
fn unify_units(tables: &mut [Table], load: &Load, hints: &Hints) -> Result<Option<String>, Error> {
    let place = |table: &Table| table.reading.history.loads.iter().position(|own| own == load);
    let (mut all, name) = (Kept::default(), &load.name);
    for table in &*tables {
        let Some(unit) = place(table).map(|place| &table.units[place]) else { continue };
        all.join(unit, name).map_err(|problem| in_file(&table.path)(problem + " in the files so far"))?;
        let amount = unit.measure.as_ref().filter(|measure| measure.is_amount());
        if let Some(measure) = amount.filter(|_| load.max == Some(1.0) && hints.unit(name).is_none()) {
            return Err(in_file(&table.path)(format!(
                "{name} is in {}, and is expected as a ratio; pass --unit {name}=amount, or divide it with \
                 --capacity {name}=HEADER",
                measure.name
            )));
        }
    }
    let Some(common) = all.common() else { return Ok(None) };
    for table in tables {
        let own = place(table).and_then(|place| Some((place, table.units[place].measure.as_ref()?.size)));
        if let Some((place, size)) = own.filter(|own| own.1 != common.size) {
            let convert = |_, value| Some((f64::from(value) * size / common.size) as f32).filter(|it| it.is_finite());
            table.reading.history.vms.values_mut().for_each(|vm| vm[place].filter_map(convert));
        }
    }
    Ok(common.is_amount().then(|| format!("{name} is in {}", common.name)))
}

/// The grid of the middle file, so that one odd file can't set it.
fn common_grid(tables: &[Table], step: Option<Span>) -> Result<Grid, Error> {
    let mut grids: Vec<Grid> =
        tables.iter().filter(|table| table.has_step).map(|table| table.reading.history.grid).collect();
    grids.sort_unstable();
    match (grids.get(grids.len() / 2).copied(), step) {
        (None, Some(step)) => Ok(Grid::aligned(step)),
        (None, None) => Err(Error::Data("no VM has two samples, so there is no step; add rows or pass --step".into())),
        (Some(own), step) => match step.unwrap_or(own.step.max(SHORTEST_STEP)) {
            step if step == own.step => Ok(own),
            step if step > own.step => Ok(Grid { step, phase: own.phase }),
            step => Err(Error::Data(format!(
                "the samples are {} apart, so the step can't be {step}; use {0} or more",
                own.step
            ))),
        },
    }
}

/// Refuses files that lie so far apart that the time between them would not fit in memory.
fn check_extent(tables: &[Table], grid: Grid, loads: usize) -> Result<(), Error> {
    let mut extents = std::collections::BTreeMap::new();
    for History { vms, grid: own, .. } in tables.iter().map(|table| &table.reading.history) {
        for (vm, series) in vms.iter().flat_map(|(vm, series)| series.iter().map(move |series| (vm, series))) {
            if !series.is_empty() {
                let (start, end) = (own.second(series.ticks().start), own.second(series.ticks().end));
                let extent = extents.entry(vm).or_insert((start, end));
                *extent = (start.min(extent.0), end.max(extent.1));
            }
        }
    }
    let whole = extents.values().copied().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();
    if (whole.1 - whole.0) / grid.step.seconds() > MOST_STEPS {
        let [from, to] = [whole.0, whole.1].map(|second| grid.time(grid.floor(second)));
        return Err(Error::Data(format!(
            "the data runs from {from} to {to}, over {MOST_STEPS} steps; look for a stray timestamp"
        )));
    }
    let values = extents.values().map(|(start, end)| ((end - start) / grid.step.seconds()) as usize * loads).sum();
    too_many(values).map_or(Ok(()), |problem| Err(Error::Data(problem)))
}

/// Adds one file. Where it disagrees with an earlier one, neither is believed.
fn absorb(reading: &mut Reading, file: Reading, path: &Path) {
    let (grid, History { grid: own, loads, vms }) = (reading.history.grid, file.history);
    reading.faults.extend(file.faults);
    reading.notes.extend(file.notes);
    for (vm, series) in vms {
        for (series, load) in series.into_iter().zip(&loads) {
            let Some(load) = reading.history.loads.iter().position(|known| known == load) else { continue };
            let mut series = if own == grid { series } else { series.regridded(own, grid) };
            let held = &mut reading.history.vm_mut(&vm)[load];
            let mut disputed = Vec::new();
            if !held.is_empty() {
                disputed
                    .extend(series.samples().filter(|&(tick, value)| held.get(tick).is_some_and(|held| held != value)));
            }
            if !disputed.is_empty() {
                let undisputed =
                    |tick, value| disputed.binary_search_by_key(&tick, |sample| sample.0).is_err().then_some(value);
                held.filter_map(undisputed);
                series.filter_map(undisputed);
            }
            held.merge(series);
            if let Some(&(tick, _)) = disputed.first() {
                let (path, time) = (path.display(), grid.time(tick));
                reading.note(&vm, load, Flaw::Ambiguous, || {
                    format!("{path} and an earlier file differ at {time}; such times count as gaps")
                });
            }
        }
    }
}

/// When most VMs have a load in the wrong unit, the few idle ones that fit its bounds have it too.
fn check_units(reading: &Reading) -> Result<(), Error> {
    for (index, load) in reading.history.loads.iter().enumerate() {
        let wrong: Vec<_> = reading
            .faults
            .iter()
            .filter(|(fault, _)| fault.flaw == Flaw::WrongUnit && fault.load == load.name)
            .collect();
        let fitting = reading.history.vms.values().filter(|vm| !vm[index].is_empty()).count();
        if let Some((fault, detail)) = wrong.first().filter(|_| wrong.len() >= fitting) {
            return Err(Error::Data(format!("{} of {}: {detail}", load.name, fault.vm.escape_debug())));
        }
    }
    Ok(())
}

/// A column of text, such as a VM's region, or an empty one, is no load.
fn drop_columns_without_numbers(Reading { history, faults, notes, .. }: &mut Reading) {
    let loads = history.loads.iter().enumerate();
    let empty = loads.filter(|(index, _)| history.vms.values().all(|vm| vm[*index].is_empty()));
    let empty: Vec<String> = empty.map(|(_, load)| load.name.clone()).collect();
    if empty.len() < history.loads.len() {
        for name in &empty {
            let example = faults.iter().find(|(fault, _)| fault.load == *name);
            let example = example.map_or("it is empty", |(_, detail)| detail.split("; ").next().unwrap_or(detail));
            notes.insert(format!("{} is left out: {example}", name.escape_debug()));
        }
        history.keep_loads(|load| !empty.contains(&load.name));
        faults.retain(|fault, _| !empty.contains(&fault.load));
    }
}
