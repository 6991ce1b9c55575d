//! `/metrics`. It is built anew for each scrape, so a series leaves with its forecast.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use jiff::Timestamp;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::api::rounded;
use crate::api::status::Forecast;
use crate::operator::Context;
use crate::operator::board::Figures;

const HELP: [(&str, &str); 21] = [
    ("ready", "Whether the forecaster has a valid forecast"),
    ("total_peak", "The forecast peak of a load, summed over the VMs; absent without a valid forecast"),
    ("vm_peak", "The forecast peak of one VM's load"),
    ("vm_series_omitted", "Gauges for single VMs that the cap leaves out"),
    ("total_measured", "A load's total at the newest step"),
    ("total_expected", "What had been forecast for the total at the newest step"),
    ("saturated_share", "The share of the VMs at a load's ceiling"),
    ("valid_until_timestamp_seconds", "When the forecast expires unless it is replaced"),
    ("vms", "VMs with a forecast"),
    ("skipped", "VMs, or single loads of theirs, without a forecast"),
    ("error", "The live RMSE of the total"),
    ("last_value_error", "The live RMSE of repeating the total's last value"),
    ("p90_coverage", "The share of the total's values that stayed at or below p90"),
    ("vm_error_ratio", "The live pinball loss of some VMs, as a ratio to the last value's"),
    ("condition", "Whether a condition of the forecaster is True"),
    ("model_trained_timestamp_seconds", "When the model was stored"),
    ("training_failures", "Training Jobs in a row that have failed"),
    ("training_duration_seconds", "How long the last training Job that ended took"),
    ("leader", "Whether this replica is the one that writes"),
    ("memory_claimed_bytes", "What the forecasters have set aside"),
    ("memory_budget_bytes", "What they may set aside"),
];

type Labels = Vec<(&'static str, String)>;

#[derive(Default)]
struct Gauges {
    families: BTreeMap<&'static str, Family<Labels, Gauge<f64, AtomicU64>>>,
    /// Those of the forecaster at hand.
    labels: Labels,
}

impl Gauges {
    fn set(&mut self, name: &'static str, labels: &[(&'static str, &str)], value: impl Into<Option<f64>>) {
        let own = labels.iter().map(|&(label, value)| (label, value.to_owned()));
        if let Some(value) = value.into() {
            self.families
                .entry(name)
                .or_default()
                .get_or_create(&self.labels.iter().cloned().chain(own).collect())
                .set(value);
        }
    }

    fn forecast(&mut self, forecast: &Forecast, figures: &Figures) {
        self.set("valid_until_timestamp_seconds", &[], forecast.valid_until.as_second() as f64);
        self.set("vms", &[], forecast.vms.len() as f64 + forecast.omitted_vms.unwrap_or(0) as f64);
        for (load, values) in &forecast.total {
            let (labels, measured) = ([("load", load.as_str())], figures.measured.get(load));
            self.set("total_peak", &labels, values.peak);
            self.set("saturated_share", &labels, figures.status.saturated.get(load).copied());
            self.set("total_measured", &labels, measured.and_then(|measured| Some(rounded(measured.total?.into()))));
            for (statistic, value) in
                ["p10", "mean", "p90"].into_iter().zip(measured.and_then(|it| it.expected).into_iter().flatten())
            {
                self.set("total_expected", &[labels[0], ("statistic", statistic)], value);
            }
        }
    }

    /// A forecaster gets all of its VMs or none, so that a sum over them is never too low.
    fn vms(&mut self, forecast: &Forecast, room: &mut usize) {
        let peaks =
            forecast.vms.iter().flat_map(|vm| vm.loads.iter().map(move |(load, values)| (&vm.name, load, values.peak)));
        let count = peaks.clone().count();
        let fits = count <= *room && forecast.omitted_vms == Some(0);
        self.set("vm_series_omitted", &[], if fits { 0.0 } else { count as f64 });
        if fits {
            *room -= count;
            peaks.for_each(|(vm, load, peak)| self.set("vm_peak", &[("load", load), ("vm", vm)], peak));
        }
    }

    fn state(&mut self, Figures { status, skipped, .. }: &Figures) {
        self.set("skipped", &[], *skipped as f64);
        for (load, accuracy) in &status.accuracy {
            let labels = [("load", load.as_str())];
            self.set("error", &labels, accuracy.error);
            self.set("last_value_error", &labels, accuracy.last_value_error);
            self.set("p90_coverage", &labels, accuracy.p90_coverage);
            self.set("vm_error_ratio", &labels, accuracy.vm_error_ratio);
        }
        for condition in &status.conditions {
            self.set(
                "condition",
                &[("type", &condition.type_), ("reason", &condition.reason)],
                f64::from(condition.status == "True"),
            );
        }
        let (trained, last) = (status.model.as_ref().and_then(|model| model.trained_at), status.training.as_ref());
        self.set("model_trained_timestamp_seconds", &[], trained.map(|time| time.as_second() as f64));
        self.set("training_failures", &[], last.map(|last| f64::from(last.failures)));
        let took = last.and_then(|last| Some(last.finished_at?.duration_since(last.started_at).as_secs_f64()));
        self.set("training_duration_seconds", &[], took);
    }
}

pub fn encode(context: &Context) -> Result<String, std::fmt::Error> {
    let (mut gauges, mut room) = (Gauges::default(), context.config.vm_series);
    gauges.set("leader", &[], f64::from(context.leading.load(Ordering::Relaxed)));
    gauges.set("memory_claimed_bytes", &[], context.budget.claimed.load(Ordering::Relaxed) as f64);
    gauges.set("memory_budget_bytes", &[], context.budget.limit as f64);
    for entry in context.board.all() {
        gauges.labels = vec![("namespace", entry.owner.namespace.clone()), ("forecaster", entry.owner.name.clone())];
        let (forecast, figures) = (entry.forecast(Timestamp::now()), entry.figures());
        gauges.set("ready", &[], f64::from(forecast.is_some()));
        gauges.state(&figures);
        if let Some(forecast) = forecast {
            gauges.forecast(&forecast, &figures);
            if context.config.vm_series > 0 {
                gauges.vms(&forecast, &mut room);
            }
        }
    }
    let (mut registry, mut text) = (Registry::with_prefix("vmforecast"), String::new());
    for (name, help) in HELP {
        gauges.families.remove(name).into_iter().for_each(|family| registry.register(name, help, family));
    }
    debug_assert!(gauges.families.is_empty(), "every gauge has its help");
    prometheus_client::encoding::text::encode(&mut text, &registry).map(|()| text)
}
