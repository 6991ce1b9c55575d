//! What a history holds, and how its loads depend on each other.

use rayon::prelude::*;
use serde::Serialize;

use super::sfe::dependence;
use crate::history::{History, Series, Tick};

/// The paper's window for its first figure.
pub const MIC_WINDOW: usize = 228;
/// For all pairs together. Beyond it, the windows are spread evenly.
const MOST_WINDOWS: usize = 12_000;
pub const MIC_BINS: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Statistics {
    pub samples: usize,
    /// Steps without a sample, between a series' first and its last.
    pub gaps: usize,
    pub longest_gap: usize,
    pub mean: f64,
    pub deviation: f64,
    pub min: f32,
    pub max: f32,
}

impl Statistics {
    /// Over the samples of all `series`; `None` if there is none.
    pub fn of<'a>(series: impl Iterator<Item = &'a Series> + Clone) -> Option<Self> {
        let all = series.clone().flat_map(Series::values);
        let values = all.clone().filter(|value| !value.is_nan()).map(|&value| f64::from(value));
        let (samples, min, max) =
            (values.clone().count(), values.clone().reduce(f64::min)?, values.clone().reduce(f64::max)?);
        let mean = values.clone().sum::<f64>() / samples as f64;
        let deviation = (values.map(|value| (value - mean).powi(2)).sum::<f64>() / samples as f64).sqrt();
        let gaps = series.flat_map(|series| series.values().split(|value| !value.is_nan()));
        Some(Self {
            samples,
            gaps: all.count() - samples,
            longest_gap: gaps.map(<[f32]>::len).max()?,
            mean,
            deviation,
            min: min as f32,
            max: max as f32,
        })
    }
}

/// The MIC of two loads, over the windows of all VMs.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Dependence {
    pub loads: [String; 2],
    pub windows: usize,
    pub mean: f64,
    pub p10: f64,
    pub p50: f64,
    pub p90: f64,
    /// For equal bins from 0 to 1.
    pub density: [f64; MIC_BINS],
    /// The share of the windows up to each bin's end.
    pub distribution: [f64; MIC_BINS],
}

impl Dependence {
    /// For each pair that has a window. A window with over a tenth of gaps is left out.
    pub fn all(history: &History) -> Vec<Self> {
        let pairs: Vec<[usize; 2]> = (0..history.loads.len()).flat_map(|b| (0..b).map(move |a| [a, b])).collect();
        pairs.iter().filter_map(|&pair| Self::of(history, pair, (MOST_WINDOWS / pairs.len()).max(100))).collect()
    }

    fn of(history: &History, pair: [usize; 2], most: usize) -> Option<Self> {
        let windows = history.vms.values().flat_map(|vm| {
            let both = pair.map(|load| &vm[load]);
            let [first, second] = both.map(Series::ticks);
            (first.start.max(second.start) + MIC_WINDOW as Tick - 1..first.end.min(second.end))
                .map(move |end| (both, end))
        });
        let is_whole = |&(both, end): &([&Series; 2], Tick)| {
            let known =
                |series: &Series| (end + 1 - MIC_WINDOW as Tick..=end).filter_map(|tick| series.get(tick)).count();
            both.iter().all(|series| series.current(end).is_some() && 10 * known(series) >= 9 * MIC_WINDOW)
        };
        let windows: Vec<_> = windows.clone().step_by(windows.count().div_ceil(most).max(1)).filter(is_whole).collect();
        let of_some = |windows: &[([&Series; 2], Tick)]| {
            dependence(windows.len(), MIC_WINDOW, |window, values| {
                let (both, end) = windows[window];
                values.extend(both.iter().flat_map(|series| series.bridged(end, MIC_WINDOW)).map(|(_, value)| value));
            })
        };
        let mut mics: Vec<f64> = windows.par_chunks(64).flat_map_iter(of_some).map(f64::from).collect();
        mics.sort_unstable_by(f64::total_cmp);
        let (last, count) = (mics.len().checked_sub(1)?, mics.len() as f64);
        let [p10, p50, p90] = [0.1, 0.5, 0.9].map(|level| mics[(level * last as f64).round() as usize]);
        let up_to = |edge: usize| {
            mics.partition_point(|mic| ((mic * MIC_BINS as f64) as usize).min(MIC_BINS - 1) < edge) as f64 / count
        };
        Some(Self {
            loads: pair.map(|load| history.loads[load].name.clone()),
            windows: mics.len(),
            mean: mics.iter().sum::<f64>() / count,
            p10,
            p50,
            p90,
            density: std::array::from_fn(|bin| (up_to(bin + 1) - up_to(bin)) * MIC_BINS as f64),
            distribution: std::array::from_fn(|bin| up_to(bin + 1)),
        })
    }
}
