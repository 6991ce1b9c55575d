//! An architecture's two passes, as instructions for `kernels.cu`.
//!
//! A network's memory holds its plain weights, Adam's two moments, the weights' gradients, the
//! nodes' gradients, the nodes' values, and the step's two learning rates. A node is by position,
//! sample and channel, so a tap reads a range of its rows.

use std::ops::Range;

use super::instruction::{Instruction, Kind};
use crate::nn::kernels::adam::{EPSILON, MEAN_DECAY, SQUARE_DECAY};
use crate::nn::{Architecture, Node};

pub struct Program {
    pub forward: Vec<Instruction>,
    /// It starts from the output's gradient.
    pub backward: Vec<Instruction>,
    pub weight_count: usize,
    /// Where each node's gradient starts, and then where the values do.
    starts: Vec<usize>,
}

/// One layer's backward pass.
#[derive(Default)]
struct Backward {
    to_nodes: Vec<Instruction>,
    /// Nothing waits for these, so those of all layers can run together at the end.
    to_weights: Vec<Instruction>,
}

impl Program {
    pub fn new(architecture: &Architecture, samples: usize) -> Self {
        let weight_count = architecture.weight_count();
        let mut starts = vec![4 * weight_count];
        for layer in &architecture.layers {
            starts.push(starts[starts.len() - 1] + layer.shape.positions * samples * layer.shape.channels);
        }
        let mut program = Self { forward: Vec::new(), backward: Vec::new(), weight_count, starts };
        let (mut layers, mut bias) = (Vec::new(), 0);
        for node in (architecture.inputs..architecture.layers.len()).map(Node) {
            layers.push(program.add_layer(architecture, node, bias, samples));
            bias += (1 + architecture.fan_in(&architecture.layers[node.0])) * architecture.shape(node).channels;
        }
        let summed = program.weight_gradients().start..program.gradient(architecture.output()).start;
        program.backward.push(Instruction::zero(summed));
        program.backward.extend(layers.iter().rev().flat_map(|layer| &layer.to_nodes));
        program.backward.extend(layers.iter().flat_map(|layer| &layer.to_weights));
        program
    }

    fn add_layer(&mut self, architecture: &Architecture, node: Node, bias: usize, samples: usize) -> Backward {
        let layer = &architecture.layers[node.0];
        let (rows, columns) = (layer.shape.positions * samples, layer.shape.channels);
        let (out, slope, to_gradient) =
            (self.values(node).start, self.gradient(node).start, self.weight_gradients().start);
        let is_input = |node: Node| node.0 < architecture.inputs;
        let residual = layer.residual.map_or(0..0, |residual| self.values(residual));
        self.forward.push(Instruction::new(Kind::Start, out, [rows, columns, residual.len()], bias, residual.start));

        let Backward { mut to_nodes, mut to_weights } = Backward::default();
        to_nodes.extend(layer.relu.then(|| Instruction::new(Kind::ReluBack, slope, [rows, columns, 0], out, 0)));
        to_weights.push(Instruction::new(Kind::Fold, to_gradient + bias, [1, columns, rows], slope, 0));
        if let Some(source) = layer.residual.filter(|&source| !is_input(source)) {
            let size = [1, residual.len(), rows * columns / residual.len()];
            to_nodes.push(Instruction::new(Kind::Fold, self.gradient(source).start, size, slope, 0));
        }
        let mut matrix = bias + columns;
        for &tap in &layer.taps {
            let (covered, depth) = (architecture.covered(layer, tap), architecture.shape(tap.source).channels);
            let (rows, own) = (covered.len() * samples, covered.start * samples * columns);
            let read = covered.start.saturating_add_signed(tap.shift) * samples * depth;
            let (source, slopes) = (self.values(tap.source).start + read, [slope + own, columns, 1]);
            if rows > 0 {
                let (product, to_source) = (Instruction::product, self.gradient(tap.source).start + read);
                self.forward.push(product(out + own, [rows, columns, depth], [source, depth, 1], [matrix, columns, 1]));
                to_weights.push(product(to_gradient + matrix, [depth, columns, rows], [source, 1, depth], slopes));
                let back = product(to_source, [rows, depth, columns], slopes, [matrix, 1, columns]);
                to_nodes.extend((!is_input(tap.source)).then_some(back));
            }
            matrix += depth * columns;
        }
        self.forward.extend(layer.relu.then(|| Instruction::new(Kind::Relu, out, [rows, columns, 0], 0, 0)));
        Backward { to_nodes, to_weights }
    }

    pub fn adam(&self, weights: Range<usize>) -> Instruction {
        Instruction::new(Kind::Adam, weights.start, [1, weights.len(), self.weight_count], 0, self.rates() + 1).with([
            MEAN_DECAY,
            SQUARE_DECAY,
            EPSILON,
        ])
    }

    pub fn weight_gradients(&self) -> Range<usize> {
        3 * self.weight_count..4 * self.weight_count
    }

    pub fn gradient(&self, node: Node) -> Range<usize> {
        self.starts[node.0]..self.starts[node.0 + 1]
    }

    pub fn values(&self, node: Node) -> Range<usize> {
        let shift = self.starts[self.starts.len() - 1] - self.starts[0];
        self.starts[node.0] + shift..self.starts[node.0 + 1] + shift
    }

    /// The place of the step's rate, which Adam's corrected one follows.
    pub fn rates(&self) -> usize {
        self.values(Node(self.starts.len() - 2)).end
    }

    /// In whole lines of 128 bytes, so that the next network's memory starts on one.
    pub fn memory_size(&self) -> usize {
        (self.rates() + 2).next_multiple_of(32)
    }
}
