//! The error type, and the two ways in which steps produce one.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, io};

/// Why a crate could not be compiled to PTX.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The standard library's source is not installed.
    #[error(
        "no Rust library source at {0}: run `rustup component add rust-src`, \
         or set WARPSLAB_RUST_SRC to the `library` folder of this rustc version"
    )]
    NoRustSrc(PathBuf),
    /// The caller is not a build script.
    #[error("OUT_DIR is not set: call this from a build script")]
    NotInBuildScript,
    /// rustc or Cargo failed.
    #[error("{command} failed:\n{log}")]
    #[non_exhaustive]
    Compile {
        /// The command line.
        command: String,
        /// What it wrote to standard error.
        log: String,
    },
    /// The crate uses an operation that cannot be compiled correctly for the GPU.
    #[error("`{function}` uses an operation that the GPU lacks: {operation}")]
    #[non_exhaustive]
    Unsupported {
        /// The instruction, in LLVM's notation.
        operation: String,
        /// The symbol of the function that has it.
        function: String,
    },
    /// The crate needs rustc's LLVM library, and that is missing or failed.
    #[error(
        "float `%` and casts between floats and 128-bit integers need rustc's LLVM library \
         (`libm::fmod` does not): {cause}"
    )]
    #[non_exhaustive]
    Llvm {
        /// What went wrong.
        cause: String,
    },
    /// A file could not be read or written, or a program could not be started.
    #[error("{path}: {source}")]
    #[non_exhaustive]
    Io {
        /// The file or program.
        path: PathBuf,
        /// The system's error.
        source: io::Error,
    },
}

/// Build scripts show errors through `Debug`, and a compiler's log is unreadable once escaped.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Names the path that an I/O error is about.
pub(crate) fn at(path: impl AsRef<Path>) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Io { path: path.as_ref().into(), source }
}

/// Runs a command to success and returns its trimmed standard output.
pub(crate) fn run(command: &mut Command) -> Result<String, Error> {
    let output = command.output().map_err(at(command.get_program()))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned());
    }
    let words = [command.get_program()].into_iter().chain(command.get_args());
    Err(Error::Compile {
        command: words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" "),
        log: String::from_utf8_lossy(&output.stderr).into_owned(),
    })
}
