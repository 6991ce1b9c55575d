//! Everything that one training run needs, as the operator hands it to a Job.

use serde::{Deserialize, Serialize};

use super::Settings;
use super::container::{Container, FileError, take};
use crate::history::{Grid, History, Load, Series, Tick};

pub struct Task {
    pub settings: Settings,
    pub history: History,
}

#[derive(Serialize, Deserialize)]
struct Description {
    settings: Settings,
    grid: Grid,
    loads: Vec<Load>,
    /// Each VM's name, with the first tick and the length of each series.
    vms: Vec<(String, Vec<(Tick, usize)>)>,
}

impl Task {
    pub fn encode(settings: &Settings, history: &History) -> Vec<u8> {
        let extent = |series: &Series| (series.ticks().start, series.values().len());
        let vms = history.vms.iter().map(|(name, vm)| (name.clone(), vm.iter().map(extent).collect())).collect();
        let description =
            Description { settings: settings.clone(), grid: history.grid, loads: history.loads.clone(), vms };
        let values = history.vms.values().flatten().map(Series::values).collect::<Vec<_>>().concat();
        Container { description, weights: Vec::new(), values }.to_bytes()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, FileError> {
        let Container::<Description> { description, values, .. } = Container::from_bytes(bytes)?;
        let mut values = values.as_slice();
        let mut history = History::new(description.grid, description.loads);
        for (name, extents) in description.vms {
            for (series, (first, length)) in history.vm_mut(&name).iter_mut().zip(extents) {
                *series = Series::new(first, take(&mut values, length)?);
            }
        }
        Ok(Self { settings: description.settings, history })
    }
}
