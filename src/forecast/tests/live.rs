use rand::Rng;

use super::super::settings::random;
use super::*;

/// Goes through `origins` as the operator would.
fn follow(
    ledger: &mut Ledger,
    all: &History,
    forecaster: &dyn Forecaster,
    origins: impl Iterator<Item = i64>,
    horizon: usize,
) {
    for origin in origins {
        let mut known = all.clone();
        known.keep(0..origin + 1);
        ledger.record(&known, &outlook(&known, forecaster, horizon));
    }
}

#[test]
fn each_step_is_scored_once_when_its_time_has_come() {
    let rising = history(["load"], &[("a", [(0..50).map(|step| step as f32).collect()])]);
    let mut ledger = Ledger::default();
    follow(&mut ledger, &rising, &Baseline::LastValue, [20, 20].into_iter(), 2);
    assert_eq!(ledger.accuracy(0), None);
    follow(&mut ledger, &rising, &Baseline::LastValue, [21, 21].into_iter(), 2);
    let exact = Accuracy { error: 1.0, last_value_error: 1.0, p90_coverage: 1.0, vm_error_ratio: Some(1.0) };
    assert_eq!(ledger.accuracy(0), Some(exact));
    // Misses of 1, of 1 and 2, and after a silence of 2, 1 and 2.
    follow(&mut ledger, &rising, &Baseline::LastValue, [22, 30].into_iter(), 2);
    assert!((ledger.accuracy(0).unwrap().error - 2.5_f64.sqrt()).abs() < 0.02);
}

#[test]
fn a_model_has_drifted_when_its_pattern_is_gone_and_not_before() {
    let mut random = random(0, "", "");
    let value = |step: usize| if step < 1_100 { 0.2 + 0.6 * f32::from(step % 6 < 2) } else { 0.5 } + 0.05 * random.random::<f32>();
    let all = history(["cpu"], &[("a", [(0..1_300).map(value).collect()])]);
    let mut known = all.clone();
    known.keep(0..1_000);
    let (model, mut ledger) = (train(&known, &quick(Method::Fleet)), Ledger::default());
    follow(&mut ledger, &all, &model, 1_000..1_099, 12);
    assert!(!ledger.has_drifted(&model) && ledger.accuracy(0).unwrap().vm_error_ratio < Some(0.3));
    follow(&mut ledger, &all, &model, 1_099..1_200, 12);
    assert!(ledger.has_drifted(&model));
    ledger.change_model();
    assert!(!ledger.has_drifted(&model) && ledger.accuracy(0).is_some());
}
