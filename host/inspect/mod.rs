//! Reading a heap that is at rest.

pub mod leases;
pub(crate) mod snapshot;
pub(crate) mod statistics;
pub mod validate;
