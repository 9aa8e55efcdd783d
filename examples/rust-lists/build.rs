use std::{env, error::Error, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let ptx = warpslab_build::PtxBuilder::new("kernels").build()?;
    Ok(fs::write(env::var("OUT_DIR")? + "/kernels.ptx", ptx)?)
}
