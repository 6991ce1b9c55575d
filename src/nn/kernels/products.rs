//! Lists the matrix products behind a node, with three in place of four where Winograd allows.
//!
//! Two neighbouring outputs of a convolution of width 2 share a product:
//!
//! ```text
//! x0·U + x1·V = x1·(U + V) + (x0 - x1)·U
//! x1·U + x2·V = x1·(U + V) + (x2 - x1)·V
//! ```

use std::ops::Range;

use super::{Buffer, LANES, Line};

/// One block of a node, read through one block of weights.
pub struct Term<'a> {
    /// By position and sample.
    pub values: &'a [Line],
    /// The output positions that it feeds, and the position of `values` that feeds the first.
    pub outputs: Range<usize>,
    pub first_input: usize,
}

impl<'a> Term<'a> {
    fn input(&self, position: usize) -> usize {
        self.first_input + position - self.outputs.start
    }

    fn at(&self, position: usize, samples: usize) -> &'a [Line] {
        &self.values[self.input(position) * samples..]
    }
}

/// A line for each sample, times a block of weights, which adds to one position.
#[derive(Clone, Copy)]
pub struct Product<'a> {
    pub values: &'a [Line],
    pub position: usize,
    /// A term's place; or, past those, a pair of twins, whose product adds to the next position too.
    pub slot: usize,
}

pub struct Products<'a> {
    pub list: Vec<Product<'a>>,
    pub terms: usize,
    /// The positions that are computed in pairs. If there are any, each term of the first half has
    /// a twin in the second.
    pub paired: Range<usize>,
}

impl<'a> Products<'a> {
    /// In order of slot.
    #[inline(always)]
    pub fn new(terms: &[Term<'a>], samples: usize, differences: &'a mut Buffer) -> Self {
        let (paired, twins) = (paired(terms), terms.len() / 2);
        let differences = differences.lines(twins * paired.len() * samples);
        let mut list = Vec::with_capacity(terms.iter().map(|term| term.outputs.len()).sum());
        let mut unused = differences.chunks_exact_mut(samples);
        for (slot, term) in terms.iter().enumerate() {
            for position in term.outputs.clone() {
                if !paired.contains(&position) {
                    list.push(Product { values: term.at(position, samples), position, slot });
                    continue;
                }
                // Of a pair's three inputs, each twin alone reads the one at its own end.
                let twin = &terms[(slot + twins) % terms.len()];
                let is_later = term.input(position) > twin.input(position);
                if is_later == ((position - paired.start) % 2 == 1) {
                    let out = unused.next().expect("there is a difference for each paired position");
                    zip_lines(out, term.at(position, samples), twin.at(position, samples), -1.0);
                    list.push(Product { values: out, position, slot });
                }
            }
        }
        for (index, (first, second)) in terms.iter().zip(&terms[twins..]).take(twins).enumerate() {
            for position in paired.clone().step_by(2) {
                let later = if first.input(position) > second.input(position) { first } else { second };
                list.push(Product { values: later.at(position, samples), position, slot: terms.len() + index });
            }
        }
        Self { list, terms: terms.len(), paired }
    }

    pub fn twins(&self) -> usize {
        if self.paired.is_empty() { 0 } else { self.terms / 2 }
    }

    /// Appends the twins' summed weights to each term's own.
    #[inline(always)]
    pub fn add_twins<'w>(&self, weights: &mut Vec<&'w [Line]>, sums: &'w mut Buffer) {
        let twins = self.twins();
        for (index, sum) in sums.lines(twins * LANES).chunks_exact_mut(LANES).enumerate() {
            let sum = &mut sum[..weights[index].len()];
            zip_lines(sum, weights[index], weights[index + twins], 1.0);
            weights.push(sum);
        }
    }
}

/// The positions, an even number, at which the terms are twins that read one block one position
/// apart. With a single block, the differences would cost as much as they save.
fn paired(terms: &[Term]) -> Range<usize> {
    let (firsts, seconds) = terms.split_at(terms.len() / 2);
    let both = |(first, second): (&Term, &Term)| {
        let (start, end) = (first.outputs.start.max(second.outputs.start), first.outputs.end.min(second.outputs.end));
        let twins = std::ptr::eq(first.values, second.values) && first.input(start).abs_diff(second.input(start)) == 1;
        if twins && start < end { start..end - (end - start) % 2 } else { 0..0 }
    };
    let common = firsts.iter().zip(seconds).map(both).reduce(|a, b| if a == b { a } else { 0..0 });
    common.filter(|_| firsts.len() == seconds.len() && firsts.len() > 1).unwrap_or_default()
}

/// `out = left + sign · right`.
#[inline(always)]
pub fn zip_lines(out: &mut [Line], left: &[Line], right: &[Line], sign: f32) {
    for ((out, left), right) in out.iter_mut().zip(left).zip(right) {
        let (left, right) = (*left, *right);
        for lane in 0..LANES {
            out[lane] = left[lane] + sign * right[lane];
        }
    }
}
