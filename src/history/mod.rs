//! Loads on a time grid, with gaps kept as gaps.

pub mod example;
mod grid;
mod series;
mod span;
mod total;

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use grid::{Grid, Tick};
pub use series::Series;
pub use span::Span;

/// How many of the newest steps a series may miss and still count as alive.
pub const MISSED_STEPS: Tick = 2;

/// The name under which a fleet's total is forecast like a VM. No VM can have it.
pub const TOTAL: &str = "";

/// A measured quantity, and the values that it can take.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Load {
    pub name: String,
    pub min: f64,
    pub max: Option<f64>,
}

impl Load {
    /// `cpu` and `memory` are ratios; any other load is only bounded below.
    pub fn named(name: &str) -> Self {
        let max = matches!(name, "cpu" | "memory").then_some(1.0);
        Self { name: name.to_owned(), min: 0.0, max }
    }

    pub fn clamp(&self, value: f64) -> f64 {
        value.min(self.max.unwrap_or(f64::INFINITY)).max(self.min)
    }

    /// This load added up over VMs. Their number changes, so a sum has no ceiling.
    pub fn summed(&self) -> Self {
        let min = if self.min < 0.0 { f64::from(f32::MIN) } else { 0.0 };
        Self { name: self.name.clone(), min, max: None }
    }
}

/// The past of a fleet. Every VM has one series for each of `loads`, in that order.
#[derive(Clone, Debug, PartialEq)]
pub struct History {
    pub grid: Grid,
    pub loads: Vec<Load>,
    pub vms: BTreeMap<String, Vec<Series>>,
}

impl History {
    pub fn new(grid: Grid, loads: Vec<Load>) -> Self {
        Self { grid, loads, vms: BTreeMap::new() }
    }

    /// The series of one VM, which is added if it is new.
    pub fn vm_mut(&mut self, name: &str) -> &mut [Series] {
        self.vms.entry(name.to_owned()).or_insert_with(|| vec![Series::default(); self.loads.len()])
    }

    fn series(&self) -> impl Iterator<Item = &Series> {
        self.vms.values().flatten()
    }

    /// From the oldest sample to the newest; `None` when there is no sample.
    pub fn ticks(&self) -> Option<Range<Tick>> {
        let spans = self.series().map(Series::ticks).filter(|ticks| !ticks.is_empty());
        spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
    }

    /// The tick of the newest sample, from which forecasts start.
    pub fn origin(&self) -> Option<Tick> {
        self.ticks().map(|ticks| ticks.end - 1)
    }

    /// How many values are held, gaps included.
    pub fn size(&self) -> usize {
        self.series().map(|series| series.values().len()).sum()
    }

    /// At most how many it would hold with those of `other`, if no series spans more than `steps`.
    pub fn size_with(&self, other: &Self, steps: Tick) -> usize {
        let added = |(name, vm): (&String, &Vec<Series>)| -> Tick {
            let held = |load: usize| self.vms.get(name).map(|own| own[load].ticks()).filter(|ticks| !ticks.is_empty());
            let new = vm.iter().map(Series::ticks).enumerate().filter(|(_, ticks)| !ticks.is_empty());
            new.map(|(load, new)| match held(load) {
                Some(old) => (old.end.max(new.end) - old.start.min(new.start)).min(steps) - (old.end - old.start),
                None => new.end - new.start,
            })
            .sum()
        };
        self.size().saturating_add_signed(other.vms.iter().map(added).sum::<Tick>() as isize)
    }

    /// The VMs with a load that is still alive at the origin.
    pub fn live_vms(&self) -> impl Iterator<Item = (&String, &Vec<Series>)> {
        let origin = self.origin().unwrap_or_default();
        self.vms.iter().filter(move |(_, vm)| vm.iter().any(|series| series.current(origin).is_some()))
    }

    /// Drops the samples outside `ticks`, and the VMs that have none left.
    pub fn keep(&mut self, ticks: Range<Tick>) {
        self.vms.retain(|_, vm| {
            vm.iter_mut().for_each(|series| series.keep(ticks.clone()));
            !vm.iter().all(Series::is_empty)
        });
    }

    pub fn keep_loads(&mut self, wanted: impl Fn(&Load) -> bool) {
        for vm in self.vms.values_mut() {
            let mut loads = self.loads.iter();
            vm.retain(|_| loads.next().is_some_and(&wanted));
        }
        self.loads.retain(wanted);
    }

    /// Keeps the `span` that ends at the origin.
    pub fn keep_last(&mut self, span: Span) {
        if let Some(ticks) = self.ticks() {
            self.keep(ticks.end - self.grid.steps_in(span) as Tick..ticks.end);
        }
    }

    /// Takes over the samples of `newer`, which has the same grid and loads.
    pub fn merge(&mut self, newer: Self) {
        for (name, vm) in newer.vms {
            for (series, newer) in self.vm_mut(&name).iter_mut().zip(vm) {
                series.merge(newer);
            }
        }
    }

    /// A history whose one VM, [`TOTAL`], is the sum over these.
    pub fn summed(&self) -> Self {
        let loads = self.loads.iter().map(Load::summed).collect();
        Self { grid: self.grid, loads, vms: [(TOTAL.into(), self.totals())].into() }
    }

    /// The sum over the VMs, for each load.
    pub fn totals(&self) -> Vec<Series> {
        let total = |load: usize| {
            let members: Vec<&Series> = self.vms.values().map(|vm| &vm[load]).collect();
            total::sum(&members, self.ticks().unwrap_or_default(), self.grid)
        };
        (0..self.loads.len()).map(total).collect()
    }
}
