//! The flags of a backtest's autoscaler.

use anyhow::{Context, Result, ensure};
use clap::Args;

use crate::api::Plan;
use crate::forecast::{Comparison, Forecaster, Pool, Replay, Statistics};
use crate::history::{History, Span};

/// In a smaller pool, rounding up to whole VMs would drown every other effect.
const FEWEST_VMS: usize = 10;

#[derive(Args)]
#[command(next_help_heading = "The replayed autoscaler")]
pub struct ReplayFlags {
    /// Leave out the replay
    #[arg(long)]
    no_replay: bool,
    /// The load to scale on [default: cpu, or else the first]
    #[arg(long, value_name = "LOAD")]
    scale_on: Option<String>,
    /// The utilisation to aim for
    #[arg(long, value_name = "SHARE", default_value_t = 0.7)]
    target_utilisation: f64,
    /// From ordering a VM until it takes load [default: the lead time]
    #[arg(long, value_name = "DURATION")]
    boot_delay: Option<Span>,
    /// How long the scaler waits before it scales down; the default is the HPA's
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    stabilisation: Span,
    /// The share of a VM that it uses when idle
    #[arg(long, value_name = "SHARE", default_value_t = 0.05)]
    idle_cost: f64,
    /// The load that one VM carries [default: such that the mean load needs the fleet's VMs, or 10]
    #[arg(long, value_name = "LOAD")]
    vm_capacity: Option<f64>,
}

impl ReplayFlags {
    /// Fails before any training if a flag is wrong. Returns the place of the load to scale on.
    pub fn check(&self, history: &History) -> Result<usize> {
        ensure!(
            (0.05..1.0).contains(&self.target_utilisation),
            "--target-utilisation must be a share from 0.05 to below 1, such as 0.7"
        );
        ensure!(
            (0.0..self.target_utilisation).contains(&self.idle_cost),
            "--idle-cost must be from 0 to below --target-utilisation"
        );
        ensure!(
            self.vm_capacity.is_none_or(|capacity| capacity > 0.0 && capacity.is_finite()),
            "--vm-capacity must be above 0"
        );
        let place = |name: &str| history.loads.iter().position(|load| load.name.eq_ignore_ascii_case(name));
        Ok(match &self.scale_on {
            Some(name) => {
                place(name).with_context(|| format!("--scale-on names {name}, which is not among the loads"))?
            }
            None => place("cpu").unwrap_or(0),
        })
    }

    /// Replays `total` from the end of `known`. Returns the load's name with the result.
    pub fn run(
        &self,
        known: &History,
        total: &History,
        forecaster: &dyn Forecaster,
        plan: &Plan,
        memory: usize,
    ) -> Result<Option<(String, Comparison)>> {
        let Some(origin) = known.origin().filter(|_| !self.no_replay) else { return Ok(None) };
        let load = self.check(known)?;
        let (target, idle) = (self.target_utilisation, self.idle_cost);
        let fitting = || {
            let mean = Statistics::of([&known.totals()[load]].into_iter())?.mean;
            Some(mean / (target - idle) / known.live_vms().count().max(FEWEST_VMS) as f64)
                .filter(|&capacity| capacity > 0.0)
        };
        let Some(capacity) = self.vm_capacity.or_else(fitting) else { return Ok(None) };
        let boot_delay = self.boot_delay.unwrap_or(plan.lead_time);
        let pool = Pool { capacity, target, idle, boot_delay, stabilisation: self.stabilisation };
        let (quantile, peak_steps, horizon) = (plan.quantile, plan.peak_steps(), plan.settings.horizon);
        let replay = Replay { total, load, origin, pool, quantile, peak_steps, horizon, memory };
        Ok(replay.run(forecaster)?.map(|comparison| (known.loads[load].name.clone(), comparison)))
    }
}
