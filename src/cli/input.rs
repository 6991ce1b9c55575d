//! Where the history comes from.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgGroup, Args};
use jiff::Timestamp;
use url::Url;

use super::connection::Connection;
use super::file_flags::FileFlags;
use super::progress::Bar;
use super::settings::SettingFlags;
use super::{Output, tell};
use crate::api::spec::LoadSpec;
use crate::api::status::FindingReason;
use crate::api::{Findings, Plan, Spec};
use crate::forecast::Summary;
use crate::history::{History, Load, Span, example};
use crate::source::files::Files;
use crate::source::prometheus::Clients;
use crate::source::{MOST_VALUES, Reading};

const SHOWN_FINDINGS: usize = 20;

#[derive(Args)]
#[command(group(ArgGroup::new("source").required(true).multiple(true).args(["paths", "prometheus", "example", "manifest"])))]
pub struct Input {
    /// Tables such as timestamp,vm,cpu,memory or saved Prometheus replies: files, folders, gzip, or - for standard input
    #[arg(value_name = "SOURCE")]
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

    #[command(flatten)]
    pub settings: SettingFlags,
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
        let is_read = real(path).is_some_and(|own| {
            self.paths.iter().chain(&self.settings.manifest).any(|read| real(read).as_ref() == Some(&own))
        });
        ensure!(!is_read, "{} is also being read; write to another file", path.display());
        Output::open(if path == "-" { Path::new("/dev/stdout") } else { path })
    }

    pub fn load(&self, extent: Extent) -> Result<Loaded> {
        let model = if let Extent::Recent(model) = extent { model } else { None };
        let mut spec = self.settings.spec(model)?;
        if let Extent::Beyond(span) = extent {
            ensure!(
                span.min(self.settings.history.unwrap_or(span)).seconds() > 0,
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
            self.read_files(spec.clone(), model.is_some() || self.settings.names_the_loads())?
        };

        // Before the cut, so that a VM that ended long ago is still reported.
        let mut findings = Findings::of(&reading, &plan.selection.names);
        // Only a forecast from the end has no use for such a VM.
        if !matches!(extent, Extent::Recent(_)) {
            findings.skipped.retain(|finding| finding.reason != FindingReason::NoRecentSamples);
        }
        if matches!((extent, self.settings.history), (Extent::Recent(_), _) | (Extent::Whole, Some(_))) {
            reading.history.keep_last(plan.history);
        }
        describe(&reading, &findings)?;
        Ok(Loaded { history: reading.history, findings, plan, method: spec.method.into() })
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
        let client = Clients::default().client(&url, &self.connection.credentials(&spec.prometheus)?)?;
        let mut feed = plan.feed();
        let advice = "select fewer VMs, shorten --history or lengthen --step";
        let room = &mut |values| match values {
            ..=MOST_VALUES => Ok(()),
            _ => Err(format!("the history would hold over {MOST_VALUES} values; {advice}")),
        };
        let bar = Bar::new("Reading");
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            feed.catch_up(&client, self.until.map_or_else(Timestamp::now, |until| until + plan.delay.duration()), room)
                .await?;
            let steps = plan.history.steps_of(plan.step);
            bar.0.set_length(steps as u64);
            while !feed.is_whole() {
                bar.0.set_position(steps.saturating_sub(feed.missing().count()) as u64);
                feed.backfill(&client, room).await?;
            }
            let nothing = feed.reading().history.vms.is_empty() && feed.reading().faults.is_empty();
            ensure!(!nothing, "{}", feed.no_series(&client));
            Ok(feed.into_reading())
        })
    }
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
