//! A bidirectional LSTM over one load's window, with a dense layer on its two last states.
//!
//! Its passes are fused, as the convolutions' are, so that a comparison of their speed is fair.

use candle_core::Result;
use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, Array3, ArrayView2, ArrayViewMut2, Axis, s};
use pulp::Arch;
use rand::Rng;

use super::kernels::LANES;
use super::ops;

/// The weights are three row-major matrices: each direction's, with a row for each of the input,
/// forget, cell and output gates' units and columns for the state, the input and the bias; then the
/// dense layer's, with columns for both states and the bias.
#[derive(Clone, Copy)]
pub struct BiLstm {
    pub hidden: usize,
    pub outputs: usize,
}

/// What one direction computed, by step, unit and sample.
struct Trace {
    /// The state before each step, then the input, then 1.
    inputs: Array3<f32>,
    gates: Array3<f32>,
    cells: Array3<f32>,
}

/// Lambert's continued fraction, which vectorises. It is within 1e-4.
#[inline(always)]
fn tanh(x: f32) -> f32 {
    let x = x.clamp(-4.97, 4.97);
    let square = x * x;
    x * (135_135.0 + square * (17_325.0 + square * (378.0 + square)))
        / (135_135.0 + square * (62_370.0 + square * (3_150.0 + square * 28.0)))
}

#[inline(always)]
fn sigmoid(x: f32) -> f32 {
    0.5 + 0.5 * tanh(0.5 * x)
}

fn at(array: &Array3<f32>, step: usize) -> &[f32] {
    array.index_axis(Axis(0), step).to_slice().expect("arrays are row-major")
}

fn at_mut(array: &mut Array3<f32>, step: usize) -> &mut [f32] {
    array.index_axis_mut(Axis(0), step).into_slice().expect("arrays are row-major")
}

impl BiLstm {
    fn shapes(self) -> [(usize, usize); 3] {
        let direction = (4 * self.hidden, self.hidden + 2);
        [direction, direction, (self.outputs, 2 * self.hidden + 1)]
    }

    pub fn weight_count(self) -> usize {
        self.shapes().iter().map(|(rows, columns)| rows * columns).sum()
    }

    fn matrices(self, mut weights: &[f32]) -> [ArrayView2<'_, f32>; 3] {
        self.shapes().map(|shape| {
            let part = weights.split_off(..shape.0 * shape.1).expect("the weights are this network's");
            ArrayView2::from_shape(shape, part).expect("the sizes agree")
        })
    }

    /// As PyTorch draws them.
    pub fn initial_weights(self, random: &mut impl Rng) -> Vec<f32> {
        let limit = (self.hidden as f32).sqrt().recip();
        (0..self.weight_count()).map(|_| random.random_range(-limit..limit)).collect()
    }

    fn run(self, matrix: ArrayView2<f32>, window: ArrayView2<f32>) -> Trace {
        let ((steps, samples), hidden) = (window.dim(), self.hidden);
        let mut inputs = Array3::zeros((steps + 1, hidden + 2, samples));
        inputs.slice_mut(s![..steps, hidden, ..]).assign(&window);
        inputs.slice_mut(s![.., hidden + 1, ..]).fill(1.0);
        let (mut gates, mut cells) =
            (Array3::zeros((steps, 4 * hidden, samples)), Array3::zeros((steps + 1, hidden, samples)));
        let size = hidden * samples;
        for step in 0..steps {
            general_mat_mul(
                1.0,
                &matrix,
                &inputs.index_axis(Axis(0), step),
                0.0,
                &mut gates.index_axis_mut(Axis(0), step),
            );
            let (gates, state) = (at_mut(&mut gates, step), &mut at_mut(&mut inputs, step + 1)[..size]);
            let (before, after) = cells.as_slice_mut().expect("arrays are row-major")[step * size..].split_at_mut(size);
            Arch::new().dispatch(
                #[inline(always)]
                || {
                    for (gate, units) in gates.chunks_exact_mut(size).enumerate() {
                        units.iter_mut().for_each(|unit| *unit = if gate == 2 { tanh(*unit) } else { sigmoid(*unit) });
                    }
                    let [input, forget, new, output] = [0, 1, 2, 3].map(|gate| &gates[gate * size..][..size]);
                    let (before, after) = (&before[..size], &mut after[..size]);
                    for unit in 0..size {
                        after[unit] = forget[unit] * before[unit] + input[unit] * new[unit];
                        state[unit] = output[unit] * tanh(after[unit]);
                    }
                },
            );
        }
        Trace { inputs, gates, cells }
    }

    /// Adds the matrix's gradient, given the last state's.
    fn run_back(
        self,
        matrix: ArrayView2<f32>,
        trace: &Trace,
        mut state: Array2<f32>,
        mut gradient: ArrayViewMut2<f32>,
    ) {
        let size = state.len();
        let (mut cell, mut sums) = (vec![0.0; size], Array2::zeros((4 * self.hidden, state.ncols())));
        for step in (0..trace.gates.len_of(Axis(0))).rev() {
            let [input, forget, new, output] = [0, 1, 2, 3].map(|gate| &at(&trace.gates, step)[gate * size..][..size]);
            let (before, after) = (&at(&trace.cells, step)[..size], &at(&trace.cells, step + 1)[..size]);
            let (from_state, cell) = (&state.as_slice().expect("arrays are row-major")[..size], &mut cell[..size]);
            let mut parts = sums.as_slice_mut().expect("arrays are row-major").chunks_exact_mut(size);
            let [to_input, to_forget, to_new, to_output] =
                [(); 4].map(|()| parts.next().expect("there are four gates"));
            Arch::new().dispatch(
                #[inline(always)]
                || {
                    for unit in 0..size {
                        let squashed = tanh(after[unit]);
                        let slope = cell[unit] + from_state[unit] * output[unit] * (1.0 - squashed * squashed);
                        to_input[unit] = slope * new[unit] * input[unit] * (1.0 - input[unit]);
                        to_forget[unit] = slope * before[unit] * forget[unit] * (1.0 - forget[unit]);
                        to_new[unit] = slope * input[unit] * (1.0 - new[unit] * new[unit]);
                        to_output[unit] = from_state[unit] * squashed * output[unit] * (1.0 - output[unit]);
                        cell[unit] = slope * forget[unit];
                    }
                },
            );
            general_mat_mul(1.0, &sums, &trace.inputs.index_axis(Axis(0), step).t(), 1.0, &mut gradient);
            if step > 0 {
                general_mat_mul(1.0, &matrix.slice(s![.., ..self.hidden]).t(), &sums, 0.0, &mut state);
            }
        }
    }

    /// Both directions' traces, and the dense layer's input.
    fn encode(self, weights: &[f32], window: ArrayView2<f32>) -> ([Trace; 2], Array2<f32>) {
        let [forward, backward, _] = self.matrices(weights);
        let traces = [self.run(forward, window), self.run(backward, window.slice(s![..;-1, ..]))];
        let mut states = Array2::ones((2 * self.hidden + 1, window.ncols()));
        for (trace, mut rows) in traces.iter().zip(states.axis_chunks_iter_mut(Axis(0), self.hidden)) {
            rows.assign(&trace.inputs.slice(s![-1, ..self.hidden, ..]));
        }
        (traces, states)
    }

    /// `window` is by step and sample, and the result by output and sample.
    pub fn forward(self, weights: &[f32], window: ArrayView2<f32>) -> Array2<f32> {
        self.matrices(weights)[2].dot(&self.encode(weights, window).1)
    }

    /// Returns the RMSE, and writes its gradient.
    pub(super) fn differentiate(
        self,
        weights: &[f32],
        window: ArrayView2<f32>,
        labels: ArrayView2<f32>,
        mut gradient: &mut [f32],
    ) -> f32 {
        gradient.fill(0.0);
        let [to_forward, to_backward, mut to_dense] = self.shapes().map(|shape| {
            let part = gradient.split_off_mut(..shape.0 * shape.1).expect("the gradient is this network's");
            ArrayViewMut2::from_shape(shape, part).expect("the sizes agree")
        });
        let (matrices, (traces, states)) = (self.matrices(weights), self.encode(weights, window));
        let mut misses = matrices[2].dot(&states) - labels;
        let rmse = (misses.iter().map(|miss| miss * miss).sum::<f32>() / misses.len() as f32).sqrt();
        misses /= misses.len() as f32 * rmse.max(1e-12);
        to_dense.assign(&misses.dot(&states.t()));
        let to_states = matrices[2].t().dot(&misses);
        for (direction, gradient) in [to_forward, to_backward].into_iter().enumerate() {
            let state = to_states.slice(s![direction * self.hidden..(direction + 1) * self.hidden, ..]);
            self.run_back(matrices[direction], &traces[direction], state.as_standard_layout().into_owned(), gradient);
        }
        rmse
    }

    /// Takes a step of Adam for each rate, on the windows and labels that `draw` gives.
    pub fn fit(self, start: &[f32], rates: &[f32], mut draw: impl FnMut() -> [Array2<f32>; 2]) -> Result<Vec<f32>> {
        let (count, lines) = (start.len(), start.len().div_ceil(LANES));
        let (state, gradient) = (ops::buffer(3 * lines)?, ops::buffer(lines)?);
        ops::write(&state, |state| state.as_flattened_mut()[..count].copy_from_slice(start))?;
        for (&rate, step) in rates.iter().zip(1..) {
            let [window, labels] = draw();
            ops::read(&state, |weights| {
                ops::write(&gradient, |gradient| {
                    self.differentiate(
                        weights.as_flattened(),
                        window.view(),
                        labels.view(),
                        gradient.as_flattened_mut(),
                    );
                })
            })??;
            state.inplace_op2(&gradient, &ops::Adam { rate, step })?;
        }
        ops::read(&state, |state| state.as_flattened()[..count].to_vec())
    }
}

#[cfg(test)]
mod tests {
    use candle_core::{DType, Device, Tensor};
    use candle_nn::{LSTMConfig, RNN, VarBuilder};
    use rand::SeedableRng;

    use super::*;

    const NETWORK: BiLstm = BiLstm { hidden: 5, outputs: 2 };

    fn case() -> (Vec<f32>, Array2<f32>, Array2<f32>) {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let weights = NETWORK.initial_weights(&mut random).iter().map(|weight| 2.0 * weight).collect();
        let [window, labels] = [4, 2].map(|rows| Array2::from_shape_fn((rows, 3), |_| random.random_range(-2.0..2.0)));
        (weights, window, labels)
    }

    #[test]
    fn each_direction_ends_in_the_state_that_candles_lstm_does() {
        let (weights, window, _) = case();
        let (_, states) = NETWORK.encode(&weights, window.view());
        let tensor =
            |array: ArrayView2<f32>| Tensor::from_iter(array.iter().copied(), &Device::Cpu)?.reshape(array.dim());
        for (direction, window) in [window.view(), window.slice(s![..;-1, ..])].into_iter().enumerate() {
            let matrix = NETWORK.matrices(&weights)[direction];
            let [state, input, bias] = [0..5, 5..6, 6..7].map(|columns| tensor(matrix.slice(s![.., columns])).unwrap());
            let named = [("weight_hh_l0", state), ("weight_ih_l0", input), ("bias_ih_l0", bias.flatten_all().unwrap())];
            let named =
                VarBuilder::from_tensors(named.map(|(name, it)| (name.into(), it)).into(), DType::F32, &Device::Cpu);
            let lstm = candle_nn::lstm(1, 5, LSTMConfig { b_hh_init: None, ..LSTMConfig::default() }, named).unwrap();
            let last = lstm.seq(&tensor(window.t()).unwrap().unsqueeze(2).unwrap()).unwrap().pop().unwrap();
            let theirs: Vec<f32> = last.h.t().unwrap().flatten_all().unwrap().to_vec1().unwrap();
            let ours = states.slice(s![5 * direction..5 * direction + 5, ..]);
            assert!(ours.iter().zip(&theirs).all(|(ours, theirs)| (ours - theirs).abs() < 1e-4), "{ours} {theirs:?}");
        }
    }

    #[test]
    fn every_weight_has_the_gradient_that_finite_differences_give() {
        let (weights, window, labels) = case();
        let [mut gradient, mut unused] = [(); 2].map(|()| vec![0.0; weights.len()]);
        NETWORK.differentiate(&weights, window.view(), labels.view(), &mut gradient);
        for (index, slope) in gradient.into_iter().enumerate() {
            let [up, down] = [0.01, -0.01].map(|distance| {
                let mut moved = weights.clone();
                moved[index] += distance;
                NETWORK.differentiate(&moved, window.view(), labels.view(), &mut unused)
            });
            assert!(((up - down) / 0.02 - slope).abs() < 5e-5 + 0.01 * slope.abs(), "{index}: {slope}");
        }
    }
}
