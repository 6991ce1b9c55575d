//! The instructions of `kernels.cu`, and which of them can run side by side.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

/// An elementwise instruction gets a block for so many of its outputs, and a product one for each tile.
const OUTPUTS_FOR_A_BLOCK: usize = 2_048;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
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
    /// `out` is `a * out + b * left`, plus `c` on its diagonal.
    Mix,
    /// `out` is `left` over its length plus `a`.
    Normalise,
    /// `out` loses the rate at `right`, times `a * left + b * out`.
    Descend,
    /// A step at the rate at `right`, with the decays `a` and `b` and the epsilon `c`. The moments and the
    /// gradient follow `out` at steps of `depth`.
    Adam,
}

/// Where a matrix starts, and its two strides.
pub type Strided = [usize; 3];

/// Places count floats from the start of a network's memory.
#[derive(Clone, Copy)]
pub struct Instruction {
    pub kind: Kind,
    pub out: usize,
    /// Rows, columns and depth.
    pub size: [usize; 3],
    pub left: Strided,
    pub right: Strided,
    /// `a`, `b` and `c`.
    pub factors: [f32; 3],
}

/// The struct in `kernels.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Encoded([i32; 11], [f32; 3]);

pub fn encode(instructions: &[Instruction]) -> Vec<i32> {
    let encoded = instructions.iter().map(|&Instruction { kind, out, size, left, right, factors }| {
        let fields = [&[kind as usize, out][..], &size, &left, &right].concat();
        Encoded(std::array::from_fn(|at| fields[at] as i32), factors)
    });
    bytemuck::cast_vec(encoded.collect())
}

impl Instruction {
    /// One that reads from `left` and `right` on, without strides.
    pub fn new(kind: Kind, out: usize, size: [usize; 3], left: usize, right: usize) -> Self {
        Self { kind, out, size, left: [left, 0, 0], right: [right, 0, 0], factors: [0.0; 3] }
    }

    /// `left`'s strides are by row and depth, and `right`'s by depth and column.
    pub fn product(out: usize, size: [usize; 3], left: Strided, right: Strided) -> Self {
        Self { left, right, ..Self::new(Kind::Product, out, size, 0, 0) }
    }

    pub fn zero(place: Range<usize>) -> Self {
        Self::new(Kind::Zero, place.start, [1, place.len(), 0], 0, 0)
    }

    pub fn with(self, factors: [f32; 3]) -> Self {
        Self { factors, ..self }
    }

    fn blocks(&self) -> usize {
        let [rows, columns, _] = self.size;
        let width = columns.next_power_of_two().clamp(16, 64);
        match self.kind {
            Kind::Product => columns.div_ceil(width) * rows.div_ceil(64 * 64 / width),
            Kind::Normalise => 1,
            _ => (rows * columns).div_ceil(OUTPUTS_FOR_A_BLOCK),
        }
    }

    /// What it writes, and what else it reads.
    fn touches(&self) -> (Vec<Range<usize>>, [Range<usize>; 2]) {
        let Self { kind, out, size: [rows, columns, depth], left, right, .. } = *self;
        let (count, from) = (rows * columns, |start: usize, length: usize| start..start + length);
        let matrix = |[start, down, across]: Strided, rows: usize, columns: usize| {
            start..start + (rows - 1) * down + (columns - 1) * across + 1
        };
        let read = match kind {
            Kind::Product => [matrix(left, rows, depth), matrix(right, depth, columns)],
            Kind::Start => [from(left[0], columns), from(right[0], depth)],
            Kind::Fold => [from(left[0], depth * count), 0..0],
            Kind::ReluBack | Kind::Mix | Kind::Normalise => [from(left[0], count), 0..0],
            Kind::Descend => [from(left[0], count), from(right[0], 1)],
            Kind::Adam => [from(out + 3 * depth, count), from(right[0], 1)],
            Kind::Relu | Kind::Zero => [0..0, 0..0],
        };
        ((0..if kind == Kind::Adam { 3 } else { 1 }).map(|part| from(out + part * depth, count)).collect(), read)
    }

    fn disturbs(&self, other: &Self) -> bool {
        let ((written, _), (others, read)) = (self.touches(), other.touches());
        let overlap = |a: &Range<usize>, b: &Range<usize>| a.start.max(b.start) < a.end.min(b.end);
        written.iter().any(|own| others.iter().chain(&read).any(|other| overlap(own, other)))
    }
}

/// Cuts the instructions into runs of which none disturbs another, so that each run takes one launch.
/// A run is given by block: its instruction, its number among that one's blocks, and their count.
pub fn launches(instructions: &[Instruction]) -> Vec<Vec<[i32; 3]>> {
    let (mut launches, mut first) = (Vec::<Vec<_>>::new(), 0);
    for (index, own) in instructions.iter().enumerate() {
        if index == 0 || instructions[first..index].iter().any(|other| own.disturbs(other) || other.disturbs(own)) {
            launches.push(Vec::new());
            first = index;
        }
        let (blocks, last) = (own.blocks(), launches.len() - 1);
        launches[last].extend((0..blocks).map(|block| [index, block, blocks].map(|field| field as i32)));
    }
    launches
}
