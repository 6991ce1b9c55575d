//! Compiles the CUDA kernels.

use std::env;
use std::process::Command;

const KERNELS: [(&str, &str); 2] = [("src/nn/cuda", "kernels"), ("src/forecast/fleet", "head")];

/// A Job has nowhere to cache what the driver compiles, so the usual GPUs get their own code. For later
/// ones, the driver compiles the PTX.
const TARGETS: [&str; 3] = ["compute_75,code=sm_75", "compute_80,code=sm_80", "compute_90,code=[sm_90,compute_90]"];

fn main() {
    for (folder, name) in KERNELS {
        let source = format!("{folder}/{name}.cu");
        println!("cargo::rerun-if-changed={source}");
        if env::var_os("CARGO_FEATURE_CUDA").is_some() {
            let nvcc = env::var("NVCC").unwrap_or("nvcc".into());
            let module = format!("{}/{name}.fatbin", env::var("OUT_DIR").expect("cargo sets it"));
            let targets = TARGETS.map(|target| format!("--generate-code=arch={target}"));
            let status = Command::new(&nvcc).args(["--fatbin", &source, "-o", &module]).args(targets).status();
            let status = status
                .unwrap_or_else(|error| panic!("the feature cuda needs {nvcc} ({error}); put it on PATH or set NVCC"));
            assert!(status.success(), "nvcc failed");
        }
    }
}
