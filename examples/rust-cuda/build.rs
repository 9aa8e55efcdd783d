use std::{env, error::Error, fs};

use cuda_builder::CudaBuilder;

fn main() -> Result<(), Box<dyn Error>> {
    // cuda_builder watches only the kernel crate's own folder.
    println!("cargo::rerun-if-changed=../rust/shared");
    println!("cargo::rerun-if-changed=../../gpu-kernels");
    let built = CudaBuilder::new("kernels").build().map_err(|error| error.to_string())?;
    // With 64 registers a thread, a block may have 1024 threads.
    let ptx = warpslab_build::limit_kernel_registers(&fs::read_to_string(built)?, 64);
    // `format!` calls through pointers, so CUDA cannot work out how much stack a thread needs.
    let ptx = warpslab_build::declare_stack(&ptx);
    Ok(fs::write(env::var("OUT_DIR")? + "/kernels.ptx", ptx)?)
}
