//! Compiles the CUDA kernels to PTX, which the driver turns into code for whichever GPU it finds.

use std::env;
use std::process::Command;

const KERNELS: &str = "src/nn/cuda/kernels.cu";

fn main() {
    println!("cargo::rerun-if-changed={KERNELS}");
    if env::var_os("CARGO_FEATURE_CUDA").is_some() {
        let nvcc = env::var("NVCC").unwrap_or("nvcc".into());
        let ptx = format!("{}/kernels.ptx", env::var("OUT_DIR").expect("cargo sets it"));
        let status = Command::new(&nvcc).args(["--ptx", "--gpu-architecture=compute_75", KERNELS, "-o", &ptx]).status();
        let status = status
            .unwrap_or_else(|error| panic!("the feature cuda needs {nvcc} ({error}); put it on PATH or set NVCC"));
        assert!(status.success(), "nvcc failed");
    }
}
