//! A forecaster's spec, from a manifest and from the flags named after its fields.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde::Deserialize;

use crate::api::Spec;
use crate::api::spec::{Exporter, LoadSpec};
use crate::forecast::Summary;
use crate::history::{Load, Span};

#[derive(Args)]
#[command(next_help_heading = "Settings")]
pub struct SettingFlags {
    /// Take the settings from a VmLoadForecaster; flags override it
    #[arg(short = 'f', long, value_name = "FILE")]
    pub manifest: Option<PathBuf>,
    /// The exporter to read from Prometheus [default: NodeExporter]
    #[arg(long, value_parser = exporter, value_name = "NAME")]
    exporter: Option<Exporter>,
    /// A Prometheus label that the VMs' series must have; may be repeated
    #[arg(long, value_parser = super::pair, value_name = "LABEL=VALUE")]
    match_label: Vec<(String, String)>,
    /// The loads to forecast [default: every column of a file; cpu,memory from Prometheus]
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    loads: Option<Vec<String>>,
    /// The time between samples, from 15s to 1h [default: a file's own; 5m from Prometheus]
    #[arg(long, value_name = "DURATION")]
    step: Option<Span>,
    /// How far ahead to forecast, up to 288 steps [default: 1h]
    #[arg(long, value_name = "DURATION")]
    horizon: Option<Span>,
    /// How much of the past a forecast uses [default: 14d; in a backtest, all]
    #[arg(long, value_name = "DURATION")]
    pub history: Option<Span>,
    /// How far past the next forecast the peak looks [default: 15m]
    #[arg(long, value_name = "DURATION")]
    lead_time: Option<Span>,
    /// The quantile behind the peak, from 0.5 to 0.99 [default: 0.9]
    #[arg(long, allow_negative_numbers = true)]
    quantile: Option<f64>,
    /// Steps in a sample's window, from 2 to 64 [default: 8]
    #[arg(long, value_name = "STEPS")]
    window_size: Option<i32>,
    /// The share of the samples that SFE replaces [default: 0.1]
    #[arg(long, allow_negative_numbers = true)]
    delta: Option<f64>,
    /// The same seed and data give the same model [default: 0]
    #[arg(long, allow_negative_numbers = true)]
    seed: Option<i64>,
}

impl SettingFlags {
    /// The flags come first, then a model's settings, then the manifest.
    pub fn spec(&self, model: Option<&Summary>) -> Result<Spec> {
        let mut spec = self.manifest.as_deref().map_or_else(|| Ok(Spec::default()), read_manifest)?;
        if let Some(Summary { grid, settings, loads, .. }) = model {
            spec.step = Some(grid.step.to_string());
            spec.horizon = Some(grid.step.times(settings.horizon as i64).to_string());
            spec.window_size = settings.window as i32;
            if self.manifest.is_none() {
                let own = |load: &Load| LoadSpec { min: Some(load.min), max: load.max, ..LoadSpec::named(&load.name) };
                spec.loads = loads.iter().map(own).collect();
            }
        }
        self.apply(&mut spec);
        Ok(spec)
    }

    pub fn names_the_loads(&self) -> bool {
        self.manifest.is_some() || self.loads.is_some()
    }

    fn apply(&self, spec: &mut Spec) {
        if let Some(names) = &self.loads {
            let load =
                |name: &String| spec.loads.iter().find(|load| load.name.eq_ignore_ascii_case(name.trim())).cloned();
            spec.loads = names.iter().map(|name| load(name).unwrap_or_else(|| LoadSpec::named(name.trim()))).collect();
        }
        spec.targets.exporter = self.exporter.unwrap_or(spec.targets.exporter);
        spec.targets.match_labels.extend(self.match_label.clone());
        spec.step = self.step.map(Into::into).or(spec.step.take());
        spec.horizon = self.horizon.map(Into::into).or(spec.horizon.take());
        spec.history = self.history.map_or(spec.history.clone(), Into::into);
        spec.lead_time = self.lead_time.map_or(spec.lead_time.clone(), Into::into);
        spec.quantile = self.quantile.unwrap_or(spec.quantile);
        spec.window_size = self.window_size.unwrap_or(spec.window_size);
        spec.delta = self.delta.unwrap_or(spec.delta);
        spec.training.seed = self.seed.unwrap_or(spec.training.seed);
    }
}

fn exporter(text: &str) -> Result<Exporter, String> {
    use Exporter::*;
    let all = [NodeExporter, WindowsExporter, KubeVirt, Libvirt, VMware, Proxmox, CAdvisor];
    let meant = |exporter: &Exporter| format!("{exporter:?}").eq_ignore_ascii_case(&text.replace(['-', '_'], ""));
    all.into_iter().find(meant).ok_or_else(|| format!("it must be one of {all:?}"))
}

/// The spec of the one forecaster among a file's documents.
fn read_manifest(path: &Path) -> Result<Spec> {
    let read = || {
        let text = std::fs::read_to_string(path)?;
        let documents = serde_yaml::Deserializer::from_str(&text).map(serde_json::Value::deserialize);
        let mut documents = documents.collect::<Result<Vec<_>, _>>()?;
        documents.retain(|document| document["kind"] == "VmLoadForecaster");
        let [forecaster] = &documents[..] else {
            bail!("it must hold one VmLoadForecaster, and holds {}", documents.len())
        };
        let mut unknown = Vec::new();
        let spec = serde_ignored::deserialize(&forecaster["spec"], |field| unknown.push(format!("spec.{field}")))?;
        ensure!(unknown.is_empty(), "there is no field {}", unknown.join(" or "));
        Ok(spec)
    };
    read().with_context(|| path.display().to_string())
}
