//! The instructions of `kernels.cu`, and which of them can run side by side.

use std::ops::Range;

use super::THREADS;

/// An elementwise instruction gets a block for so many of its outputs.
const OUTPUTS_FOR_A_BLOCK: usize = 2_048;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// `out` sums `left` times `right` over the taps.
    Product,
    /// The row `out` sums the `depth` rows from `left` on.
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

/// What the sums of a product or a fold start from.
#[derive(Clone)]
pub enum Start {
    Zero,
    Out,
    /// That row, plus the residual's values over and over.
    Bias {
        bias: usize,
        residual: Range<usize>,
    },
}

/// What is done to those sums before they are stored.
#[derive(Clone, Copy)]
pub enum Finish {
    AsItIs,
    Relu,
    /// They are zeroed where the values from this place on are.
    ReluBack(usize),
}

/// Where a matrix starts, and its two strides.
pub type Strided = [usize; 3];

/// Both sides of a product move from one tap to the next.
#[derive(Clone)]
pub struct Taps {
    pub count: usize,
    /// How far the first tap's `left` lies from its given place, and how far each next one does.
    pub left: [isize; 2],
    pub right: usize,
    /// Outside of this, `left` is padding.
    pub within: Range<usize>,
}

/// Places count floats from the start of a network's memory.
#[derive(Clone)]
pub struct Instruction {
    pub kind: Kind,
    pub out: usize,
    /// Rows, columns and depth.
    pub size: [usize; 3],
    pub left: Strided,
    pub right: Strided,
    pub taps: Taps,
    pub start: Start,
    pub finish: Finish,
    /// `a`, `b` and `c`.
    pub factors: [f32; 3],
}

/// As the struct in `kernels.cu`.
pub fn encode(instructions: &[Instruction]) -> Vec<i32> {
    let mut words = Vec::new();
    for own @ Instruction { kind, out, size, left, right, taps, start, finish, factors } in instructions {
        let start = match start {
            Start::Zero => [0; 4],
            Start::Out => [1, 0, 0, 0],
            Start::Bias { bias, residual } => [2, *bias, residual.start, residual.len()],
        };
        let finish = match finish {
            Finish::AsItIs => [0, 0],
            Finish::Relu => [1, 0],
            Finish::ReluBack(values) => [2, *values],
        };
        // A place before the memory, or a step backwards, wraps into a negative `int`.
        let left = [left[0].wrapping_add_signed(taps.left[0]), left[1], left[2]];
        let taps = [taps.count, taps.left[1].cast_unsigned(), taps.right, taps.within.start, taps.within.end];
        let fields = [&[*kind as usize, *out][..], size, &left, right, &taps, &start, &finish, &own.tile()[..1]];
        words.extend(fields.concat().into_iter().map(|field| field as i32));
        words.extend(factors.map(|factor| factor.to_bits().cast_signed()));
    }
    words
}

/// The places from a matrix's first value to its last.
fn extent([start, down, across]: Strided, rows: usize, columns: usize) -> Range<usize> {
    start..start + (rows - 1) * down + (columns - 1) * across + 1
}

impl Instruction {
    /// One that reads from `left` and `right` on, without strides.
    pub fn new(kind: Kind, out: usize, size: [usize; 3], left: usize, right: usize) -> Self {
        let taps = Taps { count: 1, left: [0; 2], right: 0, within: 0..0 };
        let (start, finish) = (Start::Zero, Finish::AsItIs);
        Self { kind, out, size, left: [left, 0, 0], right: [right, 0, 0], taps, start, finish, factors: [0.0; 3] }
    }

    /// `left`'s strides are by row and depth, and `right`'s by depth and column.
    pub fn product(out: usize, size: [usize; 3], left: Strided, right: Strided) -> Self {
        let plain = Self::new(Kind::Product, out, size, 0, 0);
        Self { left, right, taps: Taps { within: extent(left, size[0], size[2]), ..plain.taps.clone() }, ..plain }
    }

    pub fn with(self, factors: [f32; 3]) -> Self {
        Self { factors, ..self }
    }

    /// A product's tile is as narrow as its output allows, so that small layers keep all threads busy.
    /// A fold's is the threads that share a column, and the columns of a block.
    fn tile(&self) -> [usize; 2] {
        match (self.kind, self.size) {
            (Kind::Fold, [.., (32..)]) => [THREADS / 32, 32],
            (Kind::Fold, _) => [1, THREADS],
            (_, [..=32, _, (64..)] | [..=64, ..=32, (64..)]) => [32, 32],
            (_, [_, ..=16, _]) => [256, 16],
            (_, [_, ..=32, _]) => [128, 32],
            _ => [64, 64],
        }
    }

    fn blocks(&self) -> usize {
        let ([rows, columns, _], [height, width]) = (self.size, self.tile());
        match self.kind {
            Kind::Product | Kind::Fold => rows.div_ceil(height) * columns.div_ceil(width),
            Kind::Normalise => 1,
            _ => (rows * columns).div_ceil(OUTPUTS_FOR_A_BLOCK),
        }
    }

    fn writes(&self) -> impl Iterator<Item = Range<usize>> {
        let ([rows, columns, depth], parts) = (self.size, if self.kind == Kind::Adam { 3 } else { 1 });
        (0..parts).map(move |part| self.out + part * depth..self.out + part * depth + rows * columns)
    }

    /// Beside what it writes.
    fn reads(&self) -> Vec<Range<usize>> {
        let Self { kind, out, size: [rows, columns, depth], left, right, .. } = *self;
        let (count, from) = (rows * columns, |start: usize, length: usize| start..start + length);
        let mut read = match kind {
            Kind::Product => {
                let first = extent(right, depth, columns);
                vec![self.taps.within.clone(), first.start..first.end + (self.taps.count - 1) * self.taps.right]
            }
            Kind::Fold => vec![from(left[0], depth * count)],
            Kind::Mix | Kind::Normalise => vec![from(left[0], count)],
            Kind::Descend => vec![from(left[0], count), from(right[0], 1)],
            Kind::Adam => vec![from(out + 3 * depth, count), from(right[0], 1)],
            Kind::Zero => Vec::new(),
        };
        if let Start::Bias { bias, residual } = &self.start {
            read.extend([from(*bias, columns), residual.clone()]);
        }
        if let Finish::ReluBack(values) = self.finish {
            read.push(from(values, count));
        }
        read
    }

    fn disturbs(&self, other: &Self) -> bool {
        let overlap = |a: &Range<usize>, b: Range<usize>| a.start.max(b.start) < a.end.min(b.end);
        self.writes().any(|own| other.writes().chain(other.reads()).any(|other| overlap(&own, other)))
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
