//! A lock-free slab allocator for use inside NVIDIA GPU kernels.
//!
//! Kernels allocate through a [`HeapRef`], a view of a heap that the `warpslab` crate creates on
//! the host. The same code runs on CPU threads.
//!
//! | Feature | Effect |
//! |---|---|
//! | `global-allocator` | On the GPU, `Vec`, `Box` and the rest of `alloc` use the heap that the host bound to the module. A `Vec` or `String` converts to a [`List`]. |
//! | `panic-handler` | On the GPU, a panic ends the kernel, and the host's error has its place, thread and message. Leave it off with `cuda_std`, which has its own. |
//! | `allocator-api2` | [`HeapRef`] is an `allocator_api2::alloc::Allocator`. |
#![no_std]
#![cfg_attr(target_arch = "nvptx64", feature(asm_experimental_arch, link_llvm_intrinsics))]
#![cfg_attr(target_arch = "nvptx64", allow(internal_features))]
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
pub use sync::stack::Stack;

/// For the `warpslab` crate of the same version and its tests. Any release may change it.
#[doc(hidden)]
pub mod internals {
    pub use crate::heap::RawHeap;
    pub use crate::heap::gate::GateState;
    pub use crate::heap::upkeep::Settings;
    pub use crate::layout::{class, geometry, guard, log, mark, metadata, quarantine, slab, slot};
    pub use crate::list::shape::{ElementType, Shape as ListShape};
    pub use crate::platform::panic_record;
    pub use crate::platform::{LAYOUT_VERSION, Native, Platform, Update};
    pub use crate::supply::{cache, epoch, growth};
    pub use crate::sync::stack;
    pub use crate::sync::word::Word;
}
