//! One file's values as they were written, by VM.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use super::header::decoded;
use super::measure::{Kept, Measure};
use crate::history::Load;

const MOST_BYTES: usize = 1 << 30;
const MOST_LOADS: usize = 256;
const MOST_GROUPS: usize = 2_000_000;

/// One VM's rows for some of the loads.
pub struct Rows {
    pub name: String,
    pub loads: Range<usize>,
    /// Each row's Unix time and line.
    pub times: Vec<(i64, u32)>,
    /// By row and load.
    pub values: Vec<f32>,
    /// By load: how many cells held no usable number, and the first of them.
    pub strays: BTreeMap<usize, (usize, String)>,
}

impl Rows {
    pub fn by_time(&self) -> Vec<u32> {
        let mut order: Vec<u32> = (0..self.times.len() as u32).collect();
        order.sort_by_key(|&row| self.times[row as usize].0);
        order
    }
}

#[derive(Default)]
pub struct Sheet {
    pub loads: Vec<Load>,
    /// By load.
    pub units: Vec<Kept>,
    /// None is empty.
    pub groups: Vec<Rows>,
    pub columns: String,
    pub notes: BTreeSet<String>,
    /// The times have no offset, and no time zone was given.
    pub clock_times: bool,
    /// For a saved reply, whose series count as lines: the labels that vary beside the VM's.
    pub series_labels: Option<String>,
    /// By first load and name.
    places: Vec<HashMap<Vec<u8>, usize>>,
    /// The name as it was written, and the place, of the last row's group.
    last: (Vec<u8>, usize),
    held: usize,
}

impl Sheet {
    /// The load's place, which is new unless it has one.
    pub fn load(&mut self, load: &Load) -> Result<usize, String> {
        if !self.loads.contains(load) {
            self.loads.push(load.clone());
            self.units.push(Kept::default());
        }
        let place = self.loads.iter().position(|known| known == load).filter(|&place| place < MOST_LOADS);
        place.ok_or_else(|| {
            format!("there are over {MOST_LOADS} loads; pick some with --loads, or pass --columns-are vms")
        })
    }

    /// What a load's value in `measure` is multiplied by.
    pub fn factor(&mut self, load: usize, measure: &Measure) -> Result<f64, String> {
        self.units[load].factor(measure, &self.loads[load].name)
    }

    /// The caller then pushes one value for each of `loads`.
    pub fn start_row(&mut self, vm: &[u8], loads: Range<usize>, second: i64, line: u64) -> Result<(), String> {
        self.held += size_of::<(i64, u32)>() + size_of::<f32>() * loads.len();
        if self.held > MOST_BYTES {
            return Err(
                "its rows take over 1 GiB; split it into a folder of files, or pick some loads with --loads".into()
            );
        }
        if self.last.0 != vm || self.groups.get(self.last.1).is_none_or(|rows| rows.loads != loads) {
            self.last.1 = self.place(vm, loads)?;
            vm.clone_into(&mut self.last.0);
        }
        let rows = &mut self.groups[self.last.1];
        rows.times
            .try_reserve(1)
            .and(rows.values.try_reserve(rows.loads.len()))
            .map_err(|_| "there is no memory left for its rows")?;
        rows.times.push((second, line as u32));
        Ok(())
    }

    /// What is not finite is a gap.
    pub fn push(&mut self, value: f64) {
        self.groups[self.last.1].values.push(Some(value as f32).filter(|value| value.is_finite()).unwrap_or(f32::NAN));
    }

    /// Counts a cell of the last row that holds no usable number.
    pub fn count_stray(&mut self, load: usize, example: impl FnOnce() -> String) {
        self.groups[self.last.1].strays.entry(load).or_insert_with(|| (0, example())).0 += 1;
    }

    fn place(&mut self, vm: &[u8], loads: Range<usize>) -> Result<usize, String> {
        self.places.resize_with(self.places.len().max(loads.start + 1), HashMap::new);
        if let Some(&place) = self.places[loads.start].get(vm) {
            return Ok(place);
        }
        if vm.is_empty() || vm.len() > 1_024 {
            return Err("the row names no VM in 1 to 1,024 bytes; fill in its vm cell".into());
        }
        if self.groups.len() >= MOST_GROUPS {
            return Err(format!("there are over {MOST_GROUPS} series; check that --vm-column names the VMs"));
        }
        self.places[loads.start].insert(vm.to_vec(), self.groups.len());
        let name = decoded(vm).into_owned();
        self.groups.push(Rows { name, loads, times: Vec::new(), values: Vec::new(), strays: BTreeMap::new() });
        Ok(self.groups.len() - 1)
    }
}
