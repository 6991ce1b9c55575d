//! The CPU kernels, written once and compiled for AVX2, AVX-512 and NEON.
//!
//! Everything is stored in [`Line`]s of 16 channels, one cache line each, already in the order in
//! which the matrix products read it. So nothing is packed, unfolded or padded at run time.
//! Every sum is taken in one order, whatever the vector width.

pub mod adam;
mod block;
mod passes;
mod plan;
mod products;
mod tile;

use pulp::{Arch, Simd, WithSimd};

pub use adam::AdamStep;
pub use passes::{Backward, Forward, Scratch};
pub use plan::Plan;
pub use tile::peak_flops;

pub const LANES: usize = 16;
pub type Line = [f32; LANES];
const ZERO: Line = [0.0; LANES];

/// Lines that start on a cache line, as many as have ever been asked for.
#[derive(Default)]
struct Buffer(Vec<f32>);

impl Buffer {
    fn lines(&mut self, count: usize) -> &mut [Line] {
        self.0.resize(self.0.len().max((count + 1) * LANES), 0.0);
        let skipped = to_cache_line(&self.0);
        &mut self.0[skipped..].as_chunks_mut().0[..count]
    }
}

/// How many values to skip to reach the start of a cache line.
pub fn to_cache_line(values: &[f32]) -> usize {
    values.as_ptr().align_offset(size_of::<Line>()).min(LANES)
}

/// Work that is generic over the instruction set. `VECTORS` registers hold a line.
pub trait Kernel {
    fn run<S: Simd, const VECTORS: usize>(self, simd: S);
}

/// Runs a kernel with the widest instructions that this processor has.
pub fn dispatch(kernel: impl Kernel) {
    dispatch_on(Arch::new(), kernel);
}

pub fn dispatch_on(arch: Arch, kernel: impl Kernel) {
    struct Dispatch<K>(K);

    impl<K: Kernel> WithSimd for Dispatch<K> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            match const { LANES / S::F32_LANES } {
                1 => self.0.run::<S, 1>(simd),
                2 => self.0.run::<S, 2>(simd),
                4 => self.0.run::<S, 4>(simd),
                _ => self.0.run::<S, LANES>(simd),
            }
        }
    }

    arch.dispatch(Dispatch(kernel));
}
