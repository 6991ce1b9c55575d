//! A whole fleet's forecast from the end of its history.

use std::collections::BTreeMap;

use super::Result;
use super::prediction::{Case, Forecaster, Prediction, Total};
use crate::history::{History, TOTAL, Tick};

/// A prediction for each of the history's loads; `None` for a load with no recent sample.
type ByLoad = Vec<Option<Prediction>>;

#[derive(Clone, Debug, PartialEq)]
pub struct Outlook {
    pub origin: Tick,
    pub total: ByLoad,
    /// Only the VMs that are alive.
    pub vms: BTreeMap<String, ByLoad>,
    /// The past that `total` was forecast from.
    pub(super) sum: Total,
}

impl Outlook {
    /// `None` for a history without samples.
    pub fn new(history: &History, forecaster: &dyn Forecaster, horizon: usize) -> Result<Option<Self>> {
        let Some(origin) = history.origin() else { return Ok(None) };
        let total = Total::of(history);
        let cases: Vec<Case> = total.and_live_vms(history).into_iter().flat_map(|vm| Case::all(vm, origin)).collect();
        let unknown = || vec![None; history.loads.len()];
        let mut outlook = Self { origin, total: unknown(), vms: BTreeMap::new(), sum: total.clone() };
        for (case, prediction) in cases.iter().zip(forecaster.predict_all(&cases, horizon)?) {
            let loads = match case.subject.name {
                TOTAL => &mut outlook.total,
                name => outlook.vms.entry(name.to_owned()).or_insert_with(unknown),
            };
            loads[case.load] = Some(prediction);
        }
        // The total of one VM is that VM, within its bounds.
        if let (1, Some(vm)) = (history.vms.len(), outlook.vms.values().next()) {
            outlook.total = vm.clone();
        }
        Ok(Some(outlook))
    }

    /// A load's total at the origin.
    pub fn measured(&self, load: usize) -> Option<f32> {
        self.sum.series[load].get(self.origin)
    }
}
