//! Arithmetic only: sizes, addresses and the packing of words. Nothing here touches memory.

pub mod class;
pub mod geometry;
pub mod guard;
pub mod log;
pub mod mark;
pub mod metadata;
pub mod quarantine;
pub mod slab;
pub mod slot;
