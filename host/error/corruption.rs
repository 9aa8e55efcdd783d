//! The finding of the heap validator.

use std::fmt;

/// The first contradiction that the validator found in a heap.
///
/// The usual causes are a double free, a write outside a chunk, and a kernel that was still
/// running or was killed inside a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Corruption(pub(crate) String);

impl fmt::Display for Corruption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the heap is corrupt: {}", self.0)
    }
}

impl std::error::Error for Corruption {}
