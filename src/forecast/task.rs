//! Everything that one training run needs, as the operator hands it to a Job.
//!
//! It travels in pages of VMs, so that neither side holds a large history twice.

use std::ops::{Bound, Range};

use serde::{Deserialize, Serialize};

use super::Settings;
use super::container::{Container, FileError, take};
use crate::history::{Grid, History, Load, Series, Tick};

/// A page ends with the VM that takes it past this many values.
const PAGE_VALUES: usize = 1 << 21;

pub struct Task {
    pub settings: Settings,
    pub history: History,
}

#[derive(Serialize, Deserialize)]
struct Page {
    settings: Settings,
    grid: Grid,
    loads: Vec<Load>,
    /// Of the whole history.
    ticks: Range<Tick>,
    /// Each VM's name, with the first tick and the length of each series.
    vms: Vec<(String, Vec<(Tick, usize)>)>,
}

impl Task {
    /// The page of the VMs whose names follow `after`. The task ends with the tick `through`.
    pub fn page(settings: &Settings, history: &History, through: Tick, after: &str) -> Vec<u8> {
        let (mut vms, mut values) = (Vec::new(), Vec::new());
        for (name, vm) in history.vms.range::<str, _>((Bound::Excluded(after), Bound::Unbounded)) {
            vms.push((name.clone(), vm.iter().map(|series| (series.ticks().start, series.values().len())).collect()));
            vm.iter().for_each(|series| values.extend(series.values()));
            if values.len() > PAGE_VALUES {
                break;
            }
        }
        let (settings, loads, ticks) =
            (settings.clone(), history.loads.clone(), history.ticks().unwrap_or_default().start..through + 1);
        Container { description: Page { settings, grid: history.grid, loads, ticks, vms }, weights: Vec::new(), values }
            .to_bytes()
    }

    /// Asks for pages until one is empty.
    pub fn collect<E: From<FileError>>(mut page_after: impl FnMut(&str) -> Result<Vec<u8>, E>) -> Result<Self, E> {
        let mut page = Container::<Page>::from_bytes(&page_after("")?)?;
        let Page { settings, grid, loads, ticks, .. } = &page.description;
        let (settings, mut history, ticks) = (settings.clone(), History::new(*grid, loads.clone()), ticks.clone());
        while let Some((last, _)) = page.description.vms.last() {
            let mut values = page.values.as_slice();
            for (name, extents) in &page.description.vms {
                for (series, &(first, length)) in history.vm_mut(name).iter_mut().zip(extents) {
                    *series = Series::new(first, take(&mut values, length)?);
                }
            }
            page = Container::from_bytes(&page_after(last)?)?;
        }
        // A step may have arrived between two pages.
        history.keep(ticks);
        Ok(Self { settings, history })
    }
}
