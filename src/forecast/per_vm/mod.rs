//! The method of Yu et al., "Multi-type load joint forecasting method of virtual machine based on
//! convolution neural network": each VM gets a network of its own over all its loads.

mod network;
mod train;
mod windows;

use std::collections::BTreeMap;

use half::f16;
use serde::{Deserialize, Serialize};

use self::network::VmNetwork;
pub use self::network::architecture;
pub(super) use self::train::{BATCH_SIZE, STEPS, can_train, steps_needed, train};
pub(super) use self::windows::Scale;
#[cfg(test)]
pub(super) use self::windows::Windows;
use super::container::{FileError, Weights, malformed, take};
use super::prediction::{Case, LEVELS, Prediction};
use super::{Baseline, Outcome, Result, Settings, Shard, Validation, Variant};
use crate::history::TOTAL;

/// The networks by VM, the total's among them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct PerVm(BTreeMap<String, VmNetwork>);

impl PerVm {
    /// A VM or a load without a network gets the last value.
    pub fn predict(&self, cases: &[Case], settings: &Settings, horizon: usize) -> Result<Vec<Prediction>> {
        let mut predictions = Vec::with_capacity(cases.len());
        for cases in cases.chunk_by(|a, b| a.subject.name == b.subject.name) {
            let trained = match self.0.get(cases[0].subject.name) {
                Some(network) if horizon == settings.horizon => network.predict(cases, settings)?,
                _ => vec![None; cases.len()],
            };
            let or_baseline = |(trained, case): (Option<_>, _)| {
                trained.unwrap_or_else(|| Baseline::LastValue.predict_one(case, horizon))
            };
            predictions.extend(trained.into_iter().zip(cases).map(or_baseline));
        }
        Ok(predictions)
    }

    /// The validation figures, as means over the VMs.
    pub fn summary(&self) -> (Validation, Outcome) {
        let vms: Vec<&Validation> =
            self.0.iter().filter(|(name, _)| *name != TOTAL).map(|(_, vm)| &vm.validation).collect();
        let mean =
            |figure: fn(&Validation) -> f64| vms.iter().map(|vm| figure(vm)).sum::<f64>() / vms.len().max(1) as f64;
        let validation = Validation {
            plain: mean(|vm| vm.plain),
            enhanced: vms.iter().any(|vm| vm.enhanced.is_some()).then(|| mean(|vm| vm.enhanced.unwrap_or(vm.plain))),
            last_value: mean(|vm| vm.last_value),
            seasonal: mean(|vm| vm.seasonal),
            pretrained: None,
            previous: vms
                .iter()
                .any(|vm| vm.previous.is_some())
                .then(|| mean(|vm| vm.previous.unwrap_or(vm.last_value))),
        };
        (validation, if self.0.values().any(|vm| vm.replaced) { Outcome::Replaced } else { Outcome::KeptPrevious })
    }

    /// Takes over the networks of `other`, or only those of a shard.
    pub fn add(&mut self, other: &Self, shard: Shard) {
        let own = other.0.iter().filter(|(name, _)| shard.holds(name));
        self.0.extend(own.map(|(name, network)| (name.clone(), network.clone())));
    }

    pub fn variant_of(&self, vm: &str) -> Option<Variant> {
        self.0.get(vm).map(|network| network.variant)
    }

    pub fn store(&self, weights: &mut Vec<f16>, values: &mut Vec<f32>) {
        for network in self.0.values() {
            weights.extend(&network.weights.0);
            values.extend(network.error_quantiles.as_flattened());
        }
    }

    pub fn restore(
        &mut self,
        settings: &Settings,
        loads: usize,
        mut weights: &[f16],
        mut values: &[f32],
    ) -> std::result::Result<(), FileError> {
        for network in self.0.values_mut() {
            let own = network.scales.len();
            if own == 0 || network.scales.iter().any(|scale| scale.load >= loads) {
                return Err(malformed("a network for an unknown load"));
            }
            let quantiles = take(&mut values, settings.horizon.saturating_mul(own * LEVELS.len()))?;
            network.error_quantiles = quantiles.as_chunks().0.to_vec();
            let count = architecture(own, settings.window, settings.horizon).weight_count();
            network.weights = Weights(take(&mut weights, count)?);
        }
        Ok(())
    }
}

/// The bytes that one VM's network takes in a model file.
pub(super) fn stored_size(settings: &Settings, loads: usize) -> usize {
    2 * architecture(loads, settings.window, settings.horizon).weight_count()
        + 4 * loads * settings.horizon * LEVELS.len()
}
