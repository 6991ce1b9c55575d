//! `vmforecast forecast` and `vmforecast train`.

use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::{Args, ValueEnum};

use super::input::{Extent, Input, Loaded};
use super::method::{Method, Ready};
use super::plot::Plot;
use super::print;
use super::training::Training;
use crate::api::{self, Status};
use crate::forecast::{self, Model, Outlook, Settings};
use crate::report::{Rows, plot, table};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Table,
    Json,
    Yaml,
    Csv,
}

#[derive(Args)]
pub struct Forecast {
    /// How to forecast [default: fleet]
    #[arg(long)]
    method: Option<Method>,
    /// Skip the training, and use a model from `vmforecast train`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["method", "delta", "seed", "steps", "batch_size"])]
    model: Option<PathBuf>,
    /// json and yaml have the shape of a forecaster's status
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    /// Draw the total as SVG in this file, or in the terminal for -
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    training: Training,
}

fn read_model(path: &Path) -> Result<Model> {
    let read = || anyhow::Ok(Model::from_bytes(&std::fs::read(path)?)?);
    read().with_context(|| path.display().to_string())
}

impl Forecast {
    pub fn run(self) -> Result<()> {
        let plot = self.plot.as_deref().map(|path| Plot::open(path, &self.input)).transpose()?;
        let device = self.training.device()?;
        let saved = self.model.as_deref().map(read_model).transpose()?;
        let Loaded { history, findings, plan, method } =
            self.input.load(Extent::Recent(saved.as_ref().map(|model| &model.summary)))?;
        let (method, ready) = match saved {
            Some(model) => {
                let trained = model.summary.settings.method;
                if let Some(misfit) = model.misfit(&history, &Settings { method: trained, ..plan.settings.clone() }) {
                    bail!("the model does not fit: {misfit}");
                }
                (
                    if trained == forecast::Method::Fleet { Method::Fleet } else { Method::PerVm },
                    Ready::Model(Box::new(model)),
                )
            }
            None => {
                self.method.unwrap_or(method).prepare_or_stand_in(&history, &self.training.settings(&plan), &device)?
            }
        };
        let outlook = Outlook::new(&history, ready.forecaster(), plan.settings.horizon)?;
        let status = outlook.map(|outlook| api::publish(&history, &outlook, ready.model(), &plan)).unwrap_or_default();
        let status = Status { skipped: findings.skipped, warnings: findings.warnings, ..status };
        let forecast = status.forecast.as_ref().context("there is no sample to forecast from")?;

        let after = plot.map(|plot| plot.draw(|canvas| plot::forecast(&history, forecast, canvas))).transpose()?;
        match self.output {
            Format::Table => {
                let model = status.model.as_ref().map(|model| table::model(model) + "\n\n").unwrap_or_default();
                print(format_args!("{model}{}", table::forecast(forecast)))?;
            }
            Format::Json => print(serde_json::to_string_pretty(&status)?)?,
            Format::Yaml => print(serde_yaml::to_string(&status)?.trim_end())?,
            Format::Csv => {
                let (mut rows, method) = (Rows::new(BufWriter::new(io::stdout().lock()), plan.step)?, method.name());
                for vm in &forecast.vms {
                    for (load, values) in &vm.loads {
                        rows.write(
                            &vm.name,
                            load,
                            forecast.origin,
                            values,
                            values.source.unwrap_or(vm.source),
                            &method,
                        )?;
                    }
                }
                rows.finish()?;
            }
        }
        after.map_or(Ok(()), |drawn| drawn.show(self.output == Format::Table))
    }
}

#[derive(Args)]
pub struct Train {
    /// Where to save the model
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// fleet or per-vm [default: fleet]
    #[arg(long, hide_possible_values = true)]
    method: Option<Method>,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    training: Training,
}

impl Train {
    pub fn run(self) -> Result<()> {
        let (out, device) = (self.input.output(&self.out)?, self.training.device()?);
        let Loaded { history, plan, method, .. } = self.input.load(Extent::Recent(None))?;
        let method = self.method.unwrap_or(method);
        let Ready::Model(model) = method.prepare(&history, &self.training.settings(&plan), &device)? else {
            bail!("{} has no model to save; use --method fleet or --method per-vm", method.name());
        };
        out.finish(&model.to_bytes())?;
        print(table::model(&api::model_status(&model)))
    }
}
