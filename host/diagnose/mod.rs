//! Explaining a heap: why it ran out, how it was misused, what leaked, and what it looks like.

pub(crate) mod check;
pub(crate) mod exhaustion;
pub(crate) mod farewell;
mod journal;
pub(crate) mod leak_bound;
mod map;
pub(crate) mod misuse;
mod quarantine;
mod reset;

pub(crate) use journal::Journal;
pub(crate) use quarantine::QuarantineList;
