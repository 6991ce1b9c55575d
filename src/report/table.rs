//! Tables for a terminal.

use tabled::builder::Builder;
use tabled::settings::object::Columns;
use tabled::settings::{Alignment, Padding, Style};

use super::Replayed;
use crate::api::status::{Forecast, LoadForecast, ModelStatus, Outcome, Source, Variant};
use crate::forecast::{Dependence, MIC_BINS, MIC_WINDOW, Score, Statistics};

/// Columns from `first_number` on are aligned to the right.
fn table<const N: usize>(header: [&str; N], first_number: usize, rows: impl Iterator<Item = [String; N]>) -> String {
    let mut builder = Builder::new();
    builder.push_record(header);
    rows.for_each(|row| builder.push_record(row));
    let mut table = builder.build();
    table.with(Style::empty()).with(Padding::zero()).modify(Columns::new(1..), Padding::new(3, 0, 0, 0));
    table.modify(Columns::new(first_number..), Alignment::right()).to_string()
}

/// A name may hold control characters.
fn shown(name: &str) -> String {
    name.replace(char::is_control, "\u{fffd}")
}

pub(super) fn number(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        ..1e-3 | 1e9.. => format!("{value:.2e}"),
        ..0.1 => format!("{value:.4}"),
        ..100.0 => format!("{value:.3}"),
        _ => format!("{value:.0}"),
    }
}

/// The total and each VM: the peak, and the mean at the first and the last step.
pub fn forecast(forecast: &Forecast) -> String {
    let row = |vm: &str, source: Source, (load, values): (&String, &LoadForecast)| {
        let last = values.mean.len() - 1;
        let [peak, next, mean, p10, p90] =
            [values.peak, values.mean[0], values.mean[last], values.p10[last], values.p90[last]].map(number);
        [shown(vm), shown(load), format!("{:?}", values.source.unwrap_or(source)), peak, next, mean, p10, p90]
    };
    let total = forecast.total.iter().map(|load| row("(total)", Source::Baseline, load));
    let vms = forecast.vms.iter().flat_map(|vm| vm.loads.iter().map(|load| row(&vm.name, vm.source, load)));
    let steps = forecast.total.values().next().map_or(0, |load| load.mean.len());
    let header = ["VM", "LOAD", "SOURCE", "PEAK", "NEXT STEP", "LAST STEP", "LAST P10", "LAST P90"];
    format!(
        "Forecast from {}, {steps} × {} ahead. The peak is the quantile's highest within the lead time.\n\n{}",
        forecast.origin,
        forecast.step,
        table(header, 3, total.chain(vms))
    )
}

pub fn model(model: &ModelStatus) -> String {
    let errors = &model.validation;
    // Where there is one network, its figure stands first.
    let only_enhanced = errors.enhanced.is_none() && model.variant == Variant::Enhanced;
    let figures = [
        (if only_enhanced { "enhanced network" } else { "plain network" }, Some(errors.plain)),
        ("enhanced network", errors.enhanced),
        ("pretrained network", errors.pretrained),
        ("last value", Some(errors.last_value)),
        ("seasonal", Some(errors.seasonal)),
    ];
    let rows = figures.into_iter().filter_map(|(name, error)| Some([name.to_owned(), format!("{:.4}", error?)]));
    let choice = match model.outcome {
        Outcome::Replaced => format!("The {:?} network is used", model.variant),
        Outcome::KeptPrevious | Outcome::KeptPretrained => {
            "Training did not improve on the network that it started from".into()
        }
    };
    let note = model.note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default();
    format!("{choice}{note}. Validation, by {}:\n\n{}", errors.measure, table(["FORECASTER", "ERROR"], 1, rows))
}

pub(super) const SCORE_HEADER: [&str; 5] = ["METHOD", "PINBALL", "RMSE", "P90 COVERS", "SERIES 5% WORSE"];

pub(super) fn score_row(method: &str, score: &Score) -> [String; 5] {
    let (pinball, rmse) = (format!("{:.3}", score.pinball), format!("{:.3}", score.rmse));
    let worse = format!("{} of {}", score.worse_series, score.series);
    [method.to_owned(), pinball, rmse, format!("{:.1}%", 100.0 * score.p90_covers), worse]
}

pub fn scores(scores: &[(String, Score)]) -> String {
    let table = table(SCORE_HEADER, 1, scores.iter().map(|(method, score)| score_row(method, score)));
    format!("Errors as ratios to repeating the last value; lower is better.\n\n{table}")
}

pub fn replay(replay: &Replayed) -> String {
    format!(
        "{}\n\n{}\n\n{}",
        shown(&replay.setting()),
        table(Replayed::HEADER, 1, replay.rows().into_iter()),
        replay.verdict()
    )
}

/// Each row has a VM and a load.
pub fn statistics(rows: &[(&str, &str, Statistics)]) -> String {
    let rows = rows.iter().map(|(vm, load, own)| {
        let [samples, gaps, longest] = [own.samples, own.gaps, own.longest_gap].map(|count| count.to_string());
        let precise = |value: f64| if (0.1..1.0).contains(&value) { format!("{value:.4}") } else { number(value) };
        let [mean, deviation, min, max] = [own.mean, own.deviation, own.min.into(), own.max.into()].map(precise);
        [shown(vm), shown(load), samples, gaps, longest, mean, deviation, min, max]
    });
    table(["VM", "LOAD", "SAMPLES", "GAPS", "LONGEST GAP", "MEAN", "DEVIATION", "MIN", "MAX"], 2, rows)
}

pub fn dependence(pairs: &[Dependence]) -> String {
    if pairs.is_empty() {
        return format!("MIC needs two loads of one VM with {MIC_WINDOW} steps in common.");
    }
    let rows = pairs.iter().map(|pair| {
        let [mean, p10, p50, p90] = [pair.mean, pair.p10, pair.p50, pair.p90].map(|mic| format!("{mic:.3}"));
        let highest = pair.density.into_iter().fold(0.0, f64::max);
        let bar =
            |density: f64| ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][(8.0 * density / highest).ceil() as usize];
        let density: [char; MIC_BINS] = pair.density.map(bar);
        [shown(&pair.loads.join(", ")), pair.windows.to_string(), mean, p10, p50, p90, density.iter().collect()]
    });
    let table = table(["LOADS", "WINDOWS", "MEAN", "P10", "P50", "P90", "DENSITY FROM 0 TO 1"], 1, rows);
    format!("MIC over windows of {MIC_WINDOW} steps. Independent loads give about 0.2, and 1 is a function.\n\n{table}")
}
