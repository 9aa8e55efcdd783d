//! The CUDA driver: its functions, contexts and streams, with the CPU standing in for a GPU.

mod capture;
pub(crate) mod context;
mod device;
pub(crate) mod event;
mod facts;
pub(crate) mod fault_notes;
mod functions;
pub(crate) mod stack;
mod stream;

pub use self::{device::Device, facts::DeviceFacts, stream::Stream};
pub(crate) use self::{device::host_pointer, functions::*};
