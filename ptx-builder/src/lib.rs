//! Compiles a `no_std` crate to one PTX module, from a build script.
//!
//! It needs stable rustc and the `rust-src` component, and no CUDA toolkit. The output depends on
//! the sources and the rustc version, and not on where either lies.
//!
//! ```no_run
//! // build.rs
//! let ptx = warpslab_build::PtxBuilder::new("kernels").build()?;
//! std::fs::write(format!("{}/kernels.ptx", std::env::var("OUT_DIR")?), ptx)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod assemble;
/// For the `warpslab` crate of the same version. Any release may change it.
#[doc(hidden)]
pub mod edit;
mod error;
mod llvm;
mod llvm_library;
/// For the `warpslab` crate of the same version. Any release may change it.
#[doc(hidden)]
pub mod needs;
mod repair;
mod toolchain;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

pub use assemble::assemble;
pub use edit::registers::{limit_kernel_registers, limit_library_registers};
use edit::{idle_formatters, linkage};
pub use error::Error;
use error::{at, run};
pub use needs::declare_stack;
use repair::operations;
use toolchain::{TARGET, Toolchain};

/// One crate to compile for sm_75 and every later GPU.
#[derive(Clone, Debug)]
pub struct PtxBuilder {
    crate_dir: PathBuf,
    features: Vec<String>,
    max_registers: u32,
}

impl PtxBuilder {
    /// Compiles the library of the package whose `Cargo.toml` is in `crate_dir`.
    pub fn new(crate_dir: impl Into<PathBuf>) -> Self {
        Self { crate_dir: crate_dir.into(), features: Vec::new(), max_registers: 64 }
    }

    /// Turns on one of the package's Cargo features.
    #[must_use]
    pub fn feature(mut self, feature: impl Into<String>) -> Self {
        self.features.push(feature.into());
        self
    }

    /// The most registers, from 24 to 255, for each thread of a kernel that allocates. The default,
    /// 64, allows blocks of 1024 threads; 128 allows 512.
    #[must_use]
    pub fn max_registers(mut self, registers: u32) -> Self {
        self.max_registers = registers;
        self
    }

    /// Returns the PTX, in which only `#[no_mangle]` items are visible to a linker, and tells
    /// Cargo to run the build script again when a source file changes.
    ///
    /// The first call for a rustc version also compiles `core` and `alloc`.
    pub fn build(&self) -> Result<String, Error> {
        let out_dir = PathBuf::from(env::var_os("OUT_DIR").ok_or(Error::NotInBuildScript)?);
        let work_dir = work_dir(&out_dir);
        let toolchain = Toolchain::find()?;
        let sysroot = toolchain.device_sysroot(&work_dir)?;
        // For tools that compile the same crate, such as clippy.
        let note = out_dir.join("device-sysroot");
        fs::write(&note, sysroot.as_os_str().as_encoded_bytes()).map_err(at(&note))?;
        let crate_dir = self.crate_dir.canonicalize().map_err(at(&self.crate_dir))?;
        let manifest = crate_dir.join("Cargo.toml");
        println!("cargo::rerun-if-changed={}", manifest.display());

        // Cargo skips an up-to-date build, so each configuration keeps a target folder's worth of
        // output to itself.
        let mut hasher = DefaultHasher::new();
        (&crate_dir, &self.features).hash(&mut hasher);
        let target_dir = work_dir.join(format!("{:016x}", hasher.finish()));
        let (ptx_file, ir_file) = (target_dir.join("module.ptx"), target_dir.join("module.ll"));
        let compile = |outputs: &[(&str, &Path)]| {
            let emit = |(kind, file): &(&str, &Path)| format!("--emit={kind}={}", file.display());
            run(device_cargo(&sysroot, &crate_dir)
                .args(["rustc", "--lib", "--release", "--crate-type=staticlib"])
                .args(["--target", TARGET, "--features", &self.features.join(",")])
                .arg("--manifest-path")
                .arg(&manifest)
                .arg("--target-dir")
                .arg(&target_dir)
                .args(["--", &format!("-Cllvm-args={}", repair::LLVM_OPTION)])
                .args(outputs.iter().map(emit)))
        };
        let compiled = match compile(&[("llvm-ir", &ir_file), ("asm", &ptx_file)]) {
            // LLVM may have stopped at an operation that we can supply.
            Err(error) if error.to_string().contains("LLVM ERROR") => {
                compile(&[("llvm-ir", &ir_file)]).and(Ok(Err(error)))
            }
            other => other.map(Ok),
        }?;
        watch_sources(&target_dir.join(TARGET).join("release"))?;

        let ir = fs::read_to_string(&ir_file).map_err(at(&ir_file))?;
        let exact = operations::replace_with_calls(&ir)?
            .map(|ir| toolchain.compile_ir(&ir, operations::ARITHMETIC, &sysroot, &target_dir));
        let ptx = match exact {
            // Of those operations, rustc itself compiles only `%`.
            Some(Err(Error::Llvm { cause })) if compiled.is_ok() => {
                println!(
                    "cargo::warning=float `%` in {} is inexact for large quotients (`libm::fmod` \
                     is not), because mending it needs rustc's LLVM library: {}",
                    crate_dir.display(),
                    cause.replace('\n', " ")
                );
                fs::read_to_string(&ptx_file).map_err(at(&ptx_file))?
            }
            Some(exact) => exact?,
            None => compiled.and_then(|_| fs::read_to_string(&ptx_file).map_err(at(&ptx_file)))?,
        };
        let ptx = repair::mend_ptx(&linkage::hide_rust_symbols(&ptx));
        let ptx = idle_formatters::empty(&ptx);
        Ok(declare_stack(&limit_kernel_registers(&ptx, self.max_registers)))
    }
}

/// A folder in the outer build's target folder, which all its profiles and feature sets share.
fn work_dir(out_dir: &Path) -> PathBuf {
    let target_dir = out_dir.ancestors().find(|dir| dir.join("CACHEDIR.TAG").is_file());
    target_dir.unwrap_or(out_dir).join("warpslab-ptx")
}

/// A Cargo that compiles for the GPU and inherits none of the outer build's settings.
fn device_cargo(sysroot: &Path, crate_dir: &Path) -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    let outer = ["CARGO_FEATURE_", "CARGO_CFG_", "CARGO_PROFILE_", "RUSTC_WORKSPACE_WRAPPER"];
    for (name, _) in env::vars_os() {
        if outer.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    let mut flags = Vec::from(toolchain::CODEGEN_FLAGS.map(String::from));
    flags.push(format!("--sysroot={}", sysroot.display()));
    flags.push(format!("--remap-path-prefix={}=.", crate_dir.display()));
    cargo
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        // Inline PTX and the kernel ABI are unstable features.
        .env("RUSTC_BOOTSTRAP", "1")
        .env("CARGO_INCREMENTAL", "0");
    // Fat LTO into one unit leaves a single module that needs no linker.
    for (setting, value) in [
        ("LTO", "fat"),
        ("CODEGEN_UNITS", "1"),
        ("OPT_LEVEL", "3"),
        ("DEBUG", "false"),
        ("PANIC", "abort"),
    ] {
        cargo.env(format!("CARGO_PROFILE_RELEASE_{setting}"), value);
    }
    cargo
}

/// Passes on the source list that Cargo leaves, as a makefile rule, in `artifact_dir`.
fn watch_sources(artifact_dir: &Path) -> Result<(), Error> {
    for entry in fs::read_dir(artifact_dir).map_err(at(artifact_dir))? {
        let path = entry.map_err(at(artifact_dir))?.path();
        if path.extension().is_some_and(|extension| extension == "d") {
            let rule = fs::read_to_string(&path).map_err(at(&path))?;
            for source in rule.replace("\\ ", "\0").split_whitespace().skip(1) {
                println!("cargo::rerun-if-changed={}", source.replace('\0', " "));
            }
        }
    }
    Ok(())
}
