//! The host side of warpslab, a lock-free slab allocator for use inside NVIDIA GPU kernels.
//!
//! A [`Heap`] owns memory on a [`Device`], and kernels allocate from it. Here is a whole Rust kernel,
//! in a crate `kernels` that has `warpslab-device` with the features `global-allocator` and `panic-handler`:
//!
//! ```
//! #![no_std]
//! # extern crate std;
//!
//! extern crate alloc;
//!
//! warpslab_device::kernel! {
//!     /// How many steps the Collatz sequence of each thread's number has.
//!     unsafe fn collatz(lengths: *mut u64) {
//!         let thread = warpslab_device::thread_index();
//!         let mut sequence = alloc::vec![thread as u64 + 1];
//!         while let Some(&last @ 2..) = sequence.last() {
//!             sequence.push(if last % 2 == 0 { last / 2 } else { 3 * last + 1 });
//!         }
//!         // SAFETY: the host gives an element for each thread.
//!         unsafe { *lengths.add(thread) = sequence.len() as u64 - 1 };
//!     }
//! }
//! # fn main() {}
//! ```
//!
//! The program's build script compiles it:
//!
//! ```no_run
//! let ptx = warpslab_build::PtxBuilder::new("kernels").build()?;
//! std::fs::write(std::env::var("OUT_DIR")? + "/kernels.ptx", ptx)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! `PtxBuilder` sets `RUSTC_BOOTSTRAP` for the GPU build, so the crate may also use
//! `#![feature(abi_ptx)]` and `extern "ptx-kernel"`. It must then name `warpslab_device` somewhere,
//! or that is not linked.
//!
//! The program includes that file as `ptx`, and runs the kernel:
//!
//! ```no_run
//! use warpslab::{Device, DeviceBuffer, Grid, Heap, Module};
//! # let ptx = "";
//!
//! let device = Device::gpu(0)?;
//! let heap = Heap::new(&device)?;
//! let module = Module::load(&device, ptx)?;
//! heap.bind(&module)?;
//!
//! let lengths = DeviceBuffer::<u64>::zeroed(&device, 1024)?;
//! // SAFETY: the kernel takes an array with an element for each thread.
//! unsafe { heap.launch(&module.kernel("collatz")?, Grid::new(1, 1024), &[&lengths]) }?;
//! assert_eq!(lengths.to_vec()?[26], 111);
//! # Ok::<(), warpslab::Error>(())
//! ```
//!
//! A CUDA C++ kernel is linked with the allocator instead:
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

// The layers, lowest first. Each uses only those before it, which `./x test layers` checks.
mod say;

mod units;

mod tool;

mod settings;

mod error;

mod driver;

mod memory;

mod code;

mod launch;

mod heap;

mod reports;

mod gather;

mod owner;

#[cfg(feature = "command")]
mod workloads;

#[cfg(feature = "c-api")]
mod c_api;

pub use driver::{Device, DeviceFacts, Stream};
pub use error::{
    BadLists, Corruption, CudaError, Error, Exhaustion, FailureCause, LeakBoundError, LeakStage,
    ListFault, Misuse, MisuseKind, Result, Thread,
};
pub use gather::Column;
pub use launch::{
    argument::KernelArgument,
    link::PTX,
    module::{Grid, Kernel, Module},
};
pub use memory::{CheckedPlan, DeviceArena, DeviceBuffer, MemoryPlan};
pub use owner::{GpuHeapRef, Heap, HeapBuilder};
pub use reports::{CheckReport, ClassStatistics, Leak, RunStatistics, Statistics};
pub use settings::Settings;
pub use warpslab_device::{Element, ElementKind, HeapRef, List, Vector};

/// For this package's command, tests and benchmarks. Any release may change it.
#[doc(hidden)]
pub mod internals {
    pub use crate::heap::{leases, validate};
    pub use crate::reports::Snapshot;
    pub use crate::units::Bytes;
    #[cfg(feature = "command")]
    pub use crate::workloads::*;
}

#[cfg(doctest)]
#[doc = include_str!("../docs/heap.md")]
mod heap_page {}

#[cfg(doctest)]
#[doc = include_str!("../docs/debugging.md")]
mod debugging_page {}
