//! From forecasts and models to the status that describes them.

use std::collections::BTreeMap;

use super::status::*;
use super::{Plan, spec};
use crate::forecast::{self, Method, Model, Outlook, Prediction, Step};
use crate::history::{History, Load, Tick};

/// A VM is saturated from this share of a load's range up.
const SATURATED: f64 = 0.95;

/// Five significant digits: finer than any forecast, and short in JSON.
pub fn rounded(value: f64) -> f64 {
    format!("{value:.4e}").parse().unwrap_or(value)
}

impl From<forecast::Source> for Source {
    fn from(source: forecast::Source) -> Self {
        match source {
            forecast::Source::Baseline => Self::Baseline,
            forecast::Source::Pretrained => Self::Pretrained,
            forecast::Source::Trained => Self::Trained,
        }
    }
}

impl From<forecast::Variant> for Variant {
    fn from(variant: forecast::Variant) -> Self {
        match variant {
            forecast::Variant::Plain => Self::Plain,
            forecast::Variant::Enhanced => Self::Enhanced,
        }
    }
}

impl LoadForecast {
    pub fn new(prediction: &Prediction, load: &Load, plan: &Plan) -> Self {
        let shown = |value: f32| load.clamp(rounded(value.into()));
        let list = |value: &dyn Fn(&Step) -> f32| prediction.steps.iter().map(|step| shown(value(step))).collect();
        Self {
            peak: shown(prediction.peak(plan.quantile, plan.peak_steps())),
            mean: list(&|step| step.mean),
            p10: list(&|step| step.quantile(0.1)),
            p50: list(&|step| step.quantile(0.5)),
            p90: list(&|step| step.quantile(0.9)),
            source: Some(prediction.source.into()),
        }
    }
}

/// The status for an outlook from the end of a history, with every VM, and without conditions and
/// findings. `model` is the forecaster, if that was one.
pub fn publish(history: &History, outlook: &Outlook, model: Option<&Model>, plan: &Plan) -> Status {
    let ticks = history.ticks().unwrap_or_default();
    let by_load = |predictions: &[Option<Prediction>], loads: &[Load]| -> BTreeMap<String, LoadForecast> {
        let known = predictions.iter().zip(loads).filter_map(|(prediction, load)| Some((prediction.as_ref()?, load)));
        known.map(|(prediction, load)| (load.name.clone(), LoadForecast::new(prediction, load, plan))).collect()
    };
    let vm = |(name, predictions): (&String, &Vec<_>)| {
        let mut loads = by_load(predictions, &history.loads);
        let source = loads.values().filter_map(|load| load.source).max().unwrap_or(Source::Baseline);
        loads.values_mut().for_each(|load| load.source = load.source.filter(|&own| own != source));
        let variant = model.and_then(|model| model.variant_of(name)).filter(|_| source == Source::Trained);
        VmForecast { name: name.clone(), source, variant: variant.map(Into::into), loads }
    };
    let origin = history.grid.time(outlook.origin);
    let forecast = Forecast {
        origin,
        step: history.grid.step.to_string(),
        valid_until: origin + plan.validity().duration(),
        total: by_load(&outlook.total, &history.loads.iter().map(Load::summed).collect::<Vec<_>>()),
        vms: outlook.vms.iter().map(vm).collect(),
        omitted_vms: Some(0),
    };
    let model_name = match (forecast.vms.iter().map(|vm| vm.source).max().unwrap_or(Source::Baseline), model) {
        (Source::Trained, Some(model)) => format!("{:?}", model.summary.validation.variant()),
        (source, _) => format!("{source:?}"),
    };
    let peak =
        history.loads.iter().find_map(|load| Some(format!("{}={}", load.name, forecast.total.get(&load.name)?.peak)));
    Status {
        saturated: saturated(history, outlook.origin),
        overview: Some(Overview { vms: forecast.vms.len() as i64, model: model_name, peak: peak.unwrap_or_default() }),
        forecast: Some(forecast),
        model: model.map(model_status),
        history: Some(HistoryStatus {
            from: history.grid.time(ticks.start),
            span: history.grid.step.times(ticks.end - ticks.start).to_string(),
        }),
        ..Status::default()
    }
}

fn saturated(history: &History, origin: Tick) -> BTreeMap<String, f64> {
    let share = |(place, load): (usize, &Load)| {
        let ceiling = load.min + SATURATED * (load.max? - load.min);
        let values: Vec<f32> = history.vms.values().filter_map(|vm| vm[place].current(origin)).collect();
        let full = values.iter().filter(|&&value| f64::from(value) >= ceiling).count();
        (!values.is_empty()).then(|| (load.name.clone(), rounded(full as f64 / values.len() as f64)))
    };
    history.loads.iter().enumerate().filter_map(share).collect()
}

impl From<forecast::Accuracy> for Accuracy {
    fn from(own: forecast::Accuracy) -> Self {
        let [error, last_value_error, p90_coverage] = [own.error, own.last_value_error, own.p90_coverage].map(rounded);
        Self { error, last_value_error, p90_coverage, vm_error_ratio: own.vm_error_ratio.map(rounded) }
    }
}

pub fn model_status(model: &Model) -> ModelStatus {
    let forecast::Summary { settings, grid, trained_through, vms, validation, outcome, device, .. } = &model.summary;
    let (method, measure) = match settings.method {
        Method::Fleet => (spec::Method::Fleet, "pinball loss as a ratio to the last value's"),
        Method::PerVm => (spec::Method::PerVm, "RMSE in standard deviations"),
    };
    let lone = match settings.experiment.only {
        Some(_) => "--only was given",
        None if settings.delta > 0.0 => "SFE needs two loads",
        None => "delta is 0",
    };
    ModelStatus {
        method,
        variant: settings.experiment.only.unwrap_or(validation.variant()).into(),
        outcome: match outcome {
            forecast::Outcome::Replaced => Outcome::Replaced,
            forecast::Outcome::KeptPrevious => Outcome::KeptPrevious,
            forecast::Outcome::KeptPretrained => Outcome::KeptPretrained,
        },
        trained_at: None,
        device: device.clone(),
        trained_through: grid.time(*trained_through),
        vms: *vms as i64,
        validation: Validation {
            measure: measure.into(),
            plain: rounded(validation.plain),
            enhanced: validation.enhanced.map(rounded),
            pretrained: validation.pretrained.map(rounded),
            previous: validation.previous.map(rounded),
            last_value: rounded(validation.last_value),
            seasonal: rounded(validation.seasonal),
        },
        note: validation.enhanced.is_none().then(|| format!("only one network was trained, because {lone}")),
    }
}
