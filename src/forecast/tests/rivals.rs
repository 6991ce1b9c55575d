use rand::Rng;
use rand_distr::StandardNormal;

use super::super::settings::random;
use super::*;

const RIVALS: [Rival; 5] = [Rival::Linear, Rival::Arima, Rival::HoltWinters, Rival::Svr, Rival::BiLstm];

fn settings(horizon: usize) -> Settings {
    Settings { horizon, steps: Some(60), ..quick(Method::PerVm) }
}

fn forecasts(rival: Rival, history: &History, first: i64, horizon: usize) -> (Vec<Prediction>, Score) {
    let mut known = history.clone();
    known.keep(0..first + 1);
    let (rivals, mut all) = (Rivals::train(rival, &known, &settings(horizon), &()), Vec::new());
    let scored = Backtest::new(history, first, 1, horizon).run(&rivals, |row| all.push(row.prediction));
    (all, scored.unwrap().unwrap().all)
}

fn noise(count: usize) -> Vec<f32> {
    random(0, "", "").sample_iter(StandardNormal).take(count).collect()
}

#[test]
fn each_rival_learns_an_hourly_cycle_and_sees_nothing_after_an_origin() {
    let cycle =
        |(step, noise): (usize, f32)| 0.5 + 0.3 * (step as f32 * std::f32::consts::TAU / 12.0).sin() + 0.01 * noise;
    let mut values: Vec<f32> = noise(360).into_iter().enumerate().map(cycle).collect();
    values[100..110].fill(f32::NAN);
    let changed = [&values[..321], &[0.9; 39]].concat();
    for rival in RIVALS {
        let [(before, score), (after, _)] =
            [&values, &changed].map(|values| forecasts(rival, &history(["cpu"], &[("a", [values.clone()])]), 300, 3));
        assert!(score.rmse < 0.3, "{rival:?}: {score:?}");
        assert!(before[..=20] == after[..=20] && before[21] != after[21], "{rival:?}");
    }
}

#[test]
fn arima_comes_near_the_least_possible_error_of_its_own_process() {
    let noise = noise(3_000);
    let next = |value: &mut f32, [earlier, now]: &[f32; 2]| {
        *value = 0.8 * *value + now + 0.9 * earlier;
        Some(50.0 + *value)
    };
    let values: Vec<f32> = noise.array_windows().scan(0.0, next).collect();
    let (forecasts, _) = forecasts(Rival::Arima, &history(["load"], &[("a", [values.clone()])]), 1_999, 1);
    let ours: f32 =
        forecasts.iter().zip(&values[2_000..]).map(|(ours, truth)| (ours.steps[0].mean - truth).powi(2)).sum();
    assert!(ours < 1.03 * noise[2_001..].iter().map(|noise| noise * noise).sum::<f32>());
}

#[test]
fn a_short_or_constant_series_gets_the_last_value() {
    let short = [vec![f32::NAN; 280], vec![0.1, 0.2], vec![0.25; 18]].concat();
    let history = history(["cpu"], &[("constant", [vec![0.5; 300]]), ("short", [short])]);
    for rival in RIVALS {
        let outlook = outlook(&history, &Rivals::train(rival, &history, &settings(2), &()), 2);
        assert_eq!(["constant", "short"].map(|vm| steps(&outlook, vm, 0)[1].mean), [0.5, 0.25]);
    }
}

#[test]
fn inspection_tells_dependent_loads_from_independent_ones() {
    let (first, other) = (noise(400), noise(800).split_off(400));
    let mut squares: Vec<f32> = first.iter().map(|value| value * value).collect();
    squares[5..8].fill(f32::NAN);
    let history = history(["a", "b", "c"], &[("vm", [first, squares, other])]);
    let pairs = Dependence::all(&history);
    assert!(pairs[0].p10 > 0.9 && pairs[1].p90 < 0.35 && pairs.iter().all(|pair| pair.windows == 173), "{pairs:?}");
    assert!(
        pairs.iter().all(|pair| (pair.density.iter().sum::<f64>() - 20.0).abs() < 1e-9 && pair.distribution[19] == 1.0)
    );

    let statistics = Statistics::of([&Series::new(0, vec![1.0, f32::NAN, f32::NAN, 3.0])].into_iter()).unwrap();
    assert_eq!(
        statistics,
        Statistics { samples: 2, gaps: 2, longest_gap: 2, mean: 2.0, deviation: 1.0, min: 1.0, max: 3.0 }
    );
}
