//! The methods as a whole.

mod awkward;
mod gradients;
mod live;
mod mic;
mod models;
mod replay;
mod rivals;
mod skill;

use super::*;
use crate::history::example;
use crate::history::{Grid, History, Load, Series};

const STEP: Span = Span::from_minutes(5);
const METHODS: [Method; 2] = [Method::Fleet, Method::PerVm];

/// Enough training to change the weights, and no more.
fn quick(method: Method) -> Settings {
    Settings {
        method,
        window: 8,
        horizon: 12,
        delta: 0.1,
        seed: 0,
        steps: Some(12),
        batch_size: Some(16),
        experiment: Experiment::default(),
    }
}

fn fleet(vms: usize, days: i64) -> History {
    example::fleet(vms, STEP, Span::from_days(days), example::END)
}

/// A history from tick 0, with NaN for a gap.
fn history<const N: usize>(loads: [&str; N], vms: &[(&str, [Vec<f32>; N])]) -> History {
    let mut history = History::new(Grid::aligned(STEP), loads.map(Load::named).into());
    history.vms.extend(
        vms.iter().map(|(name, vm)| (name.to_string(), vm.clone().map(|values| Series::new(0, values)).into())),
    );
    history
}

fn train(history: &History, settings: &Settings) -> Model {
    Model::train(history, settings, None, &Workplace::default()).unwrap()
}

fn outlook(history: &History, forecaster: &dyn Forecaster, horizon: usize) -> Outlook {
    Outlook::new(history, forecaster, horizon).unwrap().unwrap()
}

fn steps<'a>(outlook: &'a Outlook, vm: &str, load: usize) -> &'a [Step] {
    &outlook.vms[vm][load].as_ref().unwrap().steps
}
