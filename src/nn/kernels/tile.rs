//! The innermost matrix product: a few lines of output, held in registers.

use std::hint::black_box;
use std::time::Instant;

use pulp::Simd;

use super::{Kernel, LANES, Line, dispatch};

/// Work on `ROWS` lines of output, starting at `first`.
pub trait Tiled {
    fn tile<S: Simd, const VECTORS: usize, const ROWS: usize>(&mut self, simd: S, first: usize);
}

/// Covers `rows` with tiles of nearly equal height, since a short one leaves the multipliers idle.
#[inline(always)]
pub fn cover<S: Simd, const VECTORS: usize>(simd: S, rows: usize, work: &mut impl Tiled) {
    // The tallest tile whose sums leave registers for its operands.
    let tallest = const {
        if VECTORS == 1 {
            8
        } else if VECTORS == LANES {
            1
        } else {
            6
        }
    };
    let tiles = rows.div_ceil(tallest);
    let (height, taller) = (rows / tiles, rows % tiles);
    let mut first = 0;
    for tile in 0..tiles {
        let height = (height + usize::from(tile < taller)).min(tallest);
        match height {
            8 => work.tile::<S, VECTORS, 8>(simd, first),
            7 => work.tile::<S, VECTORS, 7>(simd, first),
            6 => work.tile::<S, VECTORS, 6>(simd, first),
            5 => work.tile::<S, VECTORS, 5>(simd, first),
            4 => work.tile::<S, VECTORS, 4>(simd, first),
            3 => work.tile::<S, VECTORS, 3>(simd, first),
            2 => work.tile::<S, VECTORS, 2>(simd, first),
            _ => work.tile::<S, VECTORS, 1>(simd, first),
        }
        first += height;
    }
}

/// Running sums for `ROWS` lines. No method takes a closure, which could be compiled without the
/// caller's instruction set.
pub struct Tile<S: Simd, const VECTORS: usize, const ROWS: usize> {
    simd: S,
    sums: [[S::f32s; VECTORS]; ROWS],
}

#[expect(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]
impl<S: Simd, const VECTORS: usize, const ROWS: usize> Tile<S, VECTORS, ROWS> {
    #[inline(always)]
    fn load(line: &Line) -> [S::f32s; VECTORS] {
        bytemuck::cast(*line)
    }

    #[inline(always)]
    pub fn filled(simd: S, line: &Line) -> Self {
        Self { simd, sums: [Self::load(line); ROWS] }
    }

    #[inline(always)]
    pub fn add(&mut self, lines: &[Line]) {
        let lines = &lines[..ROWS];
        for row in 0..ROWS {
            let line = Self::load(&lines[row]);
            for vector in 0..VECTORS {
                self.sums[row][vector] = self.simd.add_f32s(self.sums[row][vector], line[vector]);
            }
        }
    }

    #[inline(always)]
    fn add_scaled(&mut self, row: usize, factor: f32, line: &[S::f32s; VECTORS]) {
        let factor = self.simd.splat_f32s(factor);
        for vector in 0..VECTORS {
            self.sums[row][vector] = self.simd.mul_add_e_f32s(factor, line[vector], self.sums[row][vector]);
        }
    }

    /// `sums[row] += Σ left[row][k] · right[k]`, for at most 16 lines of `right`.
    #[inline(always)]
    pub fn add_product(&mut self, left: &[Line], right: &[Line]) {
        let left = &left[..ROWS];
        // The same sum twice, so that the usual case is compiled for a known length.
        match right.first_chunk::<LANES>() {
            Some(whole) => self.add_rows(left, whole),
            None => self.add_rows(left, right),
        }
    }

    #[inline(always)]
    fn add_rows(&mut self, left: &[Line], right: &[Line]) {
        for k in 0..right.len().min(LANES) {
            let line = Self::load(&right[k]);
            for row in 0..ROWS {
                self.add_scaled(row, left[row][k], &line);
            }
        }
    }

    /// `sums[row] += Σ left[k][lane + row] · right[k]`.
    #[inline(always)]
    pub fn add_transposed_product(&mut self, left: &[Line], lane: usize, right: &[Line]) {
        // In fours, which the compiler unrolls.
        let ((left_fours, left_rest), (right_fours, right_rest)) = (left.as_chunks::<4>(), right.as_chunks::<4>());
        for (left, right) in left_fours.iter().zip(right_fours) {
            self.add_columns(left, lane, right);
        }
        self.add_columns(left_rest, lane, right_rest);
    }

    #[inline(always)]
    fn add_columns(&mut self, left: &[Line], lane: usize, right: &[Line]) {
        assert!(lane <= LANES - ROWS);
        for (left, right) in left.iter().zip(right) {
            let line = Self::load(right);
            for row in 0..ROWS {
                self.add_scaled(row, left[lane + row], &line);
            }
        }
    }

    /// Zeroes the sums where `gates` is not positive: ReLU's derivative.
    #[inline(always)]
    pub fn gate(&mut self, gates: &[Line]) {
        let (gates, zero) = (&gates[..ROWS], self.simd.splat_f32s(0.0));
        for row in 0..ROWS {
            let gate = Self::load(&gates[row]);
            for vector in 0..VECTORS {
                let open = self.simd.greater_than_f32s(gate[vector], zero);
                self.sums[row][vector] = self.simd.select_f32s(open, self.sums[row][vector], zero);
            }
        }
    }

    #[inline(always)]
    pub fn relu(&mut self) {
        let zero = self.simd.splat_f32s(0.0);
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                self.sums[row][vector] = self.simd.max_f32s(self.sums[row][vector], zero);
            }
        }
    }

    #[inline(always)]
    pub fn store(self, lines: &mut [Line]) {
        let lines = &mut lines[..ROWS];
        for row in 0..ROWS {
            lines[row] = bytemuck::cast(self.sums[row]);
        }
    }
}

/// Measures the floating-point operations a second that one core does when it waits for nothing.
pub fn peak_flops() -> f64 {
    const ROUNDS: usize = 2_000_000;
    const HEIGHT: usize = 24;
    struct Spin;

    impl Kernel for Spin {
        #[inline(always)]
        fn run<S: Simd, const VECTORS: usize>(mut self, simd: S) {
            cover::<S, VECTORS>(simd, HEIGHT, &mut self);
        }
    }

    impl Tiled for Spin {
        #[inline(always)]
        fn tile<S: Simd, const VECTORS: usize, const ROWS: usize>(&mut self, simd: S, _: usize) {
            let mut lines = black_box([[1.0; LANES]; ROWS]);
            let mut tile = Tile::<S, VECTORS, ROWS>::filled(simd, &lines[0]);
            tile.add(&lines);
            let line = Tile::<S, VECTORS, ROWS>::load(&lines[0]);
            for _ in 0..ROUNDS {
                for row in 0..ROWS {
                    tile.add_scaled(row, 0.5, &line);
                }
            }
            tile.store(&mut lines);
            black_box(lines);
        }
    }

    let started = Instant::now();
    dispatch(Spin);
    (2 * ROUNDS * HEIGHT * LANES) as f64 / started.elapsed().as_secs_f64()
}
