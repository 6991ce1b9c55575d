//! Compiles the CUDA kernels to PTX, which the driver turns into code for whichever GPU it finds.

use std::env;
use std::process::Command;

const KERNELS: [(&str, &str); 2] = [("src/nn/cuda", "kernels"), ("src/forecast/fleet", "head")];

fn main() {
    for (folder, name) in KERNELS {
        let source = format!("{folder}/{name}.cu");
        println!("cargo::rerun-if-changed={source}");
        if env::var_os("CARGO_FEATURE_CUDA").is_some() {
            let nvcc = env::var("NVCC").unwrap_or("nvcc".into());
            let ptx = format!("{}/{name}.ptx", env::var("OUT_DIR").expect("cargo sets it"));
            let status =
                Command::new(&nvcc).args(["--ptx", "--gpu-architecture=compute_75", &source, "-o", &ptx]).status();
            let status = status
                .unwrap_or_else(|error| panic!("the feature cuda needs {nvcc} ({error}); put it on PATH or set NVCC"));
            assert!(status.success(), "nvcc failed");
        }
    }
}
