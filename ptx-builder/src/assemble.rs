//! Machine code ahead of time.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use crate::edit::registers::lowest_limit;
use crate::error::{Error, at, run};

/// Compiles PTX to machine code for one architecture, such as 90 for `sm_90`, from a build script.
/// `warpslab::Module::load_assembled` loads that without the wait for the driver's compiler.
///
/// It runs the CUDA toolkit's `ptxas` and `nvlink`, which must be on the `PATH`, unless this build script has
/// already assembled the same PTX with the same `ptxas`.
pub fn assemble(ptx: &str, architecture: u32) -> Result<Vec<u8>, Error> {
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").ok_or(Error::NotInBuildScript)?);
    let mut hasher = DefaultHasher::new();
    (ptx, architecture, run(Command::new("ptxas").arg("--version"))?).hash(&mut hasher);
    let stem = out_dir.join(format!("assembled-{:016x}", hasher.finish()));
    let [source, object, partial, cubin] =
        ["ptx", "o", "partial", "cubin"].map(|end| stem.with_extension(end));
    if !cubin.exists() {
        fs::write(&source, ptx).map_err(at(&source))?;
        let architecture = format!("-arch=sm_{architecture}");
        // Compiled whole, each kernel would get its own copy of all that it calls.
        let mut ptxas = Command::new("ptxas");
        ptxas.args(lowest_limit(ptx).map(|registers| format!("-maxrregcount={registers}")));
        run(ptxas.args([&architecture, "-c"]).arg(&source).arg("-o").arg(&object))?;
        run(Command::new("nvlink").arg(&architecture).arg(&object).arg("-o").arg(&partial))?;
        [source, object].iter().try_for_each(|file| fs::remove_file(file).map_err(at(file)))?;
        fs::rename(&partial, &cubin).map_err(at(&cubin))?;
    }
    fs::read(&cubin).map_err(at(&cubin))
}
