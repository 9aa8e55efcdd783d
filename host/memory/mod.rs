//! Memory of a device. Each kind has a form for the GPU and one for the CPU, so heaps are written once.

pub(crate) mod address_range;
mod arena;
mod buffer;
pub(crate) mod observe;
mod pages;
mod plan;
pub(crate) mod pool;
pub(crate) mod shared_page;
pub(crate) mod spaced_words;

pub use self::{
    arena::DeviceArena,
    buffer::DeviceBuffer,
    plan::{CheckedPlan, MemoryPlan},
};
