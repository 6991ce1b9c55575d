//! A spec that has been checked, with every default settled.

use kube::core::cel::Validator;
use serde_json::{Value, json};

use super::Spec;
use super::spec::{self, LoadSpec};
use crate::forecast::{Experiment, Method, Settings};
use crate::history::{Load, Span};
use crate::source::prometheus::{Exporter, Feed, LoadQuery, Preset, Selection};

const DEFAULT_HORIZON: Span = Span::from_hours(1);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidSpec(pub String);

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub settings: Settings,
    pub selection: Selection,
    pub step: Span,
    pub history: Span,
    /// How long after its end a step is read.
    pub delay: Span,
    pub lead_time: Span,
    pub quantile: f32,
    pub training_interval: Span,
    pub training_timeout: Span,
}

impl Spec {
    /// Evaluates the CRD's rules, for specs that no API server has checked against today's CRD.
    pub fn validate(&self) -> Result<(), InvalidSpec> {
        if !self.delta.is_finite() || !self.quantile.is_finite() {
            return Err(InvalidSpec("delta and quantile must be numbers".into()));
        }
        let crd = super::crd();
        let schema = crd.pointer(super::crd::SCHEMA).map_or(&Value::Null, |schema| &schema["properties"]["spec"]);
        Validator::new().validate(schema, &json!(self), None).map_err(|errors| {
            InvalidSpec(errors.into_vec().into_iter().map(|error| error.message).collect::<Vec<_>>().join("; "))
        })
    }
}

impl LoadSpec {
    /// A load with its own query may be in any unit, whatever its name.
    pub fn bounds(&self) -> Load {
        let usual = Load::named(&self.name);
        Load {
            min: self.min.unwrap_or(usual.min),
            max: self.max.or(usual.max.filter(|_| self.query.is_none())),
            ..usual
        }
    }
}

fn span(text: &str) -> Result<Span, InvalidSpec> {
    text.parse().map_err(|error| InvalidSpec(format!("{error}")))
}

/// Five minutes, unless that would make the horizon less than one step or too many.
fn step_for(horizon: Span) -> Span {
    let mut usual = [5, 10, 15, 30, 60].map(Span::from_minutes).into_iter();
    usual.find(|&step| horizon.steps_of(step) <= Plan::MOST_STEPS).unwrap_or(Span::from_hours(1)).min(horizon)
}

impl Plan {
    /// The longest horizon.
    pub const MOST_STEPS: usize = 288;

    pub fn new(spec: &Spec) -> Result<Self, InvalidSpec> {
        spec.validate()?;
        let horizon = spec.horizon.as_deref().map_or(Ok(DEFAULT_HORIZON), span)?;
        let step = spec.step.as_deref().map_or(Ok(step_for(horizon)), span)?;
        let scrape_interval = span(&spec.prometheus.scrape_interval)?;
        let settings = Settings {
            method: match spec.method {
                spec::Method::Fleet => Method::Fleet,
                spec::Method::PerVm => Method::PerVm,
            },
            window: spec.window_size as usize,
            horizon: horizon.steps_of(step),
            delta: spec.delta,
            seed: spec.training.seed,
            steps: None,
            batch_size: None,
            experiment: Experiment::default(),
        };
        Ok(Self {
            settings,
            selection: selection(spec, step, scrape_interval)?,
            step,
            history: span(&spec.history)?,
            delay: Span::from_seconds(scrape_interval.seconds() + 30),
            lead_time: span(&spec.lead_time)?,
            quantile: spec.quantile as f32,
            training_interval: span(&spec.training.interval)?,
            training_timeout: span(&spec.training.timeout)?,
        })
    }

    /// It has read nothing yet.
    pub fn feed(&self) -> Feed {
        Feed::new(self.selection.clone(), self.step, self.history, self.delay)
    }

    /// The steps from the origin until the lead time after the next refresh.
    pub fn peak_steps(&self) -> usize {
        Span::from_seconds(self.step.seconds() + self.delay.seconds() + self.lead_time.seconds()).steps_of(self.step)
    }

    /// How long after its origin a forecast may be served.
    pub fn validity(&self) -> Span {
        Span::from_seconds(self.delay.seconds() + self.step.times(3).max(Span::from_minutes(5)).seconds())
    }
}

fn selection(spec: &Spec, step: Span, scrape_interval: Span) -> Result<Selection, InvalidSpec> {
    let spec::Targets { exporter, match_labels, names, vm_label, name_labels, disk_devices, network_devices } =
        &spec.targets;
    let exporter = match exporter {
        spec::Exporter::NodeExporter => Exporter::Node,
        spec::Exporter::WindowsExporter => Exporter::Windows,
        spec::Exporter::KubeVirt => Exporter::KubeVirt,
        spec::Exporter::Libvirt => Exporter::Libvirt,
        spec::Exporter::VMware => Exporter::VMware,
        spec::Exporter::Proxmox => Exporter::Proxmox,
        spec::Exporter::CAdvisor => Exporter::CAdvisor,
    };
    let naming = |own: &[&str]| -> Vec<String> {
        let more = name_labels.iter().map(String::as_str).filter(|label| !own.contains(label));
        more.chain(own.iter().copied()).map(String::from).collect()
    };
    let chosen = Selection {
        match_labels: match_labels.clone(),
        names: names.iter().cloned().collect(),
        ..Selection::default()
    };
    let preset = Preset {
        exporter,
        selection: &chosen,
        vm_labels: &naming(exporter.vm_labels()),
        replica_labels: &spec.prometheus.replica_labels,
        disks: disk_devices.as_deref(),
        interfaces: network_devices.as_deref(),
        step,
        scrape_interval,
    };
    let mut queries: Vec<LoadQuery> = Vec::new();
    for load in &spec.loads {
        if queries.iter().any(|query| query.load.name == load.name) {
            return Err(InvalidSpec(format!("the load {} is listed twice", load.name)));
        }
        let vm_labels = vm_label.as_deref().map_or_else(|| preset.vm_labels.to_vec(), |label| naming(&[label]));
        let own = load.query.clone().map(|promql| LoadQuery { load: load.bounds(), promql, vm_labels, preset: false });
        let query = own.or_else(|| preset.query(load.bounds()));
        queries.push(query.ok_or_else(|| InvalidSpec(format!("the load {} needs a query", load.name)))?);
    }
    Ok(Selection { twins: queries.iter().any(|query| query.preset).then(|| preset.twins()), queries, ..chosen })
}
