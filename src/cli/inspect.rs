//! `vmforecast inspect`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use serde_json::json;

use super::input::{Extent, Input, Loaded};
use super::plot::Plot;
use super::print;
use crate::forecast::{Dependence, MIC_WINDOW, Statistics};
use crate::report::{plot, table};

const SHOWN_VMS: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Table,
    Json,
    Yaml,
}

#[derive(Args)]
pub struct Inspect {
    /// json and yaml have every VM, and MIC's density and distribution in 20 bins
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    /// Draw MIC's density and distribution as SVG in this file, or in the terminal for -
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    input: Input,
}

impl Inspect {
    pub fn run(self) -> Result<()> {
        let plot = self.plot.as_deref().map(|path| Plot::open(path, &self.input)).transpose()?;
        let Loaded { history, findings, .. } = self.input.load(Extent::Whole)?;
        let by_load = |vms: &[&Vec<_>]| -> Vec<(&str, Statistics)> {
            let loads = history.loads.iter().enumerate();
            loads
                .filter_map(|(place, load)| Some((&*load.name, Statistics::of(vms.iter().map(|vm| &vm[place]))?)))
                .collect()
        };
        let all = by_load(&history.vms.values().collect::<Vec<_>>());
        let vms: Vec<_> = history.vms.iter().map(|(name, vm)| (name.as_str(), by_load(&[vm]))).collect();
        let pairs = Dependence::all(&history);
        ensure!(self.plot.is_none() || !pairs.is_empty(), "there is nothing to plot: {}", table::dependence(&pairs));

        let after = plot.map(|plot| plot.draw(|canvas| plot::dependence(&pairs, canvas))).transpose()?;
        if self.output == Format::Table {
            let whole = (vms.len() > 1).then_some(("(all)", all));
            let shown = whole.iter().chain(vms.iter().take(SHOWN_VMS));
            let rows: Vec<_> =
                shown.flat_map(|(vm, loads)| loads.iter().map(|(load, own)| (*vm, *load, own.clone()))).collect();
            print(table::statistics(&rows))?;
            if vms.len() > SHOWN_VMS {
                print(format_args!("and {} more VMs, which -o json lists", vms.len() - SHOWN_VMS))?;
            }
            print(format_args!("\n{}", table::dependence(&pairs)))?;
        } else {
            let ticks = history.ticks().unwrap_or_default();
            let vms: BTreeMap<_, _> = vms.into_iter().map(|(vm, loads)| (vm, BTreeMap::from_iter(loads))).collect();
            let found = json!({
                "step": history.grid.step,
                "from": history.grid.time(ticks.start),
                "to": history.grid.time(ticks.end - 1),
                "loads": BTreeMap::from_iter(all),
                "vms": vms,
                "mic": {"window": MIC_WINDOW, "pairs": pairs},
                "skipped": findings.skipped,
                "warnings": findings.warnings,
            });
            let text = if self.output == Format::Json {
                serde_json::to_string_pretty(&found)?
            } else {
                serde_yaml::to_string(&found)?
            };
            print(text.trim_end())?;
        }
        after.map_or(Ok(()), |drawn| drawn.show(self.output == Format::Table))
    }
}
