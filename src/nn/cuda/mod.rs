//! The kernels on an NVIDIA GPU. They need only the driver, which is looked for at run time.

mod cohort;
mod instruction;
mod learner;
mod muon;
mod program;

#[cfg(test)]
mod probe;

use std::sync::{Arc, Mutex};

use candle_core::{Error, Result, bail};
use cudarc::driver::{CudaContext, CudaFunction, CudaModule, DeviceRepr, DriverError, LaunchConfig};
use cudarc::nvrtc::Ptx;

pub use self::learner::{Learner, Loss, Table};

const KERNELS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/kernels.fatbin"));
/// In every block of every kernel.
const THREADS: usize = 256;

type Driven<T> = std::result::Result<T, DriverError>;

fn failed(error: DriverError) -> Error {
    Error::Msg(format!(
        "the GPU failed with {:?}; check its free memory, and that the driver is for CUDA 12 or later",
        error.0
    ))
}

fn on_blocks(blocks: usize) -> LaunchConfig {
    LaunchConfig { grid_dim: (blocks as u32, 1, 1), block_dim: (THREADS as u32, 1, 1), shared_mem_bytes: 0 }
}

/// A kernel's struct of `int`s, passed by value.
#[repr(C)]
struct Fields<const N: usize>([i32; N]);

// SAFETY: it is plain integers, without padding.
unsafe impl<const N: usize> DeviceRepr for Fields<N> {}

impl<const N: usize> From<[usize; N]> for Fields<N> {
    fn from(fields: [usize; N]) -> Self {
        Self(fields.map(|field| field as i32))
    }
}

/// The kernels count places in 32 bits.
fn check_size(memory_size: usize, samples: usize) -> Result<()> {
    if i32::try_from(memory_size).is_err() {
        bail!("a batch of {samples} is too large for the GPU");
    }
    Ok(())
}

pub struct Gpu {
    pub name: String,
    context: Arc<CudaContext>,
    kernels: Arc<CudaModule>,
    /// More cohorts at once would take more of the GPU's memory, and gain nothing.
    cohorts: [Mutex<()>; 8],
}

impl Gpu {
    pub fn open() -> Result<Self> {
        // SAFETY: this loads the driver's library, whose initialisers ask nothing of the caller.
        if !unsafe { cudarc::driver::sys::is_culib_present() } {
            bail!("there is no NVIDIA driver (libcuda); in a pod, set the runtime class that provides it");
        }
        let open = || {
            let context = CudaContext::new(0)?;
            // SAFETY: only a `Table` is used on another stream than its own. It is whole before that, is
            // only read, and outlives the learners, which wait for their streams when they are dropped.
            unsafe { context.disable_event_tracking() };
            let kernels = context.load_module(Ptx::from_binary(KERNELS.into()))?;
            Ok(Self { name: context.name()?, context, kernels, cohorts: Default::default() })
        };
        open().map_err(failed)
    }

    fn kernel(&self, name: &str) -> Driven<CudaFunction> {
        self.kernels.load_function(name)
    }
}
