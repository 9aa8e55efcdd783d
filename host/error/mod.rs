//! What can go wrong on the host, as plain data that prints itself.

mod bad_lists;
mod corruption;
mod exhaustion;
mod leak_bound;
mod misuse;
mod thread;

pub(crate) use self::exhaustion::LimitSource;
pub use self::{
    bad_lists::{BadLists, ListFault},
    corruption::Corruption,
    exhaustion::{Exhaustion, FailureCause},
    leak_bound::{LeakBoundError, LeakStage},
    misuse::{Misuse, MisuseKind},
    thread::Thread,
};
use crate::units::Bytes;

/// The result of a host call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a host call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no NVIDIA driver, or it finds no card.
    #[error("no GPU is available: {0}")]
    NoGpu(String),

    /// No card has this ordinal.
    #[error("there is no GPU {ordinal}: the driver finds {count}, numbered from 0")]
    #[non_exhaustive]
    NoSuchGpu {
        /// The ordinal that was asked for.
        ordinal: u32,
        /// How many cards there are.
        count: u32,
    },

    /// The device lacks something that the call needs.
    #[error("{device} is not supported: {reason}")]
    #[non_exhaustive]
    Unsupported {
        /// The device's name.
        device: String,
        /// What it lacks.
        reason: String,
    },

    /// A driver call failed, or reported the fault of an earlier kernel.
    #[error(transparent)]
    Cuda(#[from] CudaError),

    /// The driver could not compile, link or load device code.
    #[error("{cause}\n{log}")]
    #[non_exhaustive]
    Link {
        /// The failed call.
        cause: CudaError,
        /// The linker's own messages.
        log: String,
    },

    /// A module lacks a kernel or a variable.
    #[error("the module has no `{name}`")]
    #[non_exhaustive]
    MissingSymbol {
        /// The name that was looked up.
        name: String,
        /// The failed call.
        cause: CudaError,
    },

    /// More memory was asked for than there is.
    #[error("{what} needs {:#}, but {source_name} has {:#} free", Bytes(*needed), Bytes(*available))]
    #[non_exhaustive]
    OutOfMemory {
        /// What the memory was for.
        what: String,
        /// The device or arena that was asked.
        source_name: String,
        /// The bytes asked for.
        needed: u64,
        /// The bytes that are free.
        available: u64,
    },

    /// A kernel faulted or trapped after the heap had refused its requests.
    #[error("{report}{}", then_stopped(fault))]
    #[non_exhaustive]
    Exhausted {
        /// The requests that failed since the last launch that ended well.
        report: Box<Exhaustion>,
        /// The driver's report of the fault. There is none on the CPU.
        fault: Option<CudaError>,
    },

    /// A checked heap caught misuse. The heap stays valid; [`Heap::check`](crate::Heap::check)
    /// lists more.
    #[error("the heap was misused: {first}{}{}", and_more(*count), then_stopped(fault))]
    #[non_exhaustive]
    Misuse {
        /// The first since the host last looked.
        first: Box<Misuse>,
        /// How many there were since then. After a fault it is a lower bound.
        count: u64,
        /// The driver's report, if the kernel went on to fault.
        fault: Option<CudaError>,
    },

    /// [`Heap::check_leak_bound`](crate::Heap::check_leak_bound) found a leak.
    #[error(transparent)]
    Leak(LeakBoundError),

    /// [`Heap::validate`](crate::Heap::validate) found a contradiction.
    #[error(transparent)]
    Corrupt(#[from] Corruption),

    /// [`Heap::gather`](crate::Heap::gather) refused its lists.
    #[error(transparent)]
    BadLists(#[from] BadLists),

    /// An argument is outside its documented range.
    #[error("{0}")]
    InvalidArgument(String),

    /// The operating system refused memory or a thread.
    #[error("could not {action}: {cause}")]
    #[non_exhaustive]
    Os {
        /// What was tried.
        action: &'static str,
        /// The system's reason.
        cause: std::io::Error,
    },
}

impl Error {
    /// The driver's `CUresult`, if the driver is what failed.
    pub fn cuda_code(&self) -> Option<i32> {
        match self {
            Self::Cuda(cause) | Self::Link { cause, .. } | Self::MissingSymbol { cause, .. } => {
                Some(cause.code)
            }
            Self::Exhausted { fault, .. } | Self::Misuse { fault, .. } => {
                fault.as_ref().map(|fault| fault.code)
            }
            _ => None,
        }
    }

    pub(crate) fn last_os(action: &'static str) -> Self {
        let cause = std::io::Error::last_os_error();
        Self::Os { action, cause }
    }
}

fn then_stopped(fault: &Option<CudaError>) -> String {
    fault.as_ref().map_or(String::new(), |fault| format!("\nThe kernel then stopped: {fault}"))
}

fn and_more(count: u64) -> String {
    if count > 1 { format!("; and {} more", count - 1) } else { String::new() }
}

/// A failed driver call. The code is kept as a number, so codes of newer drivers survive.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{call} failed with CUDA error {code}, {description}")]
#[non_exhaustive]
pub struct CudaError {
    /// The driver function.
    pub call: &'static str,
    /// Its `CUresult`.
    pub code: i32,
    /// The driver's name for the code, and its explanation.
    pub description: String,
}
