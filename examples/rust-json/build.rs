//! Compiles the kernel for each allocator, and describes the result in `$OUT_DIR/ALLOCATOR.rs`.
//!
//! If `WARPSLAB_ARCHS` names architectures, such as `80 90`, it also assembles for each.

use std::{env, error::Error, fs};

use warpslab_build::{PtxBuilder, assemble};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed=WARPSLAB_ARCHS");
    build("warpslab")?;
    if cfg!(feature = "cuda-malloc") { build("cuda-malloc") } else { Ok(()) }
}

fn build(allocator: &str) -> Result<(), Box<dyn Error>> {
    let stem = format!("{}/{allocator}", env::var("OUT_DIR")?);
    let ptx = PtxBuilder::new("kernels").feature(allocator).build()?;
    fs::write(format!("{stem}.ptx"), &ptx)?;
    let mut machine_code = String::new();
    for architecture in env::var("WARPSLAB_ARCHS").unwrap_or_default().split_whitespace() {
        fs::write(format!("{stem}.{architecture}.cubin"), assemble(&ptx, architecture.parse()?)?)?;
        machine_code += &format!("include_bytes!(\"{allocator}.{architecture}.cubin\"),");
    }
    let code = format!(
        "Code {{ ptx: include_str!(\"{allocator}.ptx\"), machine_code: &[{machine_code}] }}"
    );
    Ok(fs::write(format!("{stem}.rs"), code)?)
}
