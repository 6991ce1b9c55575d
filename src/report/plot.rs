//! What `--plot` draws.

pub use super::chart::Canvas;
use super::chart::{COLOURS, Chart, MEASURED, render};
use crate::api::status::Forecast;
use crate::forecast::{Dependence, MIC_BINS, MIC_WINDOW};
use crate::history::{Grid, History, Series, Tick};

/// The past is drawn for this many horizons.
const PAST_HORIZONS: usize = 4;

/// Unix times with values, and NaN for gaps.
pub(super) fn measured(series: &Series, grid: Grid, from: Tick) -> impl Iterator<Item = (f64, f64)> {
    let ticks = from.max(series.ticks().start)..series.ticks().end;
    ticks.map(move |tick| (grid.second(tick) as f64, series.get(tick).map_or(f64::NAN, f64::from)))
}

/// The total's recent past and its forecast, for each load.
pub fn forecast(history: &History, forecast: &Forecast, canvas: Canvas) -> String {
    let origin = history.origin().unwrap_or_default();
    let charts = history.loads.iter().zip(history.totals()).filter_map(|(load, total)| {
        let values = forecast.total.get(&load.name)?;
        let mut chart = Chart::over_time(canvas, &format!("{}: total of the VMs, and its forecast (UTC)", load.name));
        let first = origin - (PAST_HORIZONS * values.mean.len()).max(24) as Tick;
        chart.line("measured", MEASURED, measured(&total, history.grid, first));
        // It starts from the last value, so that a single step can be seen too.
        let last = total.get(origin).map(|value| (history.grid.second(origin) as f64, f64::from(value)));
        let times = (origin + 1..).map(|tick| history.grid.second(tick) as f64);
        let band =
            times.clone().zip(values.p10.iter().zip(&values.p90)).map(|(time, (&low, &high))| (time, [low, high]));
        chart.band(&last.map(|(time, value)| (time, [value; 2])).into_iter().chain(band).collect::<Vec<_>>());
        chart.line("mean, p10 to p90", COLOURS[0], last.into_iter().chain(times.zip(values.mean.iter().copied())));
        Some(chart)
    });
    render(charts.collect(), canvas)
}

/// MIC's density and distribution, for the first ten pairs.
pub fn dependence(pairs: &[Dependence], canvas: Canvas) -> String {
    let x_label = format!("MIC over {MIC_WINDOW} steps");
    let [mut density, mut distribution] = ["Density", "Distribution"].map(|title| Chart::over(canvas, title, &x_label));
    let edge = |bin: usize| bin as f64 / MIC_BINS as f64;
    for (pair, colour) in pairs.iter().zip(COLOURS) {
        let name = pair.loads.join(", ");
        let steps =
            pair.density.iter().enumerate().flat_map(|(bin, &height)| [bin, bin + 1].map(|at| (edge(at), height)));
        density.line(&name, colour, steps);
        distribution.line(&name, colour, (0..).map(edge).zip([0.0].into_iter().chain(pair.distribution)));
    }
    render(vec![density, distribution], canvas)
}
