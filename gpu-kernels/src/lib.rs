//! A lock-free slab allocator for use inside NVIDIA GPU kernels.
//!
//! Kernels allocate through a [`HeapRef`], a view of a heap that the `warpslab` crate creates on
//! the host. The same code runs on CPU threads.
//!
//! This is a whole kernel crate, with the features `global-allocator` and `panic-handler`. A build script
//! compiles it with `warpslab-build`, and the front page of `warpslab` has the program that runs it.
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
//! | Feature | Effect |
//! |---|---|
//! | `global-allocator` | On the GPU, `Vec`, `Box` and the rest of `alloc` use the heap that the host bound to the module. A `Vec` or `String` converts to a [`List`]. |
//! | `panic-handler` | On the GPU, a panic ends the kernel, and the host's error has its place, its thread, and a message that needs no formatting. Leave it off with `cuda_std`, which has its own. |
//! | `panic-messages` | The same with any message. Each kernel that can panic then needs a larger stack. |
//! | `allocator-api2` | [`HeapRef`] is an `allocator_api2::alloc::Allocator`. |
#![no_std]
#![cfg_attr(target_arch = "nvptx64", feature(asm_experimental_arch, link_llvm_intrinsics))]
#![cfg_attr(target_arch = "nvptx64", feature(allow_internal_unstable), allow(internal_features))]
#![cfg_attr(
    all(target_arch = "nvptx64", any(feature = "kernels", feature = "gather")),
    feature(abi_ptx)
)]
#![cfg_attr(target_feature = "compute_50", feature(linkage, rustc_attrs))]
#![cfg_attr(target_feature = "compute_50", allow(internal_features, unused))]

// Each layer uses only those above it in this list.
mod platform;

mod sync;

mod layout;

mod supply;

mod heap;

mod heap_ref;

mod collections;

mod list;

#[cfg(feature = "gather")]
#[doc(hidden)]
pub mod gather;

#[cfg(feature = "c-abi")]
mod c_abi;

#[cfg(feature = "kernels")]
#[doc(hidden)]
pub mod kernels;

pub use heap_ref::HeapRef;
pub use list::{Element, ElementKind, List, Vector};
pub use platform::entry::thread_index;
pub use sync::stack::Stack;

/// For the `warpslab` crate of the same version and its tests. Any release may change it.
#[doc(hidden)]
pub mod internals {
    pub use crate::heap::RawHeap;
    pub use crate::heap::gate::GateState;
    pub use crate::heap::upkeep::Setup;
    pub use crate::layout::{class, geometry, guard, log, mark, metadata, quarantine, slab, slot};
    pub use crate::list::shape::{ElementType, Shape as ListShape};
    pub use crate::platform::panic_record;
    pub use crate::platform::{LAYOUT_VERSION, Native, Platform, Update};
    pub use crate::supply::{cache, epoch, growth};
    pub use crate::sync::stack;
    pub use crate::sync::word::Word;
}
