//! An architecture's two passes, as instructions for `kernels.cu`.
//!
//! A network's memory holds its plain weights, Adam's two moments, the weights' gradients, the
//! nodes' gradients, the nodes' values, and the step's two learning rates. A node is by position,
//! sample and channel, so a tap reads a range of its rows.

use std::ops::Range;

use super::instruction::{Finish, Instruction, Kind, Start, Taps};
use crate::nn::kernels::adam::{EPSILON, MEAN_DECAY, SQUARE_DECAY};
use crate::nn::{Architecture, Node};

/// Each part of the memory starts on a line of 128 bytes.
const LINE: usize = 32;

pub struct Program {
    pub forward: Vec<Instruction>,
    /// It starts from the output's gradient.
    pub backward: Vec<Instruction>,
    pub weight_count: usize,
    /// From a weight to its first moment, and on to its second and its gradient.
    pub stride: usize,
    /// By node.
    gradients: Vec<Range<usize>>,
    values: Vec<Range<usize>>,
    /// The place of the step's rate, which Adam's corrected one follows.
    pub rates: usize,
    pub memory_size: usize,
}

/// One layer's backward pass.
#[derive(Default)]
struct Backward {
    /// Each with the node to whose gradient it adds.
    to_nodes: Vec<(Node, Instruction)>,
    /// Nothing waits for these, so those of all layers can run together at the end.
    to_weights: Vec<Instruction>,
}

/// Makes the parts add up in one place. The first starts the sum, and the last finishes it.
fn sum_up<'a>(parts: impl Iterator<Item = &'a mut Instruction>, start: Start, finish: Finish) {
    let (mut parts, mut start) = (parts.peekable(), Some(start));
    while let Some(part) = parts.next() {
        part.start = start.take().unwrap_or(Start::Out);
        part.finish = if parts.peek().is_none() { finish } else { Finish::AsItIs };
    }
}

impl Program {
    pub fn new(architecture: &Architecture, samples: usize) -> Self {
        let weight_count = architecture.weight_count();
        let stride = weight_count.next_multiple_of(LINE);
        let mut end = 4 * stride;
        let [gradients, values] = [(); 2].map(|()| {
            let place = |size: usize| {
                let start = end;
                end += size.next_multiple_of(LINE);
                start..start + size
            };
            architecture
                .layers
                .iter()
                .map(|layer| layer.shape.positions * samples * layer.shape.channels)
                .map(place)
                .collect()
        });
        let (forward, backward) = (Vec::new(), Vec::new());
        let mut program =
            Self { forward, backward, weight_count, stride, gradients, values, rates: end, memory_size: end + LINE };

        let hidden = || (architecture.inputs..architecture.layers.len()).map(Node);
        let (mut layers, mut bias) = (Vec::new(), 0);
        for node in hidden() {
            layers.push(program.add_layer(architecture, node, bias, samples));
            bias += (1 + architecture.fan_in(&architecture.layers[node.0])) * architecture.shape(node).channels;
        }
        let mut to_nodes: Vec<_> = layers.iter().rev().flat_map(|layer| layer.to_nodes.clone()).collect();
        to_nodes.retain(|(node, _)| node.0 >= architecture.inputs);
        for node in hidden() {
            let parts = to_nodes.iter_mut().filter(|part| part.0 == node).map(|part| &mut part.1);
            let gated = architecture.layers[node.0].relu.then(|| Finish::ReluBack(program.values(node).start));
            sum_up(parts, Start::Zero, gated.unwrap_or(Finish::AsItIs));
        }
        program.backward.extend(to_nodes.into_iter().map(|part| part.1));
        program.backward.extend(layers.into_iter().flat_map(|layer| layer.to_weights));
        program
    }

    fn add_layer(&mut self, architecture: &Architecture, node: Node, bias: usize, samples: usize) -> Backward {
        let layer = &architecture.layers[node.0];
        let (rows, columns) = (layer.shape.positions * samples, layer.shape.channels);
        let (slopes, to_gradient) = (self.gradient(node), self.weight_gradients().start);
        let (mut forward, Backward { mut to_nodes, mut to_weights }) = (Vec::new(), Backward::default());
        to_weights.push(Instruction::new(Kind::Fold, to_gradient + bias, [1, columns, rows], slopes.start, 0));
        if let Some(source) = layer.residual {
            let to = self.gradient(source);
            let size = [1, to.len(), slopes.len() / to.len()];
            to_nodes.push((source, Instruction::new(Kind::Fold, to.start, size, slopes.start, 0)));
        }

        let mut matrix = bias + columns;
        for run in layer.taps.chunk_by(|a, b| a.source == b.source && a.shift + 1 == b.shift) {
            let source = run[0].source;
            let (values, depth) = (self.values(source), architecture.shape(source).channels);
            // Going back, each tap reads the position before the last one's.
            let taps = |within: &Range<usize>, position: isize| Taps {
                count: run.len(),
                left: [run[0].shift * position, position],
                right: depth * columns,
                within: within.clone(),
            };
            let size = [rows, columns, depth];
            let ahead =
                Instruction::product(self.values(node).start, size, [values.start, depth, 1], [matrix, columns, 1]);
            forward.push(Instruction { taps: taps(&values, (samples * depth) as isize), ..ahead });
            let size = [values.len() / depth, depth, columns];
            let back = Instruction::product(
                self.gradient(source).start,
                size,
                [slopes.start, columns, 1],
                [matrix, 1, columns],
            );
            to_nodes.push((source, Instruction { taps: taps(&slopes, -((samples * columns) as isize)), ..back }));

            for &tap in run {
                let covered = architecture.covered(layer, tap);
                let read = values.start + covered.start.saturating_add_signed(tap.shift) * samples * depth;
                let own = [slopes.start + covered.start * samples * columns, columns, 1];
                if !covered.is_empty() {
                    let size = [depth, columns, covered.len() * samples];
                    to_weights.push(Instruction::product(to_gradient + matrix, size, [read, 1, depth], own));
                }
                matrix += depth * columns;
            }
        }
        let start = Start::Bias { bias, residual: layer.residual.map_or(0..0, |residual| self.values(residual)) };
        sum_up(forward.iter_mut(), start, if layer.relu { Finish::Relu } else { Finish::AsItIs });
        self.forward.extend(forward);
        Backward { to_nodes, to_weights }
    }

    pub fn adam(&self, weights: Range<usize>) -> Instruction {
        Instruction::new(Kind::Adam, weights.start, [1, weights.len(), self.stride], 0, self.rates + 1).with([
            MEAN_DECAY,
            SQUARE_DECAY,
            EPSILON,
        ])
    }

    pub fn weight_gradients(&self) -> Range<usize> {
        3 * self.stride..3 * self.stride + self.weight_count
    }

    pub fn gradient(&self, node: Node) -> Range<usize> {
        self.gradients[node.0].clone()
    }

    pub fn values(&self, node: Node) -> Range<usize> {
        self.values[node.0].clone()
    }
}
