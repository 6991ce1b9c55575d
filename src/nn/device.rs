//! Where networks are trained. Forecasts are always made on the CPU.

use candle_core::Result;

#[derive(Clone, Default)]
pub enum Device {
    #[default]
    Cpu,
    #[cfg(feature = "cuda")]
    Cuda(std::sync::Arc<super::cuda::Gpu>),
}

impl Device {
    /// The first GPU that the driver shows. It never falls back to the CPU.
    pub fn cuda() -> Result<Self> {
        #[cfg(feature = "cuda")]
        return Ok(Self::Cuda(super::cuda::Gpu::open()?.into()));
        #[cfg(not(feature = "cuda"))]
        Err(candle_core::Error::Msg(
            "this build has no CUDA; use the one from `cargo build --release --features cuda`, or the image from \
             `docker build --target cuda`"
                .into(),
        ))
    }

    /// The tests of a CUDA build run on the GPU.
    #[cfg(test)]
    pub fn under_test() -> Self {
        if cfg!(feature = "cuda") { Self::cuda().unwrap() } else { Self::Cpu }
    }

    /// Such as `cpu` or `cuda (NVIDIA H100)`.
    pub fn name(&self) -> String {
        match self {
            Self::Cpu => "cpu".into(),
            #[cfg(feature = "cuda")]
            Self::Cuda(gpu) => format!("cuda ({})", gpu.name),
        }
    }

    /// How many VMs' networks one thread hands over at a time.
    pub fn cohort_size(&self) -> usize {
        match self {
            Self::Cpu => 1,
            #[cfg(feature = "cuda")]
            Self::Cuda(_) => 64,
        }
    }
}
