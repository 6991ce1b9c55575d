//! Data and settings at the edges of what users bring.

use super::*;

fn wave(steps: usize, level: f32, swing: f32) -> Vec<f32> {
    (0..steps).map(|step| level + swing * (step as f32 / 7.0).sin()).collect()
}

#[track_caller]
fn assert_near(steps: &[Step], level: f32, margin: f32) {
    for step in steps {
        assert!(
            [step.mean, step.quantile(0.1), step.quantile(0.9)].iter().all(|value| (value - level).abs() <= margin),
            "{step:?}"
        );
    }
}

#[test]
fn zeros_constants_and_far_apart_magnitudes_stay_where_they_are() {
    let history = history(
        ["cpu", "network"],
        &[
            ("off", [vec![0.0; 600], vec![0.0; 600]]),
            ("steady", [vec![0.37; 600], wave(600, 5.0, 1.0)]),
            ("extreme", [wave(600, 0.004, 0.001), wave(600, 1e10, 1e9)]),
            ("overflowing", [vec![0.5; 600], wave(600, 1.7e38, 1.6e38)]),
        ],
    );
    for method in METHODS {
        let model = train(&history, &quick(method));
        let outlook = outlook(&history, &Model::from_bytes(&model.to_bytes()).unwrap(), 12);
        assert_near(steps(&outlook, "off", 0), 0.0, 0.0);
        assert_near(steps(&outlook, "off", 1), 0.0, 0.0);
        assert_near(steps(&outlook, "steady", 0), 0.37, 0.0);
        assert_near(steps(&outlook, "extreme", 0), 0.004, 0.003);
        assert_near(steps(&outlook, "extreme", 1), 1e10, 3e9);
        assert_near(steps(&outlook, "overflowing", 1), 1.7e38, 1.8e38);
    }
}

#[test]
fn gaps_are_never_zeros_and_stop_no_other_series() {
    let with_gap = |gap: std::ops::Range<usize>| {
        let mut values = wave(900, 0.6, 0.05);
        values[gap].fill(f32::NAN);
        values
    };
    let history = history(
        ["cpu", "disk"],
        &[
            ("late", [with_gap(898..900), with_gap(898..900)]),
            ("holed", [with_gap(820..892), with_gap(0..0)]),
            ("diskless", [with_gap(0..0), vec![]]),
            ("new", [with_gap(0..899), with_gap(0..890)]),
            ("gone", [with_gap(897..900), with_gap(500..900)]),
        ],
    );
    for method in METHODS {
        let outlook = outlook(&history, &train(&history, &quick(method)), 12);
        assert_eq!(outlook.vms.keys().collect::<Vec<_>>(), ["diskless", "holed", "late", "new"]);
        assert_eq!(outlook.vms["diskless"][1], None);
        outlook.vms.values().flatten().flatten().for_each(|prediction| assert_near(&prediction.steps, 0.6, 0.2));
        let new = outlook.vms["new"][0].as_ref().unwrap().source;
        assert!(method == Method::Fleet || new == Source::Baseline);
    }
}

#[test]
fn a_forecast_follows_a_new_level() {
    let before = history(["cpu"], &[("vm", [wave(1_500, 0.2, 0.02)])]);
    let after = history(["cpu"], &[("vm", [[wave(1_500, 0.2, 0.02), wave(100, 0.6, 0.02)].concat()])]);
    for method in METHODS {
        assert_near(steps(&outlook(&after, &train(&before, &quick(method)), 12), "vm", 0), 0.6, 0.08);
    }
}

#[test]
fn any_shape_gives_ordered_quantiles_within_the_bounds() {
    let names = ["cpu", "memory", "a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l", "m", "n", "o"];
    let clipped =
        |load: usize| wave(1_200, 0.5, 0.3 + load as f32 / 2.0).iter().map(|value| value.clamp(0.0, 1.0)).collect();
    let mut history = history(names, &[("vm", std::array::from_fn(clipped))]);
    for (loads, window, horizon, step) in [(17, 8, 3, "5m"), (3, 2, 288, "1h"), (2, 64, 1, "15s"), (1, 5, 13, "7m")] {
        history.keep_loads(|load| names[..loads].contains(&load.name.as_str()));
        history.grid.step = step.parse().unwrap();
        for method in METHODS {
            let outlook = outlook(
                &history,
                &train(&history, &Settings { window, horizon, steps: Some(2), ..quick(method) }),
                horizon,
            );
            for (index, load) in history.loads.iter().enumerate() {
                assert_eq!(steps(&outlook, "vm", index).len(), horizon);
                for step in steps(&outlook, "vm", index) {
                    let quantiles = [0.1, 0.5, 0.6, 0.9, 0.95, 0.99].map(|level| step.quantile(level));
                    assert!(
                        quantiles.is_sorted()
                            && quantiles
                                .iter()
                                .chain([&step.mean])
                                .all(|&value| load.clamp(value.into()) == f64::from(value))
                    );
                }
            }
        }
    }
}

#[test]
fn no_forecast_depends_on_a_sample_after_its_origin() {
    let whole = fleet(3, 9);
    let origin = whole.origin().unwrap() - 300;
    let (mut known, mut changed) = (whole.clone(), whole.clone());
    known.keep(0..origin + 1);
    changed.vms.values_mut().flatten().for_each(|series| {
        series.filter_map(|tick, value| {
            (tick <= origin || tick % 3 > 0).then_some(if tick > origin { 0.9 } else { value })
        })
    });
    let [fleet, per_vm] = METHODS.map(|method| train(&known, &Settings { horizon: 30, ..quick(method) }));
    for forecaster in
        [&fleet as &dyn Forecaster, &per_vm, &Fleet::pretrained(8), &Baseline::LastValue, &Baseline::Seasonal]
    {
        let [real, fake] = [&whole, &changed].map(|history| {
            let mut rows = Vec::new();
            Backtest { history, origins: vec![origin], horizon: 30, memory: usize::MAX }
                .run(forecaster, |row| rows.push(row.prediction))
                .unwrap();
            rows
        });
        assert_eq!(real, fake);
        assert_eq!(real, outlook(&known, forecaster, 30).vms.into_values().flatten().flatten().collect::<Vec<_>>());
    }
}
