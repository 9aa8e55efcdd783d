//! Linking and loading device code, and launching its kernels.

pub(crate) mod argument;
pub(crate) mod binding;
pub(crate) mod link;
pub(crate) mod module;
mod panics;
