//! `vmforecast backtest`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::input::{Extent, Input, Loaded};
use super::method::Method;
use super::progress::Bar;
use super::replay::ReplayFlags;
use super::training::Training;
use super::{print, tell};
use crate::api::status::LoadForecast;
use crate::forecast::{self, BacktestRow};
use crate::history::{MISSED_STEPS, Span, Tick};
use crate::report::{Replayed, Rows, page, table};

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
    /// Write an HTML page with the verdict, the errors and the replay
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    training: Training,
    #[command(flatten)]
    replay: ReplayFlags,
}

impl Backtest {
    pub fn run(self) -> Result<()> {
        let out = self.forecasts.as_deref().map(|path| self.input.output(path)).transpose()?;
        let report = self.report.as_deref().map(|path| self.input.output(path)).transpose()?;
        let device = self.training.device()?;
        let Loaded { history, plan, method, .. } = self.input.load(Extent::Beyond(self.train))?;
        self.replay.check(&history)?;
        let (ticks, horizon) = (history.ticks().unwrap_or_default(), plan.settings.horizon);
        let first = ticks.start + history.grid.steps_in(self.train).max(1) as Tick - 1;
        // One more than the horizon, so that the origins don't all fall on one minute of the hour.
        let stride = self.stride.map_or(horizon + 1, NonZeroUsize::get);
        // A series that is still alive must have its newest sample in view.
        let memory = self
            .input
            .settings
            .history
            .map_or(usize::MAX, |span| history.grid.steps_in(span).max(MISSED_STEPS as usize + 1));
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
        let total = history.summed();
        let (mut scores, mut replay, mut totals) = (Vec::new(), None, Vec::new());
        for method in if self.method.is_empty() { vec![method] } else { self.method } {
            let start = Instant::now();
            let (method, ready) = method.prepare_or_stand_in(&known, &self.training.settings(&plan), &device)?;
            let (name, trained) = (method.name(), start.elapsed());
            let (bar, mut written) = (Bar::new("Forecasting"), Ok(()));
            bar.0.set_length((history.vms.len() * history.loads.len() * backtest.origins.len()) as u64);
            let scored = backtest.run(ready.forecaster(), |BacktestRow { vm, load, origin, prediction }| {
                bar.0.inc(1);
                if let Some(rows) = rows.as_mut().filter(|_| written.is_ok()) {
                    let values = LoadForecast::new(&prediction, load, &plan);
                    written =
                        rows.write(vm, &load.name, history.grid.time(origin), &values, prediction.source.into(), &name);
                }
            })?;
            written?;
            drop(bar);
            let scored = scored.context("no VM has samples both before and after an origin")?;
            let [trained, forecast] = [trained, scored.time].map(|time| time.as_secs_f64());
            tell(format_args!("{name} trained in {trained:.3} s, and forecast in {forecast:.3} s"));

            if replay.is_none() && !method.is_rival() {
                let compared = self.replay.run(&known, &total, ready.forecaster(), &plan, memory)?;
                replay = compared.map(|(load, comparison)| Replayed { method: name.clone(), load, comparison });
            }
            if report.is_some() && scores.is_empty() {
                totals = backtest.totals(ready.forecaster(), page::DRAWN_FORECASTS)?;
            }
            scores.push((name, scored));
        }
        rows.map(Rows::finish).transpose()?;
        out.map(|out| out.finish(&[])).transpose()?;
        if let Some(report) = report {
            let origins = &backtest.origins;
            let page = page::Page {
                history: &history,
                total: &total,
                origins,
                scores: &scores,
                totals: &totals,
                replay: replay.as_ref(),
            };
            report.finish(page.html().as_bytes())?;
        }
        print(table::scores(&scores.iter().map(|(name, scored)| (name.clone(), scored.all)).collect::<Vec<_>>()))?;
        replay.map_or(Ok(()), |replay| print(format_args!("\n{}", table::replay(&replay))))
    }
}
