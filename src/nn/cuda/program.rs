//! An architecture's two passes, as instructions for `kernels.cu`.
//!
//! A network's memory holds its plain weights, Adam's two moments, the weights' gradients, the
//! nodes' gradients and the nodes' values. A node is by position, sample and channel, so a tap
//! reads a range of its rows.

use std::ops::Range;

use crate::nn::{Architecture, Node};

#[derive(Clone, Copy)]
enum Kind {
    /// `out` is the row `left`, plus the `depth` values from `right` over and over.
    Start,
    /// `out` gains `left` times `right`.
    Product,
    Relu,
    /// `out` is zeroed where `left` is.
    ReluBack,
    /// `out` gains each of the `depth` matrices from `left` on.
    Fold,
    Zero,
}

/// The fields of the struct in `kernels.cu`.
pub type Instruction = [i32; 11];

/// Where a matrix starts, and its two strides.
type Strided = [usize; 3];

fn instruction(
    kind: Kind,
    out: usize,
    [rows, columns, depth]: [usize; 3],
    left: Strided,
    right: Strided,
) -> Instruction {
    let fields = [kind as usize, out, rows, columns, depth, left[0], left[1], left[2], right[0], right[1], right[2]];
    fields.map(|field| field as i32)
}

pub fn outputs([_, _, rows, columns, ..]: &Instruction) -> usize {
    (rows * columns) as usize
}

pub struct Program {
    pub forward: Vec<Instruction>,
    /// It starts from the output's gradient.
    pub backward: Vec<Instruction>,
    pub weight_count: usize,
    /// Where each node's gradient starts, and then where the values do.
    starts: Vec<usize>,
}

impl Program {
    pub fn new(architecture: &Architecture, samples: usize) -> Self {
        let weight_count = architecture.weight_count();
        let mut starts = vec![4 * weight_count];
        for layer in &architecture.layers {
            starts.push(starts[starts.len() - 1] + layer.shape.positions * samples * layer.shape.channels);
        }
        let mut program = Self { forward: Vec::new(), backward: Vec::new(), weight_count, starts };
        let (mut backward_by_layer, mut bias) = (Vec::new(), 0);
        for node in (architecture.inputs..architecture.layers.len()).map(Node) {
            backward_by_layer.push(program.add_layer(architecture, node, bias, samples));
            bias += (1 + architecture.fan_in(&architecture.layers[node.0])) * architecture.shape(node).channels;
        }
        let summed = program.weight_gradients().start..program.gradient(architecture.output()).start;
        program.backward.push(instruction(Kind::Zero, summed.start, [1, summed.len(), 0], [0; 3], [0; 3]));
        program.backward.extend(backward_by_layer.into_iter().rev().flatten());
        program
    }

    /// Returns its backward pass.
    fn add_layer(&mut self, architecture: &Architecture, node: Node, bias: usize, samples: usize) -> Vec<Instruction> {
        let layer = &architecture.layers[node.0];
        let (rows, columns) = (layer.shape.positions * samples, layer.shape.channels);
        let (out, slope, to_gradient) =
            (self.values(node).start, self.gradient(node).start, self.weight_gradients().start);
        let (at, is_input) = (|start| [start, 0, 0], |node: Node| node.0 < architecture.inputs);
        let residual = layer.residual.map_or(0..0, |residual| self.values(residual));
        self.forward.push(instruction(Kind::Start, out, [rows, columns, residual.len()], at(bias), at(residual.start)));

        let mut backward = Vec::new();
        backward.extend(layer.relu.then(|| instruction(Kind::ReluBack, slope, [rows, columns, 0], at(out), at(0))));
        backward.push(instruction(Kind::Fold, to_gradient + bias, [1, columns, rows], at(slope), at(0)));
        if let Some(source) = layer.residual.filter(|&source| !is_input(source)) {
            let size = [1, residual.len(), rows * columns / residual.len()];
            backward.push(instruction(Kind::Fold, self.gradient(source).start, size, at(slope), at(0)));
        }
        let mut matrix = bias + columns;
        for &tap in &layer.taps {
            let (covered, depth) = (architecture.covered(layer, tap), architecture.shape(tap.source).channels);
            let (rows, own) = (covered.len() * samples, covered.start * samples * columns);
            let read = covered.start.saturating_add_signed(tap.shift) * samples * depth;
            let source = self.values(tap.source).start + read;
            if rows > 0 {
                self.forward.push(instruction(
                    Kind::Product,
                    out + own,
                    [rows, columns, depth],
                    [source, depth, 1],
                    [matrix, columns, 1],
                ));
                let slopes = [slope + own, columns, 1];
                backward.push(instruction(
                    Kind::Product,
                    to_gradient + matrix,
                    [depth, columns, rows],
                    [source, 1, depth],
                    slopes,
                ));
                let to_source = self.gradient(tap.source).start + read;
                let back = instruction(Kind::Product, to_source, [rows, depth, columns], slopes, [matrix, 1, columns]);
                backward.extend((!is_input(tap.source)).then_some(back));
            }
            matrix += depth * columns;
        }
        self.forward.extend(layer.relu.then(|| instruction(Kind::Relu, out, [rows, columns, 0], at(0), at(0))));
        backward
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

    pub fn memory_size(&self) -> usize {
        self.values(Node(self.starts.len() - 2)).end
    }
}
