//! The paper's whole network, with its samples and its loss, against finite differences.

use super::super::per_vm::{Scale, Windows};
use super::super::prediction::Subject;
use super::super::settings::random;
use super::*;
use crate::nn::{Device, Optimiser, Trainer, cohort};

#[test]
fn the_rmse_has_the_gradient_that_finite_differences_give_in_every_layer() {
    let mut history = fleet(1, 1);
    let first = history.ticks().unwrap().start;
    history.vm_mut("web-1")[1].filter_map(|tick, value| (tick != first + 22).then_some(value));
    let subject = Subject::vm(&history, history.vms.first_key_value().unwrap());
    let scales = [0, 1].map(|load| Scale::of(load, &subject.series[load]));
    let settings = Settings { horizon: 3, ..quick(Method::PerVm) };
    let windows =
        Windows { subject, scales: &scales, settings: &settings, origins: &[first + 20, first + 150, first + 250] };
    let architecture = per_vm_architecture(2, 8, 3);
    let differentiate = |weights: &[f32]| {
        let mut trainer = Trainer::new(&architecture, weights, 3, Optimiser::Adam).unwrap();
        trainer
            .gradient(
                &Device::under_test(),
                |inputs| cohort::fill(&windows, 0..3, inputs),
                |output, gradient| cohort::rmse(&windows, &[0, 1, 2], output, gradient),
            )
            .unwrap()
    };
    let weights = architecture.initial_weights(1.0, &mut random(0, "", ""));
    let (_, gradient) = differentiate(&weights);

    // One weight changes a float32 loss too little, so each layer is moved along its own gradient.
    let mut start = 0;
    for (inputs, outputs) in
        [(4, 16), (32, 16), (32, 32), (64, 32), (64, 64), (128, 64), (128, 64), (448, 128), (128, 6)]
    {
        let layer = start..start + (inputs + 1) * outputs;
        let length = gradient[layer.clone()].iter().map(|slope| slope * slope).sum::<f32>().sqrt();
        let [up, down] = [1e-3, -1e-3].map(|distance| {
            let mut moved = weights.clone();
            layer.clone().for_each(|index| moved[index] += distance * gradient[index] / length);
            differentiate(&moved).0
        });
        assert!(((up - down) / 2e-3 / length - 1.0).abs() < 0.02, "{layer:?}: {} is not {length}", (up - down) / 2e-3);
        start = layer.end;
    }
    assert_eq!(start, weights.len());
}

#[test]
fn the_device_trains_the_networks_that_the_cpu_does_and_they_forecast_on_the_cpu() {
    let mut history = fleet(2, 1);
    history.vm_mut("web-1")[1].filter_map(|tick, value| (tick % 5 != 0).then_some(value));
    history.vm_mut("web-2")[0] = Series::default();
    for (method, steps) in [(Method::PerVm, 8), (Method::Fleet, 4)] {
        let settings = Settings { steps: Some(steps), batch_size: Some(5), ..quick(method) };
        let [ours, reference] = [Device::under_test(), Device::Cpu].map(|device| {
            let model = Model::train(&history, &settings, None, &Workplace { device, ..Workplace::default() }).unwrap();
            Model::from_bytes(&model.to_bytes()).unwrap().summary.validation
        });
        let untrained = train(&history, &Settings { steps: Some(1), ..settings }).summary.validation.plain;
        let apart = (ours.plain - reference.plain).abs() + (ours.enhanced.unwrap() - reference.enhanced.unwrap()).abs();
        assert!(apart < 0.05 * (untrained - reference.plain).abs(), "{ours:?} {reference:?} {untrained}");
    }
}
