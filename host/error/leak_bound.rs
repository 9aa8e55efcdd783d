//! How a workload broke its leak bound.

use std::fmt;

/// How a workload failed [`Heap::check_leak_bound`](crate::Heap::check_leak_bound).
/// It prints with the sizes that differ.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct LeakBoundError {
    /// Where the difference was found.
    pub stage: LeakStage,
    /// The live chunks that were too many. Negative if they were too few.
    pub chunks: i64,
    /// Likewise their usable bytes.
    pub bytes: i64,
    pub(crate) details: String,
}

/// The three things that [`Heap::check_leak_bound`](crate::Heap::check_leak_bound) requires.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LeakStage {
    /// The step with this number, counted from 1 across both runs, did not free what it took.
    Step(u64),
    /// The longer run ended with other chunks live than the shorter one.
    BetweenRuns,
    /// A run's teardown did not bring the heap back to what it held at first.
    Teardown,
}

impl fmt::Display for LeakBoundError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.stage {
            LeakStage::Step(number) => write!(f, "step {number} did not free what it took"),
            LeakStage::BetweenRuns => {
                f.write_str("the longer run kept other chunks than the shorter")
            }
            LeakStage::Teardown => {
                f.write_str("the teardown did not return the heap to its baseline")
            }
        }?;
        write!(f, ": live chunks changed by {}", self.details)
    }
}
