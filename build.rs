//! Puts the device code in `$OUT_DIR`, as `warpslab.ptx` (the linkable allocator), `kernels.ptx`
//! (the workloads of the feature `command`, which call it) and `gather.ptx` (which needs no other).
//!
//! `WARPSLAB_PTX` chooses where they come from:
//!
//! - `fresh`: compile `gpu-kernels`, or fail.
//! - `rust-cuda`: compile it with Rust-CUDA, by way of the package in `ptx-builder/rust-cuda`.
//!   `WARPSLAB_RUST_CUDA_CARGO` names the Cargo for that, if it is not the one on the `PATH`.
//! - `checked-in`: copy them from `ptx/`.
//! - unset: compile where `gpu-kernels` and `rust-src` are present, and otherwise copy. The device
//!   crate uses unstable features, so a rustc other than the one in `ptx/rustc-version` may fail
//!   to compile it: that gives a warning and the copies.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use warpslab_build::PtxBuilder;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const DEVICE_CRATE: &str = "gpu-kernels";
const RUST_CUDA_PACKAGE: &str = "ptx-builder/rust-cuda";
const LIBRARY: &str = "warpslab.ptx";

fn main() {
    if let Err(error) = write_modules() {
        eprintln!("{error}");
        std::process::exit(1);
    }
}

/// Each output file, with the device crate's feature that selects its contents.
fn modules() -> impl Iterator<Item = (&'static str, &'static str)> {
    let workloads = cfg!(feature = "command").then_some(("kernels.ptx", "kernels"));
    [(LIBRARY, "c-abi"), ("gather.ptx", "gather")].into_iter().chain(workloads)
}

fn write_modules() -> Result<()> {
    println!("cargo::rerun-if-env-changed=WARPSLAB_PTX");
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    match env::var("WARPSLAB_PTX").unwrap_or_default().as_str() {
        "fresh" => compile(&out_dir, with_rustc),
        "rust-cuda" => compile(&out_dir, with_rust_cuda),
        "checked-in" => copy_checked_in(&out_dir),
        // A published package has the device crate as a dependency, not as a folder.
        "" if !Path::new(DEVICE_CRATE).exists() => copy_checked_in(&out_dir),
        "" => compile_or_copy(&out_dir),
        other => {
            Err(format!("WARPSLAB_PTX is `{other}`: use `fresh`, `rust-cuda` or `checked-in`")
                .into())
        }
    }
}

fn compile(out_dir: &Path, compiler: fn(&[&str]) -> Result<String>) -> Result<()> {
    for (file, feature) in modules() {
        let mut ptx = compiler(&[feature, "panic-handler"])?;
        if file == LIBRARY {
            ptx = warpslab_build::limit_library_registers(&ptx);
        }
        fs::write(out_dir.join(file), ptx)?;
    }
    Ok(())
}

fn with_rustc(features: &[&str]) -> Result<String> {
    let builder = features.iter().copied().fold(PtxBuilder::new(DEVICE_CRATE), PtxBuilder::feature);
    Ok(builder.build()?)
}

fn with_rust_cuda(features: &[&str]) -> Result<String> {
    println!("cargo::rerun-if-changed={DEVICE_CRATE}");
    println!("cargo::rerun-if-changed={RUST_CUDA_PACKAGE}/src");
    println!("cargo::rerun-if-env-changed=WARPSLAB_RUST_CUDA_CARGO");
    let package = Path::new(RUST_CUDA_PACKAGE)
        .canonicalize()
        .map_err(|error| format!("{RUST_CUDA_PACKAGE}: {error}"))?;
    let file = Path::new(&env::var("OUT_DIR")?).join("rust-cuda.out");
    let program = env::var("WARPSLAB_RUST_CUDA_CARGO").unwrap_or_else(|_| "cargo".into());

    // This build's toolchain and settings must not override those of the package's folder.
    let outer = ["CARGO_FEATURE_", "CARGO_CFG_", "CARGO_ENCODED_", "RUSTUP_TOOLCHAIN"];
    let exact = ["CARGO", "OUT_DIR", "RUSTC", "RUSTC_WORKSPACE_WRAPPER", "RUSTDOC"];
    let mut cargo = Command::new(&program);
    for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if outer.iter().any(|prefix| name.starts_with(prefix)) || exact.contains(&name.as_str()) {
            cargo.env_remove(name);
        }
    }
    cargo.current_dir(&package).env("CARGO_TARGET_DIR", package.join("target"));
    let status = cargo.args(["run", "--"]).arg(&file).args(features).status();
    if !status.map_err(|error| format!("{program}: {error}"))?.success() {
        return Err("Rust-CUDA failed: docs/rust.md has the set-up that it needs".into());
    }
    Ok(fs::read_to_string(file)?)
}

fn compile_or_copy(out_dir: &Path) -> Result<()> {
    let Err(error) = compile(out_dir, with_rustc) else {
        return Ok(());
    };
    let reason = if let Some(warpslab_build::Error::NoRustSrc(_)) = error.downcast_ref() {
        "rust-src is not installed"
    } else if !rustc_made_checked_in()? {
        "this rustc is not the one in ptx/rustc-version, and failed (WARPSLAB_PTX=fresh shows how)"
    } else {
        return Err(error);
    };
    println!("cargo::warning=using the PTX in ptx/ instead of compiling {DEVICE_CRATE}: {reason}");
    println!("cargo::rerun-if-changed={DEVICE_CRATE}");
    copy_checked_in(out_dir)
}

fn rustc_made_checked_in() -> Result<bool> {
    let running = Command::new(env::var("RUSTC")?).arg("--version").output()?;
    Ok(running.stdout == fs::read("ptx/rustc-version")?)
}

fn copy_checked_in(out_dir: &Path) -> Result<()> {
    println!("cargo::rerun-if-changed=ptx");
    for (file, _) in modules() {
        let ptx = fs::read(Path::new("ptx").join(file))
            .map_err(|error| format!("ptx/{file}: {error}"))?;
        fs::write(out_dir.join(file), ptx)?;
    }
    Ok(())
}
