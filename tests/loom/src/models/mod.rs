//! One test for each race.
//!
//! Most heaps here have slabs of 64 bytes, which hold four chunks of 16 bytes or two of 32.

mod checked;
mod chunks;
mod diagnosis;
mod give_back;
mod growth;
mod leases;
mod pairs;
mod refusal;
mod reuse;
mod runs;
mod stack;
mod warps;
