//! The methods learn what can be learnt.

use super::*;

#[test]
fn a_vms_network_learns_a_sine_wave() {
    let cpu = (0..2_000).map(|step| 0.5 + 0.5 * (step as f32).sin()).collect();
    let whole = history(["cpu", "memory"], &[("vm", [cpu, vec![0.5; 2_000]])]);
    let mut known = whole.clone();
    known.keep(0..1_500);
    let model = train(&known, &Settings { horizon: 1, steps: None, batch_size: None, ..quick(Method::PerVm) });
    let mut worst = 0.0_f32;
    let compare = |row: BacktestRow| {
        let truth = whole.vms["vm"][usize::from(row.load.name == "memory")].get(row.origin + 1).unwrap();
        worst = worst.max((row.prediction.steps[0].mean - truth).abs());
    };
    Backtest::new(&whole, 1_499, 1, 1).run(&model, compare).unwrap();
    assert!(worst < 0.01, "{worst}");
}

#[test]
fn the_pretrained_forecast_rises_before_the_office_opens_and_the_job_starts() {
    // At 07:30, on a Monday, a Saturday and a Wednesday. Both loads rise within the hour.
    for (days_back, open) in [(0, true), (2, false), (5, true)] {
        let history = example::fleet(3, STEP, Span::from_days(14), example::END - days_back * 86_400);
        let outlook = outlook(&history, &Fleet::pretrained(8), 12);
        let (web, batch) = (steps(&outlook, "web-1", 0), steps(&outlook, "batch-3", 0));
        assert!(web[0].quantile(0.9) < 0.15 && batch[3].quantile(0.9) < 0.15);
        assert!(batch[6].quantile(0.5) > 0.5, "{:?}", batch[6]);
        assert!(
            if open { web[11].quantile(0.5) > 0.45 } else { web[11].quantile(0.5) < 0.25 },
            "{days_back}: {:?}",
            web[11]
        );
    }
}

#[test]
fn the_pretrained_forecast_improves_as_the_history_grows() {
    let whole = fleet(3, 16);
    let origins: Vec<_> = (0..60).map(|back| whole.origin().unwrap() - 12 - 23 * back).collect();
    let misses = [12, 288, 10 * 288].map(|length| {
        let miss = |&origin: &i64| {
            let mut known = whole.clone();
            known.keep(origin + 1 - length..origin + 1);
            let outlook = outlook(&known, &Fleet::pretrained(8), 12);
            let vms = whole
                .vms
                .iter()
                .map(|(name, vm)| (steps(&outlook, name, 0)[11].mean - vm[0].get(origin + 12).unwrap()).abs());
            vms.sum::<f32>()
        };
        origins.iter().map(miss).sum::<f32>()
    });
    assert!(misses[0] > misses[1] && misses[1] > misses[2], "{misses:?}");
}

#[test]
fn a_series_that_a_baseline_forecasts_better_gets_that_baseline() {
    // One week of noise, repeated exactly: nothing can match repeating last week.
    let mut history = fleet(2, 15);
    let noise = |step: i64| ((step.rem_euclid(2_016) as f32 * 12.9898).sin() * 43_758.547).fract().abs();
    history.vm_mut("web-1")[0].filter_map(|tick, _| Some(noise(tick)));
    let outlook = outlook(&history, &train(&history, &quick(Method::Fleet)), 12);
    let sources = outlook.vms.values().flatten().flatten().map(|prediction| prediction.source == Source::Baseline);
    assert_eq!(sources.collect::<Vec<_>>(), [true, false, false, false]);
    assert_eq!(steps(&outlook, "web-1", 0)[0].mean, noise(outlook.origin + 1));
}

#[test]
fn a_saturday_stays_low_and_a_load_test_does_not_return_the_next_day() {
    let saturday = example::END - 2 * 86_400;
    let office = example::fleet(1, STEP, Span::from_days(28), saturday);
    let mut tested = example::fleet(1, STEP, Span::from_days(14), example::END - 4 * 3_600);
    let yesterday = tested.origin().unwrap() - 288;
    tested.vm_mut("web-1")[0]
        .filter_map(|tick, value| Some(if (yesterday + 2..yesterday + 26).contains(&tick) { 1.0 } else { value }));
    for history in [office, tested] {
        let outlook = outlook(&history, &Fleet::pretrained(8), 12);
        assert!(
            steps(&outlook, "web-1", 0).iter().all(|step| step.mean < 0.25 && step.quantile(0.5) < 0.2),
            "{outlook:?}"
        );
    }
}
