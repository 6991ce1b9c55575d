//! A trained model of either method: how it is made, used and stored.

use serde::{Deserialize, Serialize};

use super::container::{Container, FileError, malformed};
use super::fleet::{self, Fleet};
use super::per_vm::{self, PerVm};
use super::prediction::{Case, Forecaster, Prediction, Subject, Total};
use super::{Baseline, Error, Method, Result, Settings, Shard, Workplace};
use crate::history::{Grid, History, Load, Tick};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Variant {
    Plain,
    Enhanced,
}

/// Whether training improved on what was being served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Replaced,
    KeptPrevious,
    KeptPretrained,
}

/// Errors on the validation span, in the method's own measure.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Validation {
    pub plain: f64,
    /// `None` when there was only one network.
    pub enhanced: Option<f64>,
    pub last_value: f64,
    pub seasonal: f64,
    pub pretrained: Option<f64>,
    pub previous: Option<f64>,
}

impl Validation {
    /// The error of the network that was kept.
    pub fn best(&self) -> f64 {
        [self.enhanced, self.pretrained, self.previous].into_iter().flatten().fold(self.plain, f64::min)
    }

    pub fn variant(&self) -> Variant {
        if self.enhanced.is_some_and(|enhanced| enhanced < self.plain) { Variant::Enhanced } else { Variant::Plain }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub settings: Settings,
    pub grid: Grid,
    pub loads: Vec<Load>,
    /// The newest sample that training saw.
    pub trained_through: Tick,
    pub vms: usize,
    pub validation: Validation,
    pub outcome: Outcome,
    /// What it was trained on.
    pub device: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Networks {
    Fleet(Fleet),
    PerVm(PerVm),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub summary: Summary,
    networks: Networks,
}

impl Model {
    /// Trains on all of `history`. What `serving` forecasts better on the validation span is kept.
    pub fn train(
        history: &History,
        settings: &Settings,
        serving: Option<&Self>,
        workplace: &Workplace,
    ) -> Result<Self> {
        Self::check_history(history, settings)?;
        let total = Total::of(history);
        let subjects = total.and_live_vms(history);
        let serving = serving.filter(|model| model.misfit(history, settings).is_none()).map(|model| &model.networks);
        let (networks, validation, outcome) = match settings.method {
            Method::Fleet => {
                let serving = if let Some(Networks::Fleet(fleet)) = serving { Some(fleet) } else { None };
                let (fleet, validation, outcome) = fleet::train(&subjects, settings, serving, workplace)?;
                (Networks::Fleet(fleet), validation, outcome)
            }
            Method::PerVm => {
                let serving = if let Some(Networks::PerVm(networks)) = serving { Some(networks) } else { None };
                let networks = per_vm::train(&subjects, settings, serving, workplace)?;
                let (validation, outcome) = networks.summary();
                (Networks::PerVm(networks), validation, outcome)
            }
        };
        let summary = Summary {
            settings: settings.clone(),
            grid: history.grid,
            loads: history.loads.clone(),
            trained_through: history.origin().unwrap_or_default(),
            vms: subjects.len() - 1,
            validation,
            outcome,
            device: workplace.device.name(),
        };
        Ok(Self { summary, networks })
    }

    /// One model from those of a `PerVm` fleet's shards. The VMs of a shard that is `missing` keep
    /// the networks of `serving`.
    pub fn join(shards: Vec<Self>, missing: &[Shard], serving: Option<&Self>) -> Option<Self> {
        let mut shards = shards.into_iter();
        let Self { summary, networks: Networks::PerVm(mut joined) } = shards.next()? else { return None };
        let mut add = |model: &Self, shard| {
            if let Networks::PerVm(networks) = &model.networks {
                joined.add(networks, shard);
            }
        };
        shards.for_each(|model| add(&model, Shard::WHOLE));
        serving.into_iter().for_each(|model| missing.iter().for_each(|&shard| add(model, shard)));
        let (validation, outcome) = joined.summary();
        Some(Self { summary: Summary { validation, outcome, ..summary }, networks: Networks::PerVm(joined) })
    }

    /// What a shard needs of it.
    pub fn only(&self, shard: Shard) -> std::borrow::Cow<'_, Self> {
        let (Networks::PerVm(all), 2..) = (&self.networks, shard.count) else {
            return std::borrow::Cow::Borrowed(self);
        };
        let mut own = PerVm::default();
        own.add(all, shard);
        std::borrow::Cow::Owned(Self { summary: self.summary.clone(), networks: Networks::PerVm(own) })
    }

    /// Fails unless there is enough history to train on.
    pub fn check_history(history: &History, settings: &Settings) -> Result<()> {
        let vms: Vec<_> = history.live_vms().map(|vm| Subject::vm(history, vm)).collect();
        let (enough, needed) = match settings.method {
            Method::Fleet => {
                // In a pool of short-lived VMs, only the total has a long past.
                let by_total = || fleet::can_train(&Total::of(history).and_live_vms(history), settings);
                (fleet::can_train(&vms, settings) || by_total(), fleet::steps_needed(settings))
            }
            Method::PerVm => (vms.iter().any(|&vm| per_vm::can_train(vm, settings)), per_vm::steps_needed(settings)),
        };
        let held = history.ticks().map_or(0, |ticks| ticks.end - ticks.start);
        let step = history.grid.step;
        enough
            .then_some(())
            .ok_or(Error::TooLittleHistory { needed: step.times(needed as i64), held: step.times(held) })
    }

    /// What serves while there is no model.
    pub fn stand_in(settings: &Settings) -> Box<dyn Forecaster> {
        match settings.method {
            Method::Fleet => Box::new(Fleet::pretrained(settings.window)),
            Method::PerVm => Box::new(Baseline::LastValue),
        }
    }

    /// Why this model can't forecast `history` under `settings`, if it can't.
    pub fn misfit(&self, history: &History, settings: &Settings) -> Option<String> {
        let Summary { settings: own, grid, loads, .. } = &self.summary;
        let names = |loads: &[Load]| loads.iter().map(|load| load.name.as_str()).collect::<Vec<_>>().join(",");
        let differences = [
            ("method", format!("{:?}", own.method), format!("{:?}", settings.method)),
            ("loads", names(loads), names(&history.loads)),
            ("step", grid.step.to_string(), history.grid.step.to_string()),
            ("horizon", format!("{} steps", own.horizon), format!("{} steps", settings.horizon)),
            ("window size", own.window.to_string(), settings.window.to_string()),
        ];
        let (what, trained, asked) = differences.into_iter().find(|(_, trained, asked)| trained != asked)?;
        Some(format!("it was trained with {what} {trained}, not {asked}"))
    }

    /// Which of its two networks a VM got, where each VM has its own.
    pub fn variant_of(&self, vm: &str) -> Option<Variant> {
        match &self.networks {
            Networks::Fleet(_) => None,
            Networks::PerVm(networks) => networks.variant_of(vm),
        }
    }

    /// About how many bytes a model for `vms` VMs takes.
    pub fn expected_size(settings: &Settings, loads: usize, vms: usize) -> usize {
        match settings.method {
            Method::Fleet => 2 * fleet::architecture().weight_count(),
            Method::PerVm => (vms + 1) * per_vm::stored_size(settings, loads),
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut container = Container { description: self, weights: Vec::new(), values: Vec::new() };
        match &self.networks {
            Networks::Fleet(fleet) => fleet.store(&mut container.weights),
            Networks::PerVm(networks) => networks.store(&mut container.weights, &mut container.values),
        }
        container.to_bytes()
    }

    pub fn from_bytes(bytes: &[u8]) -> std::result::Result<Self, FileError> {
        let Container::<Self> { description: mut model, weights, values } = Container::from_bytes(bytes)?;
        let Summary { settings, grid, loads, .. } = &model.summary;
        let sizes = (2..=64).contains(&settings.window) && settings.horizon > 0 && grid.step.seconds() > 0;
        if !sizes || weights.iter().any(|weight| !weight.is_finite()) || values.iter().any(|value| !value.is_finite()) {
            return Err(malformed("numbers out of range"));
        }
        match &mut model.networks {
            Networks::Fleet(fleet) => fleet.restore(weights)?,
            Networks::PerVm(networks) => networks.restore(settings, loads.len(), &weights, &values)?,
        }
        Ok(model)
    }
}

impl Forecaster for Model {
    fn predict(&self, cases: &[Case], horizon: usize) -> Result<Vec<Prediction>> {
        match &self.networks {
            Networks::Fleet(fleet) => fleet.predict(cases, horizon),
            Networks::PerVm(networks) => networks.predict(cases, &self.summary.settings, horizon),
        }
    }
}
