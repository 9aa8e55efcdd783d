//! The allocator on simulated warps of 32 lanes.
//!
//! A seeded scheduler gives them arbitrary masks, stalls and divergence. Every chunk is tracked,
//! and a test fails on a data race, deadlock, livelock, lanes that disagree about a warp operation,
//! or a heap that does not validate. The property tests use slabs from 32 bytes to 2 MiB.
//!
//! A failure prints the command that replays it. `WARPSLAB_SIM_SCALE=100` tries 100 times as many
//! seeds.
#![cfg(test)]

mod host;
mod machine;
mod programs;
mod seeds;
mod shadow;

mod checked;
mod crowds;
mod freeze;
mod growth;
mod properties;
mod simulator;
mod validator;
mod warps;
