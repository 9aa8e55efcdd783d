//! Explaining a heap: what it holds, why it ran out, how it was misused, and what leaked.

mod check;
mod exhaustion;
mod failures;
pub(crate) mod farewell;
mod leak_bound;
mod map;
mod misuse;
mod reporter;
mod reset;
mod snapshot;
mod statistics;

pub(crate) use self::reporter::Reporter;
pub use self::{
    check::{CheckReport, Leak},
    snapshot::Snapshot,
    statistics::{ClassStatistics, RunStatistics, Statistics},
};
