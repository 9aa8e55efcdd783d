//! What the models are written with.

mod explore;
mod heap;
mod memory;
mod platform;
mod threads;
// By path, since the rest of the host crate would make `./x mutants` build for minutes.
#[allow(dead_code)]
#[path = "../../../../host/heap/leases.rs"]
mod leases;
#[allow(dead_code)]
#[path = "../../../../host/heap/validate.rs"]
mod validate;
mod warp;

pub use explore::{choose, explore};
pub use heap::{Chunk, Heap, Model};
pub use memory::{load, peek, poke, read, write};
pub use platform::{Loom, stall_instead_of_pausing};
pub use threads::{in_turn, race, race_warp, race3, wait_until};
pub use warp::together;
