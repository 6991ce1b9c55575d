//! `vmforecast backtest`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::input::{Extent, Input, Loaded};
use super::method::Method;
use super::progress::Bar;
use super::{Output, print, tell};
use crate::api::status::LoadForecast;
use crate::forecast::{self, BacktestRow};
use crate::history::{MISSED_STEPS, Span, Tick};
use crate::report::{Rows, table};

#[derive(Args)]
pub struct Backtest {
    /// How much of the start of the data to train on, such as 14d
    #[arg(long, value_name = "DURATION")]
    train: Span,
    /// Steps from one origin to the next [default: the horizon's, plus one]
    #[arg(long, value_name = "STEPS")]
    stride: Option<NonZeroUsize>,
    /// The methods to compare, separated by commas [default: fleet]
    #[arg(long, value_delimiter = ',')]
    method: Vec<Method>,
    /// Write every forecast to this CSV file
    #[arg(long, value_name = "FILE")]
    forecasts: Option<PathBuf>,
    #[command(flatten)]
    input: Input,
}

impl Backtest {
    pub fn run(self) -> Result<()> {
        let out = self.forecasts.as_deref().map(Output::open).transpose()?;
        let Loaded { history, plan, method, .. } = self.input.load(Extent::Beyond(self.train))?;
        let (ticks, horizon) = (history.ticks().unwrap_or_default(), plan.settings.horizon);
        let first = ticks.start + history.grid.steps_in(self.train).max(1) as Tick - 1;
        // One more than the horizon, so that the origins don't all fall on one minute of the hour.
        let stride = self.stride.map_or(horizon + 1, NonZeroUsize::get);
        // A series that is still alive must have its newest sample in view.
        let memory =
            self.input.history.map_or(usize::MAX, |span| history.grid.steps_in(span).max(MISSED_STEPS as usize + 1));
        let backtest = forecast::Backtest { memory, ..forecast::Backtest::new(&history, first, stride, horizon) };
        let held = plan.step.times(ticks.end - ticks.start);
        ensure!(
            !backtest.origins.is_empty(),
            "the data covers {held}, so no horizon is left after --train {}; shorten it",
            self.train
        );
        tell(format_args!(
            "Forecasting from {} origins, the first at {}",
            backtest.origins.len(),
            history.grid.time(first)
        ));

        let mut known = history.clone();
        known.keep((first + 1).saturating_sub_unsigned(memory as u64)..first + 1);
        let mut rows = out.as_ref().map(|out| Rows::new(&out.file, plan.step)).transpose()?;
        let mut scores = Vec::new();
        for method in if self.method.is_empty() { vec![method] } else { self.method } {
            let (ready, name) = (method.prepare_or_stand_in(&known, &plan.settings)?, method.name());
            let (bar, mut written) = (Bar::new("Forecasting"), Ok(()));
            bar.0.set_length((history.vms.len() * history.loads.len() * backtest.origins.len()) as u64);
            let score = backtest.run(ready.forecaster(), |BacktestRow { vm, load, origin, prediction }| {
                bar.0.inc(1);
                if let Some(rows) = rows.as_mut().filter(|_| written.is_ok()) {
                    let values = LoadForecast::new(&prediction, load, &plan);
                    written =
                        rows.write(vm, &load.name, history.grid.time(origin), &values, prediction.source.into(), &name);
                }
            })?;
            written?;
            scores.push((name, score.context("no VM has samples both before and after an origin")?));
        }
        rows.map(Rows::finish).transpose()?;
        out.map(|out| out.finish(&[])).transpose()?;
        print(table::scores(&scores))
    }
}
