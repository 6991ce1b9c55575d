//! A generated fleet to try the product on. None of it was measured on a real machine.

use std::f32::consts::TAU;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use crate::history::{Grid, History, Load, Series, Span};

/// Monday 15 January 2024, 07:30 UTC: the offices are about to open.
pub const END: i64 = 1_705_303_800;

/// `vms` VMs with `span` of CPU and memory, up to the Unix time `end`. Two of every three are web
/// servers that follow office hours, and the third runs a job every two hours.
pub fn fleet(vms: usize, step: Span, span: Span, end: i64) -> History {
    let grid = Grid::aligned(step);
    let first = grid.floor(end) + 1 - grid.steps_in(span) as i64;
    let mut history = History::new(grid, vec![Load::named("cpu"), Load::named("memory")]);
    for number in 1..=vms {
        let mut random = ChaCha8Rng::seed_from_u64(number as u64);
        let (kind, demand): (_, fn(i64) -> f32) =
            if number % 3 == 0 { ("batch", timed_job) } else { ("web", office_hours) };
        let (size, mut drift, mut cache) = (random.random_range(0.5..0.7), 0.0, 0.0);
        let sample = |tick| {
            let [slow, fast, other] = [(); 3].map(|()| random.sample::<f32, _>(StandardNormal));
            drift = 0.95 * drift + 0.015 * slow;
            let cpu = 0.08 + size * demand(grid.second(tick)) * (1.0 + drift) + 0.015 * fast;
            cache = 0.85 * cache + 0.15 * cpu;
            (cpu.clamp(0.0, 1.0), 0.3 + 0.5 * cache + 0.004 * other)
        };
        let (cpu, memory) = (first..=grid.floor(end)).map(sample).unzip();
        history.vms.insert(format!("{kind}-{number}"), vec![Series::new(first, cpu), Series::new(first, memory)]);
    }
    history
}

fn office_hours(second: i64) -> f32 {
    let hour = second.rem_euclid(86_400) as f32 / 3_600.0;
    // The Unix epoch was a Thursday.
    let weekend = matches!(second.div_euclid(86_400).rem_euclid(7), 2 | 3);
    let open = ((hour - 7.75) * 2.0).clamp(0.0, 1.0) * (18.0 - hour).clamp(0.0, 1.0);
    open * (0.9 + 0.1 * (TAU * (hour - 10.0) / 5.0).cos()) * if weekend { 0.1 } else { 1.0 }
}

fn timed_job(second: i64) -> f32 {
    f32::from(second.rem_euclid(7_200) < 1_200)
}
