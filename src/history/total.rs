//! The sum of a load over VMs that come, go and miss scrapes.
//!
//! When a VM falls silent, the sum itself tells what happened. If the others take up its load at
//! once, it left a pool, and counting it would count that load twice. If the load vanishes with
//! it, it is probably still there and unseen.
//!
//! A VM's first and last samples cover only a part of a step. A rate is low there by just as much,
//! but a ratio is not, and would count load twice. So they count only as far as they make no spike.

use std::ops::Range;

use super::{Grid, MISSED_STEPS, Series, Span, Tick};

/// Longer than a monitoring outage usually is, and shorter than a night switched off.
const LONGEST_FILLED_HOLE: Span = Span::from_hours(6);

/// A tick on which no VM has a sample is a gap.
pub(super) fn sum(members: &[&Series], ticks: Range<Tick>, grid: Grid) -> Series {
    let index = |tick: Tick| (tick - ticks.start) as usize;
    let mut seen = vec![f64::NAN; index(ticks.end)];
    let mut silenced = vec![0.0; seen.len()];
    for series in members {
        for (tick, value) in series.samples() {
            let sum = &mut seen[index(tick)];
            *sum = if sum.is_nan() { 0.0 } else { *sum } + f64::from(value);
        }
        for hole in holes(series, ticks.end) {
            silenced[index(hole.ticks.start)] += hole.before;
        }
    }

    let noise = usual_change(&seen);
    let mut total = seen.clone();
    let mut partial = vec![0.0; seen.len()];
    for (tick, value) in members.iter().filter_map(|series| series.samples().next()) {
        partial[index(tick)] += f64::from(value);
    }
    for hole in members.iter().flat_map(|series| holes(series, ticks.end)) {
        let start = index(hole.ticks.start);
        let lost = seen[start - 1] - seen[start];
        let stands_out = silenced[start] > 4.0 * noise;
        let longest = match hole.after {
            _ if stands_out && lost < silenced[start] / 2.0 => 0,
            Some(_) if stands_out => grid.steps_in(LONGEST_FILLED_HOLE),
            _ => MISSED_STEPS as usize,
        };
        if hole.ticks.clone().count() <= longest {
            let filling = hole.after.map_or(hole.before, |after| hole.before.midpoint(after));
            total[start..index(hole.ticks.end)].iter_mut().for_each(|sum| *sum += filling);
        } else {
            partial[start - 1] += hole.before;
            hole.after.into_iter().for_each(|after| partial[index(hole.ticks.end)] += after);
        }
    }
    for tick in (1..total.len()).filter(|&tick| partial[tick] > 0.0) {
        let (before, others) = (total[tick - 1], total[tick] - partial[tick]);
        // At the newest step, only the others' relief shows that newcomers brought no load of their own.
        let after = total.get(tick + 1).copied().or((before - others > 4.0 * noise).then_some(before));
        if let Some(after) = after.filter(|after| !after.is_nan() && !before.is_nan()) {
            total[tick] = total[tick].min(before.max(after).max(others));
        }
    }
    Series::new(ticks.start, total.into_iter().map(|sum| sum as f32).collect())
}

struct Hole {
    ticks: Range<Tick>,
    before: f64,
    /// `None` while the VM has not come back.
    after: Option<f64>,
}

fn holes(series: &Series, end: Tick) -> impl Iterator<Item = Hole> + '_ {
    let following = series.samples().skip(1).map(|(tick, value)| (tick, Some(f64::from(value))));
    let pairs = series.samples().zip(following.chain([(end, None)]));
    pairs
        .map(|((tick, before), (next, after))| Hole { ticks: tick + 1..next, before: before.into(), after })
        .filter(|hole| !hole.ticks.is_empty())
}

/// The median size of a change from one step to the next.
fn usual_change(values: &[f64]) -> f64 {
    let mut changes: Vec<f64> = values.windows(2).map(|pair| (pair[1] - pair[0]).abs()).collect();
    changes.retain(|change| !change.is_nan());
    changes.sort_unstable_by(f64::total_cmp);
    changes.get(changes.len() / 2).copied().unwrap_or(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The total of `vms` VMs over 300 five-minute steps.
    fn total(vms: usize, value: impl Fn(usize, usize) -> Option<f32>) -> Series {
        let series = |vm| Series::new(0, (0..300).map(|tick| value(vm, tick).unwrap_or(f32::NAN)).collect());
        let fleet: Vec<Series> = (0..vms).map(series).collect();
        sum(&fleet.iter().collect::<Vec<_>>(), 0..300, Grid::aligned(Span::from_minutes(5)))
    }

    fn assert_steady(total: &Series, level: f32) {
        assert_eq!(total.ticks(), 0..300);
        for (tick, value) in total.values().iter().enumerate() {
            assert!((value - level).abs() < 1e-4, "{value} at tick {tick}");
        }
    }

    #[test]
    fn steady_demand_is_steady_while_a_pool_grows_and_shrinks_under_the_same_names() {
        let size = |tick: usize| if tick / 23 % 2 == 1 { 10 } else { 60 };
        assert_steady(&total(60, |vm, tick| (vm < size(tick)).then(|| 6.0 / size(tick) as f32)), 6.0);
    }

    #[test]
    fn steady_demand_is_steady_when_vms_come_and_go_within_a_step() {
        // Fifty VMs live for half of the steps 100, 200 and 299, which they report as a ratio or a rate.
        for partial in [0.1, 0.05] {
            let value = |vm, tick| match tick {
                100 | 200 | 299 => Some(if vm < 10 { 0.35 } else { partial }),
                101..200 => Some(0.1),
                _ => (vm < 10).then_some(0.6),
            };
            assert_steady(&total(60, value), 6.0);
        }
    }

    #[test]
    fn a_new_vm_with_a_load_of_its_own_counts_at_once() {
        let total = total(3, |vm, tick| (tick >= [0, 100, 299][vm]).then_some(0.5));
        assert_eq!([99, 100, 298, 299].map(|tick| total.get(tick).unwrap()), [0.5, 1.0, 1.0, 1.5]);
    }

    #[test]
    fn a_hole_and_missed_newest_scrapes_are_filled() {
        let silent = |vm, tick| vm == 0 && (100..172).contains(&tick) || vm == 1 && tick >= 298;
        assert_steady(&total(3, |vm, tick| (!silent(vm, tick)).then_some(0.5)), 1.5);
    }

    #[test]
    fn a_vm_that_stays_silent_leaves_from_its_last_sample() {
        let total = total(2, |vm, tick| (vm == 0 || tick < 297).then_some(0.5));
        assert_eq!([296, 297, 299].map(|tick| total.get(tick)), [Some(1.0), Some(0.5), Some(0.5)]);
    }

    #[test]
    fn a_step_without_any_sample_is_a_gap() {
        assert_eq!(total(2, |_, tick| (tick != 7).then_some(0.5)).get(7), None);
    }
}
