//! Finds rustc and compiles its standard library for the GPU.
//!
//! rustc is called directly, because Cargo's `-Zbuild-std` needs the network, reads the source
//! only from rustc's own folder, and repeats the work for every target folder.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::error::{Error, at, run};
use crate::{llvm, llvm_library};

pub(crate) const TARGET: &str = "nvptx64-nvidia-cuda";

/// Turing is the oldest GPU that CUDA 13 supports, and every driver since CUDA 11 reads PTX 7.0.
pub(crate) const CODEGEN_FLAGS: [&str; 2] = ["-Ctarget-cpu=sm_75", "-Ctarget-feature=+ptx70"];

/// rustc insists on a crate of this name, whose code never takes part in link-time optimisation
/// and so could not reach the PTX.
const EMPTY_BUILTINS: &str = "#![feature(compiler_builtins)]\n#![compiler_builtins]\n#![no_std]\n";

pub(crate) struct Toolchain {
    rustc: OsString,
    /// The `library` folder of `rust-src`.
    library: PathBuf,
}

impl Toolchain {
    pub(crate) fn find() -> Result<Self, Error> {
        println!("cargo::rerun-if-env-changed=WARPSLAB_RUST_SRC");
        let rustc = env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
        let library = match env::var_os("WARPSLAB_RUST_SRC") {
            Some(library) => PathBuf::from(library),
            None => host_sysroot(&rustc)?.join("lib/rustlib/src/rust/library"),
        };
        if !library.join("core/src/lib.rs").is_file() {
            return Err(Error::NoRustSrc(library));
        }
        Ok(Self { rustc, library })
    }

    /// A sysroot with `core` and `alloc` for the GPU, compiled on first use. It is kept in
    /// `WARPSLAB_SYSROOT_CACHE`, or else in `work_dir`.
    pub(crate) fn device_sysroot(&self, work_dir: &Path) -> Result<PathBuf, Error> {
        let cache = env::var_os("WARPSLAB_SYSROOT_CACHE").map_or(work_dir.into(), PathBuf::from);
        let version = run(Command::new(&self.rustc).arg("--version"))?;
        let sysroot = cache.join(version.replace(' ', "-").replace(['(', ')'], ""));
        let lib_dir = sysroot.join("lib/rustlib").join(TARGET).join("lib");
        fs::create_dir_all(&lib_dir).map_err(at(&lib_dir))?;

        let lock_path = sysroot.join("lock");
        let lock = fs::File::create(&lock_path).map_err(at(&lock_path))?;
        lock.lock().map_err(at(&lock_path))?;
        let complete = sysroot.join("complete");
        if !complete.exists() {
            let builtins = sysroot.join("compiler_builtins.rs");
            fs::write(&builtins, EMPTY_BUILTINS).map_err(at(&builtins))?;
            for (name, root) in [
                ("core", self.library.join("core/src/lib.rs")),
                ("compiler_builtins", builtins),
                ("alloc", self.library.join("alloc/src/lib.rs")),
            ] {
                run(self.compile_library(name, &root, &sysroot).arg("--out-dir").arg(&lib_dir))?;
            }
            fs::write(&complete, "").map_err(at(&complete))?;
        }
        Ok(sysroot)
    }

    /// The PTX of `ir` together with the functions in the Rust source `support`.
    pub(crate) fn compile_ir(
        &self,
        ir: &str,
        support: &str,
        sysroot: &Path,
        work_dir: &Path,
    ) -> Result<String, Error> {
        let (source, support_ir) = (work_dir.join("support.rs"), work_dir.join("support.ll"));
        fs::write(&source, format!("#![no_std]\n{support}")).map_err(at(&source))?;
        let mut rustc = self.compile_library("support", &source, sysroot);
        run(rustc.arg("--emit=llvm-ir").arg("-o").arg(&support_ir))?;
        let support = fs::read_to_string(&support_ir).map_err(at(&support_ir))?;

        let library = llvm_library::open(&self.rustc, &host_sysroot(&self.rustc)?);
        (library.and_then(|library| llvm::compile(library, [ir, &support])))
            .map_err(|cause| Error::Llvm { cause: cause.to_string() })
    }

    fn compile_library(&self, name: &str, root: &Path, sysroot: &Path) -> Command {
        let mut rustc = Command::new(&self.rustc);
        rustc
            .env("RUSTC_BOOTSTRAP", "1")
            .arg(root)
            .args(["--crate-name", name, "--crate-type=rlib", "--edition=2024"])
            .args(["--target", TARGET, "-Copt-level=3", "-Ccodegen-units=1"])
            .args(["-Clinker-plugin-lto", "--cap-lints=allow"])
            .args(CODEGEN_FLAGS)
            .arg(format!("--sysroot={}", sysroot.display()))
            .arg(format!("--remap-path-prefix={}=sysroot", sysroot.display()))
            .arg(format!("--remap-path-prefix={}=library", self.library.display()));
        rustc
    }
}

fn host_sysroot(rustc: &OsStr) -> Result<PathBuf, Error> {
    run(Command::new(rustc).arg("--print=sysroot")).map(PathBuf::from)
}
