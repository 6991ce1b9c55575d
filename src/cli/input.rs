//! Where the history comes from, and the settings from a manifest and the flags.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use jiff::Timestamp;
use serde::Deserialize;
use url::Url;

use super::connection::Connection;
use super::file_flags::FileFlags;
use super::progress::Bar;
use super::{Output, tell};
use crate::api::spec::{Exporter, LoadSpec};
use crate::api::{Findings, Plan, Spec};
use crate::forecast::Summary;
use crate::history::{History, Load, Span};
use crate::source::files::Files;
use crate::source::prometheus::{Feed, Pool};
use crate::source::{MOST_VALUES, Reading, example};

const SHOWN_FINDINGS: usize = 20;

#[derive(Args)]
pub struct Input {
    /// Tables such as timestamp,vm,cpu,memory or saved Prometheus replies: files, folders, gzip, or - for standard input
    #[arg(value_name = "SOURCE", required_unless_present_any = ["prometheus", "example", "manifest"])]
    paths: Vec<PathBuf>,
    /// Read from this Prometheus
    #[arg(long, value_name = "URL", conflicts_with = "paths", help_heading = "Source")]
    prometheus: Option<Url>,
    /// Use a generated fleet of six VMs
    #[arg(long, conflicts_with_all = ["paths", "prometheus"], help_heading = "Source")]
    example: bool,
    /// Read Prometheus as it was at this time, such as 2027-01-02T08:00:00Z [default: now]
    #[arg(long, value_name = "TIME", conflicts_with_all = ["paths", "example"], help_heading = "Source")]
    until: Option<Timestamp>,

    /// Take the settings from a VmLoadForecaster; flags override it
    #[arg(short = 'f', long, value_name = "FILE", help_heading = "Settings")]
    manifest: Option<PathBuf>,
    /// The exporter to read from Prometheus [default: NodeExporter]
    #[arg(long, value_parser = exporter, value_name = "NAME", help_heading = "Settings")]
    exporter: Option<Exporter>,
    /// A Prometheus label that the VMs' series must have; may be repeated
    #[arg(long, value_parser = super::pair, value_name = "LABEL=VALUE", help_heading = "Settings")]
    match_label: Vec<(String, String)>,
    /// The loads to forecast [default: every column of a file; cpu,memory from Prometheus]
    #[arg(long, value_delimiter = ',', value_name = "NAMES", help_heading = "Settings")]
    loads: Option<Vec<String>>,
    /// The time between samples, from 15s to 1h [default: a file's own; 5m from Prometheus]
    #[arg(long, value_name = "DURATION", help_heading = "Settings")]
    step: Option<Span>,
    /// How far ahead to forecast, up to 288 steps [default: 1h]
    #[arg(long, value_name = "DURATION", help_heading = "Settings")]
    horizon: Option<Span>,
    /// How much of the past a forecast uses [default: 14d; in a backtest, all]
    #[arg(long, value_name = "DURATION", help_heading = "Settings")]
    pub history: Option<Span>,
    /// How far past the next forecast the peak looks [default: 15m]
    #[arg(long, value_name = "DURATION", help_heading = "Settings")]
    lead_time: Option<Span>,
    /// The quantile behind the peak, from 0.5 to 0.99 [default: 0.9]
    #[arg(long, allow_negative_numbers = true, help_heading = "Settings")]
    quantile: Option<f64>,
    /// Steps in a sample's window, from 2 to 64 [default: 8]
    #[arg(long, value_name = "STEPS", help_heading = "Settings")]
    window_size: Option<i32>,
    /// The share of the samples that SFE replaces [default: 0.1]
    #[arg(long, allow_negative_numbers = true, help_heading = "Settings")]
    delta: Option<f64>,
    /// The same seed and data give the same model [default: 0]
    #[arg(long, allow_negative_numbers = true, help_heading = "Settings")]
    seed: Option<i64>,
    #[command(flatten)]
    file_flags: FileFlags,
    #[command(flatten)]
    connection: Connection,
}

pub struct Loaded {
    pub history: History,
    pub findings: Findings,
    pub plan: Plan,
    pub method: super::method::Method,
}

/// How much of the data a command wants.
pub enum Extent<'a> {
    /// The last `--history`, with a model's settings as the defaults.
    Recent(Option<&'a Summary>),
    /// All of a file unless `--history` is given, and that from Prometheus.
    Whole,
    /// All of a file, or a week more than this from Prometheus.
    Beyond(Span),
}

impl Input {
    /// Opens a file for a result, unless it is one of those that are read.
    pub fn output<'a>(&self, path: &'a Path) -> Result<Output<'a>> {
        let real = |path: &Path| path.canonicalize().ok().filter(|path| path.is_file());
        let is_read = real(path)
            .is_some_and(|own| self.paths.iter().chain(&self.manifest).any(|read| real(read).as_ref() == Some(&own)));
        ensure!(!is_read, "{} is also being read; write to another file", path.display());
        Output::open(if path == "-" { Path::new("/dev/stdout") } else { path })
    }

    /// Opens the file that `--plot` names. There is none for `-`, which draws in the terminal.
    pub fn plot_file<'a>(&self, plot: Option<&'a Path>) -> Result<Option<Output<'a>>> {
        plot.filter(|path| *path != "-").map(|path| self.output(path)).transpose()
    }

    pub fn load(&self, extent: Extent) -> Result<Loaded> {
        let mut spec = self.manifest.as_deref().map_or_else(|| Ok(Spec::default()), read_manifest)?;
        let mut chosen_loads = self.manifest.is_some();
        match extent {
            Extent::Recent(Some(model)) => {
                spec.step = Some(model.grid.step.to_string());
                spec.horizon = Some(model.grid.step.times(model.settings.horizon as i64).to_string());
                spec.window_size = model.settings.window as i32;
                let own = |load: &Load| LoadSpec { min: Some(load.min), max: load.max, ..LoadSpec::named(&load.name) };
                spec.loads = if chosen_loads { spec.loads } else { model.loads.iter().map(own).collect() };
                chosen_loads = true;
            }
            Extent::Recent(None) | Extent::Whole | Extent::Beyond(_) => {}
        }
        self.apply_flags(&mut spec);
        if let Extent::Beyond(span) = extent {
            ensure!(
                span.min(self.history.unwrap_or(span)).seconds() > 0,
                "--train and --history must be longer than 0s"
            );
            spec.history = Span::from_seconds(span.seconds() + 7 * 86_400).min(Span::from_days(400)).into();
        }

        let (mut reading, plan) = if self.example {
            let plan = Plan::new(&spec)?;
            let (mut fleet, wanted) =
                (example::fleet(6, plan.step, plan.history, example::END), plan.selection.loads());
            ensure!(
                wanted.iter().all(|load| fleet.loads.iter().any(|own| own.name == load.name)),
                "the example has only cpu and memory"
            );
            fleet.keep_loads(|own| wanted.iter().any(|load| load.name == own.name));
            (Reading::new(fleet), plan)
        } else if self.paths.is_empty() {
            let plan = Plan::new(&spec)?;
            (self.read_prometheus(&spec, &plan)?, plan)
        } else {
            self.read_files(spec.clone(), chosen_loads || self.loads.is_some())?
        };

        // Before the cut, so that a VM that ended long ago is still reported.
        let findings = Findings::of(&reading, &plan.selection.names);
        if matches!((extent, self.history), (Extent::Recent(_), _) | (Extent::Whole, Some(_))) {
            reading.history.keep_last(plan.history);
        }
        describe(&reading, &findings)?;
        Ok(Loaded { history: reading.history, findings, plan, method: spec.method.into() })
    }

    fn apply_flags(&self, spec: &mut Spec) {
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

    fn read_files(&self, mut spec: Spec, chosen_loads: bool) -> Result<(Reading, Plan)> {
        let loads: Vec<Load> = spec.loads.iter().map(LoadSpec::bounds).collect();
        if let Some(twice) = loads.iter().enumerate().find(|(index, load)| loads[..*index].contains(load)) {
            bail!("the load {} is listed twice", twice.1.name);
        }
        // A column needs no query, and may have any name.
        spec.loads = Spec::default().loads;
        let asked = Plan::new(&spec)?;
        let (files, hints) = (Files::open(&self.paths)?, self.file_flags.hints(chosen_loads.then_some(loads)));
        let read = |step| files.read(&hints, step);
        let mut reading = read(spec.step.is_some().then_some(asked.step))?;
        // The files' own step serves, unless the horizon would have too many of it.
        if asked.step.times(asked.settings.horizon as i64).steps_of(reading.history.grid.step) > Plan::MOST_STEPS {
            reading = read(Some(asked.step))?;
        }
        reading.keep_vms(&asked.selection.names);
        let step = reading.history.grid.step;
        spec.step = Some(step.into());
        Ok((reading, Plan::new(&spec).with_context(|| format!("the samples are {step} apart"))?))
    }

    fn read_prometheus(&self, spec: &Spec, plan: &Plan) -> Result<Reading> {
        let from_manifest = spec.prometheus.url.as_deref().map(Url::parse).transpose()?;
        let url = self.prometheus.clone().or(from_manifest);
        let url = url.context("the manifest names no Prometheus; pass --prometheus URL, or CSV files")?;
        ensure!(["http", "https"].contains(&url.scheme()), "the URL of Prometheus must start with http:// or https://");
        let client = Pool::default().client(&url, &self.connection.credentials(&spec.prometheus)?)?;
        let mut feed = Feed::new(plan.selection.clone(), plan.step, plan.history, plan.delay, MOST_VALUES);
        let bar = Bar::new("Reading");
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            feed.catch_up(&client, self.until.map_or_else(Timestamp::now, |until| until + plan.delay.duration()))
                .await?;
            let steps = plan.history.steps_of(plan.step);
            bar.0.set_length(steps as u64);
            while !feed.missing().is_empty() {
                bar.0.set_position(steps.saturating_sub(feed.missing().count()) as u64);
                feed.backfill(&client).await?;
            }
            let nothing = feed.reading().history.vms.is_empty() && feed.reading().faults.is_empty();
            ensure!(!nothing, "{}", feed.no_series(&client));
            Ok(feed.into_reading())
        })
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

/// Says what was read and what was left out. Fails if nothing is left.
fn describe(Reading { history, notes, .. }: &Reading, findings: &Findings) -> Result<()> {
    for (word, list) in [("skipped", &findings.skipped), ("warning:", &findings.warnings)] {
        list.iter().take(SHOWN_FINDINGS).for_each(|finding| tell(format_args!("{word} {finding}")));
        if list.len() > SHOWN_FINDINGS {
            tell(format_args!(
                "{word} {} more; `vmforecast inspect -o json` lists them all",
                list.len() - SHOWN_FINDINGS
            ));
        }
    }
    let ticks = history.ticks().context("there is no usable sample to forecast from")?;
    let loads = history.loads.iter().map(|load| load.name.escape_debug().to_string()).collect::<Vec<_>>().join(", ");
    let (vms, grid) = (history.vms.len(), history.grid);
    let (plural, from, to) = (if vms == 1 { "" } else { "s" }, grid.time(ticks.start), grid.time(ticks.end - 1));
    tell(format_args!("Read {loads} of {vms} VM{plural}, every {} from {from} to {to}", grid.step));
    notes.iter().for_each(|note| tell(format_args!("note: {note}")));
    Ok(())
}
