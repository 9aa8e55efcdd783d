//! The CUDA driver: its functions, a card's primary context, and device code.

mod capture;
pub(crate) mod context;
#[cfg(feature = "cuda")]
mod cust_interop;
pub(crate) mod driver;
pub(crate) mod event;
pub(crate) mod link;
pub(crate) mod module;
pub(crate) mod stream;
