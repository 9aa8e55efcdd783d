//! The CUDA driver: its functions, contexts, and device code.

pub(crate) mod argument;
mod binding;
mod capture;
pub(crate) mod code;
pub(crate) mod context;
#[cfg(feature = "cuda")]
mod cust_interop;
pub(crate) mod driver;
pub(crate) mod event;
pub(crate) mod link;
pub(crate) mod module;
pub(crate) mod panics;
pub(crate) mod stack;
pub(crate) mod stream;
