//! An autoscaler run over a fleet's past total, in a closed loop.
//!
//! The recorded total is the demand. The scaler and the forecaster see only what a pool of their
//! own choosing would have shown: the demand plus each VM's idle load, cut off at the pool's capacity.

use super::Result;
use super::prediction::{Case, Forecaster, Subject};
use crate::history::{History, Series, Span, TOTAL, Tick};

/// The reactive scaler's stabilisation windows to try, in minutes.
const WINDOWS: [i64; 10] = [0, 5, 15, 30, 60, 120, 240, 480, 960, 1_440];
/// The reactive scaler may spend this much more, so that it never loses for want of a few hours.
const LEEWAY: f64 = 1.002;
const MOST_REPLAYED_STEPS: Tick = 20_000;
/// The replay ends where the demand is unknown for longer.
const LONGEST_GAP: Span = Span::from_days(1);

#[derive(Clone, Copy, Debug)]
pub struct Pool {
    /// The load that one VM can carry.
    pub capacity: f64,
    /// The utilisation that the scaler aims for.
    pub target: f64,
    /// The share of its capacity that a VM uses when idle.
    pub idle: f64,
    pub boot_delay: Span,
    /// How long the led scaler waits before it scales down.
    pub stabilisation: Span,
}

/// One scaler's run, by step.
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// The demand that the pool could have met.
    pub room: Vec<f64>,
    pub vm_hours: f64,
    pub hours_short: f64,
    /// As a share of all demand.
    pub unmet: f64,
}

#[derive(Clone, Debug)]
pub struct Reactive {
    pub target: f64,
    pub window: Span,
    pub run: Run,
}

#[derive(Clone, Debug)]
pub struct Comparison {
    pub pool: Pool,
    pub first: Tick,
    pub demand: Vec<f64>,
    pub led: Run,
    /// With the same VM-hours, and settings chosen in hindsight: for the least unmet demand, and
    /// for the least time short. `None` if no reactive scaler spends as little.
    pub reactive: Option<[Reactive; 2]>,
}

pub struct Replay<'a> {
    /// Of one VM, from [`History::summed`].
    pub total: &'a History,
    pub load: usize,
    /// The first origin. Before it the pool scales reactively, which gives the forecaster its past.
    pub origin: Tick,
    pub pool: Pool,
    pub quantile: f32,
    pub peak_steps: usize,
    pub horizon: usize,
    pub memory: usize,
}

impl Replay<'_> {
    /// `None` if there is no demand after the origin.
    pub fn run(&self, forecaster: &dyn Forecaster) -> Result<Option<Comparison>> {
        let Some(mut seen) = self.total.vms.values().next().cloned() else { return Ok(None) };
        let recorded = std::mem::take(&mut seen[self.load]);
        let mut end = self.origin + 1;
        for (tick, _) in recorded.samples().filter(|&(tick, _)| tick > self.origin) {
            if tick - end > self.total.grid.steps_in(LONGEST_GAP) as Tick || tick >= self.origin + MOST_REPLAYED_STEPS {
                break;
            }
            end = tick + 1;
        }
        let ticks = recorded.ticks().start..end;
        // Nobody knows the demand in a gap, so it stays as it was.
        let held = |last: &mut f64, tick| {
            *last = recorded.get(tick).map_or(*last, |value| f64::from(value).max(0.0));
            Some(*last)
        };
        let demand: Vec<f64> = ticks.clone().scan(0.0, held).collect();
        let from = usize::try_from(self.origin + 1 - ticks.start).unwrap_or(0).clamp(1, demand.len().max(1));
        if demand.iter().skip(from).sum::<f64>() <= 0.0 {
            return Ok(None);
        }

        let led = self.simulate(&demand, from, self.pool.target, self.pool.stabilisation, |step, observed| {
            let origin = ticks.start + step as Tick;
            seen[self.load].merge(Series::new(origin, vec![observed as f32]));
            if step + 1 < from {
                return Ok(0.0);
            }
            let subject = Subject { name: TOTAL, grid: self.total.grid, loads: &self.total.loads, series: &seen };
            let case = Case { subject, load: self.load, origin, memory: self.memory };
            Ok(forecaster.predict(&[case], self.horizon)?[0].peak(self.quantile, self.peak_steps).into())
        })?;
        let mut rivals = Vec::new();
        for window in WINDOWS.map(Span::from_minutes) {
            rivals.extend(self.spending(&demand, from, window, led.vm_hours)?);
        }
        let best =
            |figure: fn(&Run) -> f64| rivals.iter().min_by(|a, b| figure(&a.run).total_cmp(&figure(&b.run))).cloned();
        let reactive = best(|run| run.unmet).zip(best(|run| run.hours_short)).map(Into::into);
        Ok(Some(Comparison {
            pool: self.pool,
            first: ticks.start + from as Tick,
            demand: demand[from..].to_vec(),
            led,
            reactive,
        }))
    }

    /// The reactive scaler with the lowest target that stays within `vm_hours`.
    fn spending(&self, demand: &[f64], from: usize, window: Span, vm_hours: f64) -> Result<Option<Reactive>> {
        let (mut low, mut high, mut found) = (self.pool.idle, 1.0, None);
        for _ in 0..14 {
            let target = low.midpoint(high);
            let run = self.simulate(demand, from, target, window, |_, _| Ok(0.0))?;
            if run.vm_hours <= LEEWAY * vm_hours {
                (high, found) = (target, Some(Reactive { target, window, run }));
            } else {
                low = target;
            }
        }
        Ok(found)
    }

    /// Scales as the HPA does, on the higher of the observed load and what `peak` makes of it.
    /// The figures count the steps from `from` on.
    fn simulate(
        &self,
        demand: &[f64],
        from: usize,
        target: f64,
        window: Span,
        mut peak: impl FnMut(usize, f64) -> Result<f64>,
    ) -> Result<Run> {
        let Pool { capacity, idle, boot_delay, .. } = self.pool;
        let [boot, window] = [boot_delay, window].map(|span| self.total.grid.steps_in(span));
        let hours = self.total.grid.step.seconds() as f64 / 3_600.0;
        let start = (demand[0] / capacity / (target - idle)).ceil().max(1.0);
        let (mut wanted, mut ordered, mut run) = (Vec::new(), vec![start], Run::default());
        let newest =
            |list: &[f64], count: usize, pick: fn(f64, f64) -> f64| list.iter().rev().take(count).copied().reduce(pick);
        for (step, &demand) in demand.iter().enumerate() {
            // A VM is paid for from its order, and works once it has booted.
            let ready = newest(&ordered, boot + 1, f64::min).unwrap_or(start);
            let room = ready * capacity * (1.0 - idle);
            if step >= from {
                run.room.push(room);
                run.vm_hours += hours * ordered[step];
                run.hours_short += if demand > room { hours } else { 0.0 };
                run.unmet += (demand - room).max(0.0);
            }
            let observed = demand.min(room) + ready * capacity * idle;
            wanted.push((observed.max(peak(step, observed)?) / capacity / target).ceil().max(1.0));
            ordered.push(newest(&wanted, window + 1, f64::max).unwrap_or(start));
        }
        Ok(Run { unmet: run.unmet / demand[from..].iter().sum::<f64>(), ..run })
    }
}
