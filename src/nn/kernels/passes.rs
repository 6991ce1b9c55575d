//! The forward and backward passes.

use std::ops::Range;

use pulp::Simd;

use super::block::{Block, Finish};
use super::plan::{Placed, Plan};
use super::products::{Product, Products, Term, zip_lines};
use super::tile::{Tile, Tiled, cover};
use super::{Buffer, Kernel, LANES, Line, ZERO};
use crate::nn::Node;

/// Working memory that is kept from pass to pass.
#[derive(Default)]
pub struct Scratch {
    differences: Buffer,
    sums: Buffer,
    shared: Buffer,
    transposed: Buffer,
}

/// What a layer reads, in the order of its links.
fn inputs<'a>(plan: &Plan, node: &Placed, values: &'a [Line], samples: usize) -> Vec<Term<'a>> {
    let terms = node.links.iter().map(|link| Term {
        values: &values[plan.nodes[link.source.0].block(link.block, samples)],
        outputs: link.outputs.clone(),
        first_input: link.first_input,
    });
    terms.collect()
}

/// Computes every layer from the inputs, which are the first nodes in `values`.
pub struct Forward<'a> {
    pub plan: &'a Plan,
    pub samples: usize,
    pub weights: &'a [Line],
    pub values: &'a mut [Line],
    pub scratch: &'a mut Scratch,
}

impl Kernel for Forward<'_> {
    #[inline(always)]
    fn run<S: Simd, const VECTORS: usize>(self, simd: S) {
        let Self { plan, samples, weights, values, scratch } = self;
        for (node, layer) in plan.nodes.iter().zip(&plan.architecture.layers).skip(plan.architecture.inputs) {
            let (earlier, own) = values[..node.lines(samples).end].split_at_mut(node.lines(samples).start);
            let mut products = Products::new(&inputs(plan, node, earlier, samples), samples, &mut scratch.differences);
            products.list.sort_by_key(|product| product.position);
            for (block, out) in own.chunks_exact_mut(node.positions * samples).enumerate() {
                let panel = &weights[node.panel(block)];
                let mut weights = node.links.iter().map(|link| &panel[link.row..][..link.depth]).collect();
                products.add_twins(&mut weights, &mut scratch.sums);
                let residual = layer.residual.map(|source| &earlier[plan.nodes[source.0].block(block, samples)]);
                let finish = if layer.relu { Finish::Relu } else { Finish::Keep };
                Block {
                    samples,
                    bias: &panel[0],
                    residuals: residual.as_slice(),
                    products: &products,
                    weights: &weights,
                    finish,
                }
                .compute::<S, VECTORS>(simd, out, &mut scratch.shared);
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
    pub scratch: &'a mut Scratch,
}

impl Kernel for Backward<'_> {
    #[inline(always)]
    fn run<S: Simd, const VECTORS: usize>(mut self, simd: S) {
        let architecture = &self.plan.architecture;
        for node in (architecture.inputs..architecture.layers.len()).rev().map(Node) {
            if node != architecture.output() {
                self.node_gradient::<S, VECTORS>(simd, node);
            }
            self.weight_gradient::<S, VECTORS>(simd, &self.plan.nodes[node.0]);
        }
    }
}

impl Backward<'_> {
    /// Gathers a node's gradient from the layers that read it, and takes it back through the ReLU.
    #[inline(always)]
    fn node_gradient<S: Simd, const VECTORS: usize>(&mut self, simd: S, id: Node) {
        let (plan, samples, scratch) = (self.plan, self.samples, &mut *self.scratch);
        let (node, layers) = (&plan.nodes[id.0], &plan.architecture.layers);
        let Range { start, end } = node.lines(samples);
        let (own, later) = self.node_gradients[start..].split_at_mut(end - start);
        let of =
            |reader: &Placed, block| &later[reader.block(block, samples).start - end..][..reader.positions * samples];

        // Each tap that reads the node, with each block of its reader.
        let (mut terms, mut origins) = (Vec::new(), Vec::new());
        for reader in &plan.nodes[id.0 + 1..] {
            for link in reader.links.iter().filter(|link| link.source == id && link.block == 0) {
                for output in 0..reader.blocks {
                    let outputs = link.first_input..link.first_input + link.outputs.len();
                    terms.push(Term { values: of(reader, output), outputs, first_input: link.outputs.start });
                    origins.push((reader.panel(output).start + link.row, reader.depth(output)));
                }
            }
        }
        let mut products = Products::new(&terms, samples, &mut scratch.differences);
        products.list.sort_by_key(|product| product.position);

        for (block, out) in own.chunks_exact_mut(node.positions * samples).enumerate() {
            let mut weights = Vec::with_capacity(2 * origins.len());
            let squares = scratch.transposed.lines(origins.len() * LANES).as_chunks_mut().0;
            for (&(first_row, outputs), square) in origins.iter().zip(squares) {
                transpose(&self.weights[first_row + block * LANES..][..node.depth(block)], square);
                weights.push(&square[..outputs]);
            }
            products.add_twins(&mut weights, &mut scratch.sums);
            let adding = plan.nodes.iter().zip(layers).filter(|(_, layer)| layer.residual == Some(id));
            let residuals: Vec<_> = adding.map(|(reader, _)| of(reader, block)).collect();
            let finish =
                if layers[id.0].relu { Finish::Gate(&self.values[node.block(block, samples)]) } else { Finish::Keep };
            Block { samples, bias: &ZERO, residuals: &residuals, products: &products, weights: &weights, finish }
                .compute::<S, VECTORS>(simd, out, &mut scratch.shared);
        }
    }

    /// Each product of the forward pass gives a part of its weights' gradient.
    #[inline(always)]
    fn weight_gradient<S: Simd, const VECTORS: usize>(&mut self, simd: S, node: &Placed) {
        let (samples, scratch) = (self.samples, &mut *self.scratch);
        let products = Products::new(&inputs(self.plan, node, self.values, samples), samples, &mut scratch.differences);
        let (twins, by_slot) = (products.twins(), products.list.chunk_by(|a, b| a.slot == b.slot).collect::<Vec<_>>());
        let (shared, sums) = (scratch.shared.lines(twins * LANES), scratch.sums.lines(node.positions * samples));
        // Samples are taken in parts for which both operands stay in the first cache.
        let part_len = 64;
        for block in 0..node.blocks {
            let gradients = &self.node_gradients[node.block(block, samples)];
            let panel = &mut self.weight_gradients[node.panel(block)];
            panel[0] = sum::<S, VECTORS>(simd, gradients);
            for position in products.paired.clone().step_by(2) {
                let [first, second] = [position * samples, (position + 1) * samples];
                zip_lines(&mut sums[first..second], &gradients[first..], &gradients[second..], 1.0);
            }
            for link in node.links.iter().filter(|link| link.outputs.is_empty()) {
                panel[link.row..][..link.depth].fill(ZERO);
            }
            for start in (0..samples).step_by(part_len) {
                let part = start..samples.min(start + part_len);
                // The twins' slots come last, and their sums are needed first.
                for &list in by_slot.iter().rev() {
                    let (slot, part) = (list[0].slot, part.clone());
                    let (link, twin) = (&node.links[slot % products.terms], slot % twins.max(1) * LANES);
                    let mut outer = if slot < products.terms {
                        let addend = (twins > 0).then(|| &shared[twin..]);
                        Outer {
                            out: &mut panel[link.row..],
                            continues: start > 0,
                            addend,
                            list,
                            gradients,
                            samples,
                            part,
                        }
                    } else {
                        Outer {
                            out: &mut shared[twin..],
                            continues: false,
                            addend: None,
                            list,
                            gradients: sums,
                            samples,
                            part,
                        }
                    };
                    cover::<S, VECTORS>(simd, link.depth, &mut outer);
                }
            }
        }
    }
}

#[inline(always)]
fn sum<S: Simd, const VECTORS: usize>(simd: S, lines: &[Line]) -> Line {
    // Four sums at a time, since each addition waits for the one before.
    let (mut parts, (fours, rest)) = ([ZERO; 4], lines.as_chunks::<4>());
    let mut tile = Tile::<S, VECTORS, 4>::filled(simd, &ZERO);
    for four in fours {
        tile.add(four);
    }
    tile.store(&mut parts);
    let mut tile = Tile::<S, VECTORS, 1>::filled(simd, &ZERO);
    for line in parts.chunks(1).chain(rest.chunks(1)) {
        tile.add(line);
    }
    tile.store(&mut parts);
    parts[0]
}

/// `out (+)= addend + Σ valuesᵀ · gradients`, over some products and a part of the samples.
struct Outer<'a> {
    out: &'a mut [Line],
    continues: bool,
    addend: Option<&'a [Line]>,
    list: &'a [Product<'a>],
    gradients: &'a [Line],
    samples: usize,
    part: Range<usize>,
}

impl Tiled for Outer<'_> {
    #[inline(always)]
    fn tile<S: Simd, const VECTORS: usize, const ROWS: usize>(&mut self, simd: S, first: usize) {
        let mut tile = Tile::<S, VECTORS, ROWS>::filled(simd, &ZERO);
        if self.continues {
            tile.add(&self.out[first..]);
        }
        if let Some(addend) = self.addend {
            tile.add(&addend[first..]);
        }
        for product in self.list {
            let gradients = &self.gradients[product.position * self.samples..];
            tile.add_transposed_product(&product.values[self.part.clone()], first, &gradients[self.part.clone()]);
        }
        tile.store(&mut self.out[first..]);
    }
}

/// Lanes past the last of `lines` become zero.
#[inline(always)]
fn transpose(lines: &[Line], square: &mut [Line; LANES]) {
    let mut padded;
    let whole = match lines.first_chunk::<LANES>() {
        Some(whole) => whole,
        None => {
            padded = [ZERO; LANES];
            padded[..lines.len()].copy_from_slice(lines);
            &padded
        }
    };
    // Dealing the two halves together four times transposes, and compilers turn that into shuffles.
    let mut other = [ZERO; LANES];
    deal(whole, &mut other);
    deal(&other, square);
    deal(square, &mut other);
    deal(&other, square);
}

#[inline(always)]
fn deal(from: &[Line; LANES], to: &mut [Line; LANES]) {
    let (first, second) = from.as_flattened().split_at(LANES * LANES / 2);
    for ((pair, &first), &second) in to.as_flattened_mut().as_chunks_mut().0.iter_mut().zip(first).zip(second) {
        *pair = [first, second];
    }
}
