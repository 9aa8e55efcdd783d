//! The CUDA driver: its functions, contexts and streams, with the CPU standing in for a GPU.

mod capture;
mod constants;
pub(crate) mod context;
mod device;
pub(crate) mod event;
mod facts;
pub(crate) mod fault_notes;
mod functions;
#[cfg(test)]
mod header_check;
pub(crate) mod stack;
mod stream;
mod types;

pub(crate) use self::{constants::*, device::host_pointer, functions::*, types::*};
pub use self::{device::Device, facts::DeviceFacts, stream::Stream};
