//! The kernels against plain candle operations, and both against finite differences.

use candle_core::{DType, Device, Tensor, Var};
use pulp::Arch;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::kernels::{self, LANES, Plan};
use super::*;

const FACTS: Shape = Shape { positions: 1, channels: 3 };

/// A network, a batch, and a loss that weighs each output by a random number.
struct Case {
    architecture: Architecture,
    weights: Vec<f32>,
    samples: usize,
    inputs: [Vec<f32>; 2],
    loss_weights: Vec<f32>,
}

/// Every index of a batch, in row-major order.
fn cells(samples: usize, shape: Shape) -> impl Iterator<Item = (usize, usize, usize)> {
    (0..samples).flat_map(move |s| (0..shape.positions).flat_map(move |p| (0..shape.channels).map(move |c| (s, p, c))))
}

impl Case {
    /// Has every kind of layer: unpadded, padded, dilated past its source, dense, linear,
    /// with two sources, with a residual and with one that is spread over the positions.
    fn new(samples: usize, input: Shape, channels: usize) -> Self {
        let mut net = Architecture::new(&[input, FACTS]);
        let facts = net.push(net.dense(Architecture::input(1), channels).linear());
        let first = net.push(net.conv(Architecture::input(0), 2, 1, Padding::None, channels).plus(facts));
        let padded = net.push(net.conv(first, 2, 1, Padding::Left, channels));
        let unshared = net.push(net.conv(padded, 2, 1, Padding::Left, channels));
        let dilated = net.push(net.conv(unshared, 3, 2, Padding::Both, channels).plus(first));
        let dense = net.push(net.dense(dilated, channels + 3).and(net.dense(facts, channels + 3)));
        net.push(net.dense(dense, 3).linear());

        let mut random = ChaCha8Rng::seed_from_u64(samples as u64);
        let mut weights = net.initial_weights(1.0, &mut random);
        weights.iter_mut().for_each(|weight| *weight += random.random_range(-0.05..0.05));
        let mut draw = |shape| cells(samples, shape).map(|_| random.random_range(-1.0..1.0)).collect();
        Self {
            inputs: [draw(input), draw(FACTS)],
            loss_weights: draw(net.shape(net.output())),
            architecture: net,
            weights,
            samples,
        }
    }

    fn fill(&self, inputs: &mut Inputs) {
        for (index, values) in self.inputs.iter().enumerate() {
            let mut batch = inputs.node(Architecture::input(index));
            cells(self.samples, batch.shape).zip(values).for_each(|((s, p, c), &value)| batch.set(s, p, c, value));
        }
    }

    fn loss(&self, output: &Batch, gradient: &mut BatchMut) -> f32 {
        let terms = cells(self.samples, output.shape).zip(&self.loss_weights).map(|((s, p, c), &weight)| {
            gradient.set(s, p, c, weight);
            weight * output.get(s, p, c)
        });
        terms.sum()
    }

    fn trainer(&self) -> Trainer {
        Trainer::new(&self.architecture, &self.weights, self.samples, Optimiser::Adam).unwrap()
    }

    fn fused(&self) -> (f32, Vec<f32>) {
        self.trainer()
            .gradient(
                &super::Device::under_test(),
                |batch| self.fill(batch),
                |output, gradient| self.loss(output, gradient),
            )
            .unwrap()
    }

    /// In float64, so that finite differences are exact enough.
    fn reference_loss(&self, weights: &Tensor) -> Tensor {
        let inputs = self.inputs.iter().enumerate().map(|(index, values)| {
            let shape = self.architecture.shape(Architecture::input(index));
            wide(values).reshape((self.samples, shape.positions, shape.channels)).unwrap()
        });
        let output = reference::forward(&self.architecture, weights, inputs.collect()).unwrap();
        (output.flatten_all().unwrap() * wide(&self.loss_weights)).unwrap().sum_all().unwrap()
    }

    fn reference(&self, weights: &[f32]) -> (f64, Vec<f64>) {
        let weights = Var::from_tensor(&wide(weights)).unwrap();
        let loss = self.reference_loss(&weights);
        (loss.to_scalar().unwrap(), loss.backward().unwrap().get(&weights).unwrap().to_vec1().unwrap())
    }
}

fn wide(values: &[f32]) -> Tensor {
    Tensor::new(values, &Device::Cpu).unwrap().to_dtype(DType::F64).unwrap()
}

#[track_caller]
fn assert_close(actual: f32, expected: f64, what: impl std::fmt::Debug) {
    assert!(
        (f64::from(actual) - expected).abs() <= 2e-4 * (1.0 + expected.abs()),
        "{what:?}: {actual} is not {expected}"
    );
}

#[test]
fn every_gradient_matches_finite_differences() {
    let case = Case::new(3, Shape { positions: 5, channels: 2 }, 6);
    let (_, gradient) = case.fused();
    let loss = |index: usize, change: f64| {
        let mut weights: Vec<f64> = case.weights.iter().map(|&weight| weight.into()).collect();
        weights[index] += change;
        case.reference_loss(&Tensor::new(weights, &Device::Cpu).unwrap()).to_scalar::<f64>().unwrap()
    };
    for (index, &actual) in gradient.iter().enumerate() {
        assert_close(actual, (loss(index, 1e-6) - loss(index, -1e-6)) / 2e-6, index);
    }
    assert!(gradient.iter().filter(|slope| **slope != 0.0).count() > gradient.len() / 3, "most units are dead");
}

#[test]
fn the_kernels_match_candle_for_shapes_around_every_tile_edge() {
    for (samples, positions, inputs, channels) in [
        (1, 2, 1, 1),
        (2, 3, 17, 15),
        (7, 8, 2, 16),
        (13, 4, 16, 17),
        (5, 9, 40, 33),
        (32, 8, 3, 40),
        (67, 7, 33, 32),
        (130, 3, 2, 5),
    ] {
        let case = Case::new(samples, Shape { positions, channels: inputs }, channels);
        let ((loss, gradient), (expected_loss, expected)) = (case.fused(), case.reference(&case.weights));
        assert_close(loss, expected_loss, samples);
        assert_eq!(gradient.len(), expected.len());
        gradient.iter().zip(expected).enumerate().for_each(|(index, (&a, e))| assert_close(a, e, (samples, index)));
    }
}

#[test]
fn steps_follow_the_adam_of_the_paper() {
    let case = Case::new(4, Shape { positions: 4, channels: 2 }, 5);
    let mut trainer = case.trainer();
    let mut weights = case.weights.clone();
    let mut moments = vec![(0.0, 0.0); weights.len()];
    for step in 1..=5 {
        trainer.step(0.01, |batch| case.fill(batch), |output, gradient| case.loss(output, gradient)).unwrap();
        let (_, gradient) = case.reference(&weights);
        for ((weight, (mean, square)), slope) in weights.iter_mut().zip(&mut moments).zip(gradient) {
            *mean = 0.9 * *mean + 0.1 * slope;
            *square = 0.999 * *square + 0.001 * slope * slope;
            let (mean, square) = (*mean / (1.0 - 0.9_f64.powi(step)), *square / (1.0 - 0.999_f64.powi(step)));
            *weight -= (0.01 * mean / (square.sqrt() + 1e-8)) as f32;
        }
    }
    for (index, (actual, expected)) in trainer.weights().unwrap().into_iter().zip(weights).enumerate() {
        assert_close(actual, expected.into(), index);
    }
}

#[test]
fn a_sample_gives_the_same_output_in_any_batch() {
    let mut case = Case::new(9, Shape { positions: 6, channels: 3 }, 20);
    let mut network = Network::new(&case.architecture, &case.weights, 9).unwrap();
    let mut first = |case: &Case| network.run(case.samples, |batch| case.fill(batch), |out| out.get(0, 0, 2)).unwrap();
    let among_nine = first(&case);
    case.samples = 1;
    assert_eq!(first(&case), among_nine);
}

#[test]
fn a_processor_without_vector_instructions_gets_the_same_values() {
    let case = Case::new(7, Shape { positions: 6, channels: 3 }, 20);
    let plan = Plan::new(case.architecture.clone());
    let mut weights = vec![[0.0; LANES]; plan.weight_lines];
    plan.pack(&case.weights, &mut weights);
    let [scalar, vector] = [Arch::Scalar, Arch::new()].map(|arch| {
        let mut values = vec![[0.5; LANES]; plan.node_lines * 7];
        kernels::dispatch_on(
            arch,
            kernels::Forward {
                plan: &plan,
                samples: 7,
                weights: &weights,
                values: &mut values,
                scratch: &mut Default::default(),
            },
        );
        values.into_flattened()
    });
    scalar.into_iter().zip(vector).enumerate().for_each(|(index, (a, b))| assert_close(a, b.into(), index));
}
