//! The host side of warpslab, a lock-free slab allocator for use inside NVIDIA GPU kernels.
//!
//! A [`Heap`] owns memory on a [`Device`], and kernels allocate from it.
//!
//! ```no_run
//! use warpslab::{Device, Grid, Heap, Module};
//!
//! let device = Device::gpu(0)?;
//! let heap = Heap::new(&device)?;
//! // From `nvcc -rdc=true -ptx`, of a kernel that calls `warpslab_malloc`.
//! let module = Module::link(&device, &[&std::fs::read_to_string("build_tree.ptx")?])?;
//! heap.bind(&module)?;
//! // SAFETY: the kernel takes one `unsigned`.
//! unsafe { heap.launch(&module.kernel("build_tree")?, Grid::new(1024, 256), &[&12u32]) }?;
//! println!("{}", heap.statistics()?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! On [`Device::cpu`], threads run the same allocator with the same counters.
//!
//! ```
//! let heap = warpslab::Heap::new(&warpslab::Device::cpu())?;
//! let chunk = heap.cpu_ref()?.malloc(64);
//! assert!(heap.contains(chunk as u64));
//! assert_eq!(heap.statistics()?.live_bytes, 64);
//! # Ok::<(), warpslab::Error>(())
//! ```

mod arena;
#[cfg(feature = "c-api")]
mod c_api;
mod cuda;
mod device;
mod diagnose;
mod error;
mod gather;
mod heap;
mod inspect;
mod plan;
mod settings;
mod tool;
mod units;
mod workloads;

pub use arena::DeviceArena;
pub use cuda::link::PTX;
pub use cuda::module::{Grid, Kernel, KernelArgument, Module};
pub use cuda::stream::Stream;
pub use device::{Device, DeviceBuffer, DeviceFacts};
pub use diagnose::Thread;
pub use diagnose::check::{CheckReport, Leak};
pub use diagnose::exhaustion::{Exhaustion, FailureCause};
pub use diagnose::leak_bound::{LeakBoundError, LeakStage};
pub use diagnose::misuse::{Misuse, MisuseKind};
pub use error::{CudaError, Error, Result};
pub use gather::{BadLists, Column, ListFault};
pub use heap::{Heap, HeapBuilder};
pub use inspect::statistics::{ClassStatistics, RunStatistics, Statistics};
pub use inspect::validate::Corruption;
pub use plan::{CheckedPlan, MemoryPlan};
pub use settings::Settings;
pub use warpslab_device::{Element, ElementKind, HeapRef, List, Vector};

/// For this package's command, tests and benchmarks. Any release may change it.
#[doc(hidden)]
pub mod internals {
    pub use crate::inspect::{snapshot::Snapshot, validate};
    pub use crate::units::Bytes;
    pub use crate::workloads::*;
}

#[cfg(doctest)]
#[doc = include_str!("../docs/heap.md")]
mod heap_page {}

#[cfg(doctest)]
#[doc = include_str!("../docs/diagnostics.md")]
mod diagnostics_page {}
