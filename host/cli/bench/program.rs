//! Building the benchmark program for one allocator, from the sources inside this command.

use std::{
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, bail, ensure};
use warpslab_build::edit::importing_default_heap;

pub const OURS: &str = "warpslab";
/// CUDA's own `malloc`.
pub const BUILTIN: &str = "builtin";
/// Only the atomics that safe reuse needs, which no allocator can beat.
pub const FLOOR: &str = "floor";

macro_rules! sources {
    ($($path:literal),* $(,)?) => { &[$(($path, include_str!(concat!("../../../", $path)))),*] };
}

const SOURCES: &[(&str, &str)] = sources![
    "include/warpslab.h",
    "benches/yardstick/builtin.cuh",
    "benches/yardstick/floor.cuh",
    "benches/yardstick/harness.cu",
    "benches/workloads/application.cuh",
    "benches/workloads/graph.cuh",
    "benches/workloads/hosted.cuh",
    "benches/workloads/inlined.cuh",
    "benches/workloads/limits.cuh",
    "benches/workloads/main.cu",
    "benches/workloads/point.cuh",
    "benches/workloads/service.cuh",
    "benches/workloads/strings.cuh",
    "benches/workloads/sweeps.cuh",
    "benches/workloads/tape.cuh",
];

/// An allocator to measure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Allocator {
    Ours,
    Builtin,
    Floor,
    /// Known by its header's name, without the extension.
    Adapter {
        label: String,
        header: PathBuf,
    },
}

impl Allocator {
    pub fn parse(text: &str) -> Result<Self, String> {
        let label = Path::new(text).file_stem().and_then(|stem| stem.to_str()).unwrap_or_default();
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        match text {
            OURS => Ok(Self::Ours),
            BUILTIN => Ok(Self::Builtin),
            FLOOR => Ok(Self::Floor),
            _ if !label.starts_with(char::is_alphanumeric) || !label.chars().all(is_plain) => Err(
                "a header's name is its label, so it takes letters, then digits, '-', '_' or '.'"
                    .into(),
            ),
            _ if label == BUILTIN || label.starts_with(OURS) => {
                Err(format!("the label {label} is reserved: give the header another name"))
            }
            _ => Ok(Self::Adapter { label: label.into(), header: text.into() }),
        }
    }

    pub fn label(&self) -> &str {
        match self {
            Self::Ours => OURS,
            Self::Builtin => BUILTIN,
            Self::Floor => FLOOR,
            Self::Adapter { label, .. } => label,
        }
    }

    /// Where its program lies. Ours is a shared library: see [`super::hosted`].
    pub fn program(&self, folder: &Path) -> PathBuf {
        folder.join("programs").join(self.label())
    }

    /// The header, as an `#include` beside [`SOURCES`] names it.
    pub fn include_path(&self) -> anyhow::Result<String> {
        let header = match self {
            Self::Ours => return Ok("../workloads/hosted.cuh".into()),
            Self::Builtin => return Ok("builtin.cuh".into()),
            Self::Floor => return Ok("floor.cuh".into()),
            Self::Adapter { header, .. } => header,
        };
        let path = header.canonicalize().with_context(|| {
            format!("{} is not {OURS}, {BUILTIN}, {FLOOR} or an adapter header", header.display())
        })?;
        match path.to_str() {
            Some(text) if !text.contains(['"', '\\', '\n']) => Ok(text.into()),
            _ => bail!("C++ cannot include {path:?}: move it to a plainer path"),
        }
    }
}

/// Where the inlined Rust kernels lie, if they were built, given where our program does.
pub fn rust_cubin(program: &Path) -> PathBuf {
    program.with_extension("cubin")
}

pub struct Compiler {
    nvcc: PathBuf,
    arch: String,
}

impl Compiler {
    /// The nvcc on the `PATH`, or else in the usual places, for `arch` such as `sm_90`.
    pub fn find(arch: String) -> anyhow::Result<Self> {
        let path = env::var_os("PATH").unwrap_or_default();
        let toolkit = env::var_os("CUDA_HOME").unwrap_or_else(|| "/usr/local/cuda".into());
        let nvcc = (env::split_paths(&path).chain([Path::new(&toolkit).join("bin")]))
            .map(|folder| folder.join("nvcc"))
            .find(|nvcc| nvcc.is_file())
            .context(
                "no nvcc: the benchmarks are CUDA C++, so put CUDA 12.9 or later on the PATH or in \
                 CUDA_HOME, or use --run-only with programs that --build-only made elsewhere",
            )?;
        Ok(Self { nvcc, arch })
    }

    /// `adapter_flags` apply only to an allocator that the user supplied.
    pub fn build(
        &self,
        allocator: &Allocator,
        adapter_flags: &[OsString],
        folder: &Path,
    ) -> anyhow::Result<()> {
        // nvcc passes paths through a shell, so the user's stay off its command line.
        let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
        let write = |name: &str, text: &str| {
            let path = scratch.path().join(name);
            create_parent(&path)?;
            fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
            anyhow::Ok(path)
        };
        for (name, text) in SOURCES {
            write(name, text)?;
        }
        let adapter = allocator.include_path()?;
        let root =
            format!("#define ADAPTER \"{adapter}\"\n#include \"benches/workloads/main.cu\"\n");
        let built = scratch.path().join("program");

        let mut link = self.nvcc();
        link.args(["-O3", "-std=c++17", "-Xlinker=-s", "-o"]).arg(&built);
        link.arg(write("program.cu", &root)?);
        match allocator {
            Allocator::Ours => {
                let library = write("allocator.ptx", &importing_default_heap(warpslab::PTX))?;
                let object = library.with_extension("o");
                run(self.nvcc().args(["-dc", "-Xcompiler=-fPIC", "-o"]).args([&object, &library]))?;
                link.args(["-rdc=true", "-shared", "-Xcompiler=-fPIC"]).arg(object);
            }
            Allocator::Builtin | Allocator::Floor => {}
            Allocator::Adapter { .. } => _ = link.args(adapter_flags),
        }
        run(&mut link)?;

        let program = allocator.program(folder);
        create_parent(&program)?;
        fs::copy(built, &program).with_context(|| format!("cannot write {}", program.display()))?;
        Ok(())
    }

    /// Assembles the Rust kernels beside our program. With none, it removes those of an earlier
    /// build, whose allocator may have another layout.
    pub fn build_rust_kernels(&self, ptx: Option<&[u8]>, folder: &Path) -> anyhow::Result<()> {
        let cubin = rust_cubin(&Allocator::Ours.program(folder));
        let written = if let Some(ptx) = ptx {
            let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
            let [source, built] = ["rust.ptx", "rust.cubin"].map(|name| scratch.path().join(name));
            fs::write(&source, ptx)?;
            run(self.nvcc().args(["-cubin", "-o"]).args([&built, &source]))?;
            fs::copy(built, &cubin).map(drop)
        } else if cubin.exists() {
            fs::remove_file(&cubin)
        } else {
            Ok(())
        };
        written.with_context(|| format!("cannot replace {}", cubin.display()))
    }

    fn nvcc(&self) -> Command {
        let mut nvcc = Command::new(&self.nvcc);
        nvcc.arg(format!("-arch={}", self.arch));
        nvcc
    }
}

fn create_parent(path: &Path) -> anyhow::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))
}

fn run(nvcc: &mut Command) -> anyhow::Result<()> {
    let output = nvcc.output().context("cannot start nvcc")?;
    let log = [output.stdout, output.stderr].concat();
    ensure!(output.status.success(), "nvcc failed:\n{}", String::from_utf8_lossy(&log).trim_end());
    Ok(())
}
