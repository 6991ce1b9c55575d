//! The forward and backward passes, with bias, residual and ReLU fused into the products.

use std::ops::Range;

use pulp::Simd;

use super::plan::{Link, Placed, Plan};
use super::tile::{Tile, Tiled, cover};
use super::{Kernel, LANES, Line};
use crate::nn::Node;

const ZERO: Line = [0.0; LANES];

/// Rows of a weight gradient's sum that are taken at once, so that both operands stay in cache.
const ROWS_IN_CACHE: usize = 128;

/// One position of one block of a node, for all samples: `out = finish(start + addends + products)`.
struct Sum<'a> {
    out: &'a mut [Line],
    start: &'a Line,
    addends: &'a [&'a [Line]],
    products: &'a [(&'a [Line], &'a [Line])],
    finish: Finish<'a>,
}

#[derive(Clone, Copy)]
enum Finish<'a> {
    Keep,
    Relu,
    Gate(&'a [Line]),
}

impl Tiled for Sum<'_> {
    #[inline(always)]
    fn tile<S: Simd, const VECTORS: usize, const ROWS: usize>(&mut self, simd: S, first: usize) {
        let mut tile = Tile::<S, VECTORS, ROWS>::filled(simd, self.start);
        for addend in self.addends {
            tile.add(&addend[first..]);
        }
        for (values, weights) in self.products {
            tile.add_product(&values[first..], weights);
        }
        match self.finish {
            Finish::Keep => {}
            Finish::Relu => tile.relu(),
            Finish::Gate(gates) => tile.gate(&gates[first..]),
        }
        tile.store(&mut self.out[first..]);
    }
}

/// Computes every layer from the inputs, which are the first nodes in `values`.
pub struct Forward<'a> {
    pub plan: &'a Plan,
    pub samples: usize,
    pub weights: &'a [Line],
    pub values: &'a mut [Line],
}

impl Kernel for Forward<'_> {
    #[inline(always)]
    fn run<S: Simd, const VECTORS: usize>(self, simd: S) {
        let Self { plan, samples, weights, values } = self;
        for (node, layer) in plan.nodes.iter().zip(&plan.architecture.layers).skip(plan.architecture.inputs) {
            let (earlier, own) = values.split_at_mut(node.lines(samples).start);
            let at = |source: Node, block, position| &earlier[plan.nodes[source.0].line(block, position, samples)..];
            let finish = if layer.relu { Finish::Relu } else { Finish::Keep };
            let mut products = Vec::with_capacity(node.links.len());
            for (index, out) in own.chunks_exact_mut(samples).take(node.blocks * node.positions).enumerate() {
                let (block, position) = (index / node.positions, index % node.positions);
                let panel = &weights[node.panel(block)];
                products.clear();
                for link in node.links.iter().filter(|link| link.outputs.contains(&position)) {
                    let input = link.first_input + position - link.outputs.start;
                    products.push((at(link.source, link.block, input), &panel[link.row..][..link.depth]));
                }
                let residual =
                    layer.residual.map(|source| at(source, block, position % plan.nodes[source.0].positions));
                let mut sum = Sum { out, start: &panel[0], addends: residual.as_slice(), products: &products, finish };
                cover::<S, VECTORS>(simd, samples, &mut sum);
            }
        }
    }
}

/// Computes the gradient of every weight from that of the output, which is the last node in
/// `node_gradients`. The inputs' own gradients are never needed, and never computed.
pub struct Backward<'a> {
    pub plan: &'a Plan,
    pub samples: usize,
    pub weights: &'a [Line],
    pub values: &'a [Line],
    pub node_gradients: &'a mut [Line],
    pub weight_gradients: &'a mut [Line],
}

impl Kernel for Backward<'_> {
    #[inline(always)]
    fn run<S: Simd, const VECTORS: usize>(mut self, simd: S) {
        let plan = self.plan;
        let mut transposed = Vec::new();
        for (index, node) in plan.nodes.iter().enumerate().skip(plan.architecture.inputs).rev() {
            for block in 0..node.blocks {
                if Node(index) != plan.architecture.output() {
                    self.node_gradient::<S, VECTORS>(simd, Node(index), block, &mut transposed);
                }
                self.weight_gradient::<S, VECTORS>(simd, node, block);
            }
        }
    }
}

impl Backward<'_> {
    /// Gathers a block's gradient from the layers that read it, and takes it back through the ReLU.
    #[inline(always)]
    fn node_gradient<S: Simd, const VECTORS: usize>(
        &mut self,
        simd: S,
        id: Node,
        block: usize,
        transposed: &mut Vec<[Line; LANES]>,
    ) {
        let (plan, samples) = (self.plan, self.samples);
        let node = &plan.nodes[id.0];
        let mut readers: Vec<(&Placed, &Link, usize)> = Vec::new();
        for reader in &plan.nodes[id.0 + 1..] {
            for link in reader.links.iter().filter(|link| link.source == id && link.block == block) {
                readers.extend((0..reader.blocks).map(|output| (reader, link, output)));
            }
        }
        transposed.resize(readers.len().max(transposed.len()), [ZERO; LANES]);
        for (&(reader, link, output), square) in readers.iter().zip(transposed.iter_mut()) {
            transpose(&self.weights[reader.panel(output)][link.row..][..link.depth], square);
        }

        let end = node.lines(samples).end;
        let (own, later) = self.node_gradients.split_at_mut(end);
        let at = |reader: &Placed, block, position| &later[reader.line(block, position, samples) - end..];
        let (mut addends, mut products) = (Vec::new(), Vec::with_capacity(readers.len()));
        for position in 0..node.positions {
            addends.clear();
            for (reader, layer) in plan.nodes.iter().zip(&plan.architecture.layers) {
                if layer.residual == Some(id) {
                    let fed = (position..reader.positions).step_by(node.positions);
                    addends.extend(fed.map(|fed| at(reader, block, fed)));
                }
            }
            products.clear();
            for (&(reader, link, output), square) in readers.iter().zip(transposed.iter()) {
                if (link.first_input..link.first_input + link.outputs.len()).contains(&position) {
                    let fed = link.outputs.start + position - link.first_input;
                    products.push((at(reader, output, fed), &square[..reader.depth(output)]));
                }
            }
            let line = node.line(block, position, samples);
            let finish =
                if plan.architecture.layers[id.0].relu { Finish::Gate(&self.values[line..]) } else { Finish::Keep };
            let mut sum = Sum { out: &mut own[line..], start: &ZERO, addends: &addends, products: &products, finish };
            cover::<S, VECTORS>(simd, samples, &mut sum);
        }
    }

    /// Computes the gradient of the panel of weights behind one block.
    #[inline(always)]
    fn weight_gradient<S: Simd, const VECTORS: usize>(&mut self, simd: S, node: &Placed, block: usize) {
        let samples = self.samples;
        let gradients = &self.node_gradients[node.line(block, 0, samples)..][..node.positions * samples];
        let panel = &mut self.weight_gradients[node.panel(block)];
        let mut bias = Tile::<S, VECTORS, 1>::filled(simd, &ZERO);
        for row in gradients.chunks_exact(1) {
            bias.add(row);
        }
        bias.store(panel);

        let part_len = gradients.len().div_ceil(gradients.len().div_ceil(ROWS_IN_CACHE));
        for start in (0..gradients.len()).step_by(part_len) {
            for link in &node.links {
                let fed = link.outputs.start * samples..link.outputs.end * samples;
                let rows: Range<usize> = start.clamp(fed.start, fed.end)..(start + part_len).clamp(fed.start, fed.end);
                let inputs = self.plan.nodes[link.source.0].line(link.block, link.first_input, samples);
                let mut outer = Outer {
                    out: &mut panel[link.row..],
                    continues: start > 0,
                    inputs: &self.values[inputs + rows.start - fed.start..][..rows.len()],
                    gradients: &gradients[rows],
                };
                cover::<S, VECTORS>(simd, link.depth, &mut outer);
            }
        }
    }
}

/// `out (+)= inputsᵀ · gradients`.
struct Outer<'a> {
    out: &'a mut [Line],
    continues: bool,
    inputs: &'a [Line],
    gradients: &'a [Line],
}

impl Tiled for Outer<'_> {
    #[inline(always)]
    fn tile<S: Simd, const VECTORS: usize, const ROWS: usize>(&mut self, simd: S, first: usize) {
        let mut tile = Tile::<S, VECTORS, ROWS>::filled(simd, &ZERO);
        tile.add_transposed_product(self.inputs, first, self.gradients);
        if self.continues {
            tile.add(&self.out[first..]);
        }
        tile.store(&mut self.out[first..]);
    }
}

/// Lanes past the last of `lines` become zero.
#[inline(always)]
fn transpose(lines: &[Line], square: &mut [Line; LANES]) {
    let mut padded = [ZERO; LANES];
    let whole = lines.first_chunk::<LANES>().unwrap_or_else(|| {
        padded[..lines.len()].copy_from_slice(lines);
        &padded
    });
    for (lane, out) in square.iter_mut().enumerate() {
        for (value, line) in out.iter_mut().zip(whole) {
            *value = line[lane];
        }
    }
}
