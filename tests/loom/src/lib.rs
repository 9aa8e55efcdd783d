//! Loom models of the allocator. Run them with `./x test loom`.
//!
//! They run the code that ships, on a platform whose memory is made of loom's atomics and cells.
//! A model sets a small heap up on one thread, races two or three, and names how the race ended.
//! It fails on a data race, a chunk with two owners, a call that does not return, a heap that does
//! not validate, or an ending that it does not list. It also fails if a listed ending never occurs.
//!
//! Most have one to three slabs, and allow two or three preemptions and as many stale loads;
//! `LOOM_MAX_PREEMPTIONS=4 cargo test -p warpslab-loom NAME` goes deeper. Some make two lanes a
//! group, in which only the barrier orders memory.
#![cfg(test)]

// What the validator in `harness` reports.
#[path = "../../../host/error/corruption.rs"]
mod error;
mod harness;
mod models;
