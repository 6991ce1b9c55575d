//! A backtest as one HTML page that needs nothing else: the verdict first, then the evidence.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::chart::{COLOURS, Canvas, Chart, MEASURED, render};
use super::plot::measured;
use super::{Replayed, table};
use crate::forecast::{Prediction, Score, Scored};
use crate::history::{History, Tick};

const WORST_SERIES: usize = 10;
/// Three days of forecasts for an hour, and a week of the replay at five minutes.
pub const DRAWN_FORECASTS: usize = 72;
const DRAWN_STEPS: usize = 2_016;

const STYLE: &str = "
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 980px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.6em; line-height: 1.25 } h2 { font-size: 1.2em; margin: 2em 0 .3em }
.verdict { font-size: 1.1em; background: #f1f5f9; border-left: 4px solid #1f77b4; padding: .2em 1em }
.aside { color: #566170 } svg { max-width: 100%; height: auto } .wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin: .8em 0 }
th { font-size: .8em; color: #566170 } th, td { padding: .3em .9em; border-bottom: 1px solid #dde3ea; text-align: right }
th:first-child, td:first-child { text-align: left; padding-left: 0; min-width: 7em; overflow-wrap: anywhere }";

pub struct Page<'a> {
    pub history: &'a History,
    /// From [`History::summed`].
    pub total: &'a History,
    pub origins: &'a [Tick],
    /// By method. The page is about the first.
    pub scores: &'a [(String, Scored)],
    /// That method's forecasts of the total, end to end, with their origins and loads.
    pub totals: &'a [(Tick, usize, Prediction)],
    pub replay: Option<&'a Replayed>,
}

fn grid<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Markup {
    html! { div.wide { table {
        tr { @for cell in header { th { (cell) } } }
        @for row in rows { tr { @for cell in row { td { (cell) } } } }
    } } }
}

/// The plotting library escapes its text.
fn drawing(charts: Vec<Chart>) -> Markup {
    PreEscaped(render(charts, Canvas::Svg))
}

fn headline(method: &str, score: &Score) -> String {
    match (100.0 * (1.0 - score.pinball)).round() {
        0.0 => format!("{method} does as well as repeating the last value"),
        gain if gain > 0.0 => format!("{method} has {gain}% less error than repeating the last value"),
        loss => format!("{method} has {}% more error than repeating the last value", -loss),
    }
}

impl Page<'_> {
    pub fn html(&self) -> String {
        let ((method, Scored { all, by_step, by_series, .. }), time) =
            (&self.scores[0], |tick| self.history.grid.time(tick));
        let best = self.scores.iter().min_by(|a, b| a.1.all.pinball.total_cmp(&b.1.all.pinball));
        let mut worst: Vec<_> = by_series.iter().collect();
        worst.sort_by(|a, b| b.2.pinball.total_cmp(&a.2.pinball));
        let worst = worst.into_iter().take(WORST_SERIES).map(|(vm, load, score)| {
            let [_, pinball, rmse, covers, _] = table::score_row("", score);
            [vm.clone(), load.clone(), pinball, rmse, covers]
        });
        let vms = self.history.vms.len();
        let page = html! { (DOCTYPE) html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "vmforecast backtest" }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { (headline(method, all)) }
                div.verdict {
                    p {
                        (format!("Its p90 covers {:.0}% of what happened, where 90% is right. ", 100.0 * all.p90_covers))
                        (all.worse_series) " of " (all.series) " series are over 5% worse than the last value."
                        @if let Some((other, _)) = best.filter(|best| best.0 != *method) { " " (other) " does better here." }
                    }
                    @if let Some(replay) = self.replay { p { (replay.verdict()) } }
                }
                p.aside {
                    (vms) @if vms == 1 { " VM, " } @else { " VMs, " } (by_step.len()) " steps of " (self.history.grid.step) " ahead, from "
                    (self.origins.len()) " origins starting at " (time(self.origins[0])) ". No forecast saw a sample after its origin."
                }
                h2 { "Forecasts over the real load" }
                p.aside { "The total of the VMs, at the end of the data. A new forecast starts where the last one ends." }
                (drawing(self.bands()))
                h2 { "Error by method" }
                p.aside { "Ratios to the last value's error, so lower is better. Pinball is the loss of p10, p50 and p90." }
                (grid(table::SCORE_HEADER, self.scores.iter().map(|(method, scored)| table::score_row(method, &scored.all))))
                @if by_step.len() > 1 { h2 { "Error by horizon" } (drawing(vec![self.by_horizon()])) }
                h2 { "The worst VMs" }
                (grid(["VM", "LOAD", "PINBALL", "RMSE", "P90 COVERS"], worst))
                @if let Some(replay) = self.replay {
                    h2 { "Would it have paid?" }
                    p.aside { (replay.setting()) " The reactive scaler gets the same VM-hours, and the settings that are best in hindsight." }
                    (grid(Replayed::HEADER, replay.rows()))
                    (drawing(vec![self.replayed(replay)]))
                }
            }
        } };
        page.into_string()
    }

    fn bands(&self) -> Vec<Chart> {
        let (grid, first) = (self.total.grid, self.totals.first().map_or(self.origins[0], |forecast| forecast.0));
        let charts = self.total.loads.iter().zip(self.total.vms.values().flatten()).enumerate().map(
            |(place, (load, series))| {
                let own = self.totals.iter().filter(|forecast| forecast.1 == place);
                let steps: Vec<_> =
                    own.flat_map(|(origin, _, prediction)| (origin + 1..).zip(&prediction.steps)).collect();
                let mut chart =
                    Chart::over_time(Canvas::Svg, &format!("{}: total of the VMs, and its forecasts (UTC)", load.name));
                chart.line("measured", MEASURED, measured(series, grid, first));
                for (index, run) in steps.chunk_by(|a, b| a.0 + 1 == b.0).enumerate() {
                    let run = run.iter().map(|&(tick, step)| (grid.second(tick) as f64, step));
                    chart.band(
                        &run.clone()
                            .map(|(time, step)| (time, [0.1, 0.9].map(|level| step.quantile(level).into())))
                            .collect::<Vec<_>>(),
                    );
                    chart.line(
                        if index == 0 { "mean, p10 to p90" } else { "" },
                        COLOURS[0],
                        run.map(|(time, step)| (time, step.mean.into())),
                    );
                }
                chart
            },
        );
        charts.collect()
    }

    fn by_horizon(&self) -> Chart {
        let mut chart = Chart::over(Canvas::Svg, "Pinball loss, as a ratio to the last value's", "minutes ahead");
        let minutes = (1..).map(|step| self.history.grid.step.times(step).seconds() as f64 / 60.0);
        for ((method, scored), colour) in self.scores.iter().zip(COLOURS) {
            let errors = scored.by_step.iter().map(|score| score.map_or(f64::NAN, |score| score.pinball));
            chart.line(method, colour, minutes.clone().zip(errors));
        }
        chart
    }

    fn replayed(&self, Replayed { comparison, load, .. }: &Replayed) -> Chart {
        let mut chart = Chart::over_time(Canvas::Svg, &format!("{load}: demand, and each scaler's capacity (UTC)"));
        let skipped = comparison.demand.len().saturating_sub(DRAWN_STEPS);
        let mut line = |name, colour, values: &[f64]| {
            let times = (comparison.first..).map(|tick| self.total.grid.second(tick) as f64);
            chart.line(name, colour, times.zip(values.iter().copied()).skip(skipped));
        };
        line("demand", MEASURED, &comparison.demand);
        comparison.reactive.iter().for_each(|[best, _]| line("reactive", COLOURS[1], &best.run.room));
        line("led by the forecast", COLOURS[0], &comparison.led.room);
        chart
    }
}
