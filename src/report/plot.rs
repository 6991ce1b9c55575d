//! The total's recent past and its forecast, drawn as SVG or in a terminal.

use kuva::prelude::*;

use crate::api::status::{Forecast, LoadForecast};
use crate::history::{History, Series};

const PAST_COLOUR: &str = "#7f8c99";
const FORECAST_COLOUR: &str = "#1f77b4";

/// The past is drawn for this many horizons.
const PAST_HORIZONS: usize = 4;

fn panel(
    history: &History,
    total: &Series,
    load: &str,
    values: &LoadForecast,
    in_terminal: bool,
) -> (Vec<Plot>, Layout) {
    let origin = history.origin().unwrap_or_default();
    let time = |tick| history.grid.second(tick) as f64;
    let first = origin - (PAST_HORIZONS * values.mean.len()).max(24) as i64;
    let past: Vec<_> = total.samples().filter(|(tick, _)| *tick >= first).collect();
    let times: Vec<f64> = (origin + 1..).take(values.mean.len()).map(time).collect();
    let ahead = |values: &[f64]| LinePlot::new().with_data(times.iter().copied().zip(values.iter().copied()));

    let mut plots = Vec::new();
    // A line stops at each gap.
    for (index, run) in past.chunk_by(|a, b| a.0 + 1 == b.0).enumerate() {
        let line = LinePlot::new()
            .with_data(run.iter().map(|&(tick, value)| (time(tick), f64::from(value))))
            .with_color(PAST_COLOUR);
        plots.push(Plot::Line(if index == 0 && !in_terminal { line.with_legend("measured") } else { line }));
    }
    let mean = ahead(&values.mean).with_color(FORECAST_COLOUR);
    if in_terminal {
        plots.extend([&values.p10, &values.p90].map(|edge| Plot::Line(ahead(edge).with_color("#9ecae1"))));
        plots.push(Plot::Line(mean));
    } else {
        let band = BandPlot::new(times.clone(), values.p10.clone(), values.p90.clone());
        plots.push(Plot::Band(band.with_color(FORECAST_COLOUR).with_opacity(0.2)));
        plots.push(Plot::Line(mean.with_legend("mean, p10 to p90")));
    }
    let (start, end) = (time(past.first().map_or(origin, |sample| sample.0)), times[times.len() - 1]);
    let layout = Layout::auto_from_plots(&plots)
        .with_title(format!("{}: total of the VMs, and its forecast (UTC)", load.replace(char::is_control, " ")))
        .with_x_axis_min(start)
        .with_x_axis_max(end)
        .with_x_datetime(time_axis(end - start));
    (plots, layout)
}

/// About six ticks.
fn time_axis(seconds: f64) -> DateTimeAxis {
    match (seconds / 360.0) as usize {
        minutes @ ..30 => DateTimeAxis::minutes("%H:%M").with_step(minutes.max(1).next_multiple_of(5)),
        minutes @ ..360 => DateTimeAxis::hours("%H:%M").with_step(minutes.div_ceil(60)),
        minutes => DateTimeAxis::days("%b %d").with_step(minutes.div_ceil(1_440)),
    }
}

fn panels(history: &History, forecast: &Forecast, in_terminal: bool) -> Vec<(Vec<Plot>, Layout)> {
    let totals = history.loads.iter().zip(history.totals());
    totals
        .filter_map(|(load, total)| {
            Some(panel(history, &total, &load.name, forecast.total.get(&load.name)?, in_terminal))
        })
        .collect()
}

/// One panel for each load.
pub fn svg(history: &History, forecast: &Forecast) -> String {
    let (plots, layouts): (Vec<_>, Vec<_>) = panels(history, forecast, false).into_iter().unzip();
    let figure = Figure::new(plots.len(), 1).with_plots(plots).with_layouts(layouts).with_cell_size(900.0, 320.0);
    SvgBackend::default().render_scene(&figure.render())
}

/// The same, in braille characters.
pub fn terminal(history: &History, forecast: &Forecast, columns: usize) -> String {
    const ROWS: u32 = 18;
    let draw = |(plots, layout): (_, Layout)| {
        let layout = layout.with_theme(Theme::dark()).with_show_grid(false).with_term_rows(ROWS);
        TerminalBackend::new(columns, ROWS as usize).render_scene(&render_multiple(plots, layout))
    };
    panels(history, forecast, true).into_iter().map(draw).collect()
}
