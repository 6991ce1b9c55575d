//! One block of a node from its products, with bias, residuals and ReLU fused in.

use pulp::Simd;

use super::products::{Product, Products};
use super::tile::{Tile, Tiled, cover};
use super::{Buffer, Line, ZERO};

#[derive(Clone, Copy)]
pub enum Finish<'a> {
    Keep,
    Relu,
    /// ReLU's derivative, at these values of the block.
    Gate(&'a [Line]),
}

/// `finish(bias + residuals + products)`, at each position and for each sample.
pub struct Block<'a> {
    pub samples: usize,
    pub bias: &'a Line,
    /// Each by position and sample. Where the positions differ, a single one stands for all.
    pub residuals: &'a [&'a [Line]],
    /// In order of position.
    pub products: &'a Products<'a>,
    /// By slot.
    pub weights: &'a [&'a [Line]],
    pub finish: Finish<'a>,
}

impl Block<'_> {
    #[inline(always)]
    pub fn compute<S: Simd, const VECTORS: usize>(self, simd: S, out: &mut [Line], shared: &mut Buffer) {
        let Self { samples, bias, residuals, products, weights, finish } = self;
        let (shared, positions, mut rest) = (shared.lines(samples), out.len() / samples, &products.list[..]);
        for (position, out) in out.chunks_exact_mut(samples).enumerate() {
            let here;
            (here, rest) = rest.split_at(rest.partition_point(|product| product.position == position));
            let (own, twins) = here.split_at(here.partition_point(|product| product.slot < products.terms));
            if !twins.is_empty() {
                let mut sum =
                    Sum { out: shared, bias: &ZERO, addends: &[], products: twins, weights, finish: Finish::Keep };
                cover::<S, VECTORS>(simd, samples, &mut sum);
            }
            let mut addends: Vec<&[Line]> = Vec::new();
            for residual in residuals {
                addends.extend(
                    residual.chunks_exact(samples).skip(position % (residual.len() / samples)).step_by(positions),
                );
            }
            addends.extend(products.paired.contains(&position).then_some(&*shared));
            let finish =
                if let Finish::Gate(gates) = finish { Finish::Gate(&gates[position * samples..]) } else { finish };
            cover::<S, VECTORS>(
                simd,
                samples,
                &mut Sum { out, bias, addends: &addends, products: own, weights, finish },
            );
        }
    }
}

/// One position of a block.
struct Sum<'a> {
    out: &'a mut [Line],
    bias: &'a Line,
    addends: &'a [&'a [Line]],
    products: &'a [Product<'a>],
    weights: &'a [&'a [Line]],
    finish: Finish<'a>,
}

impl Tiled for Sum<'_> {
    #[inline(always)]
    fn tile<S: Simd, const VECTORS: usize, const ROWS: usize>(&mut self, simd: S, first: usize) {
        let mut tile = Tile::<S, VECTORS, ROWS>::filled(simd, self.bias);
        for addend in self.addends {
            tile.add(&addend[first..]);
        }
        for product in self.products {
            tile.add_product(&product.values[first..], self.weights[product.slot]);
        }
        match self.finish {
            Finish::Keep => {}
            Finish::Relu => tile.relu(),
            Finish::Gate(gates) => tile.gate(&gates[first..]),
        }
        tile.store(&mut self.out[first..]);
    }
}
