//! What the host has taken from a heap's log.

use crate::error::{Exhaustion, Misuse};

/// The most misuses that a heap keeps the details of.
pub(crate) const MOST_LISTED: usize = 1000;

/// What the host has taken from the log, or found at a reset.
#[derive(Clone, Debug, Default)]
pub(crate) struct SeenMisuses {
    pub count: u64,
    pub listed: Vec<Misuse>,
    pub has_warned_of_capture: bool,
    /// The part of `count` that kernels recorded.
    pub from_kernels: u64,
    /// How many of `listed` precede the last reset.
    before_reset: usize,
    /// The first and the number of those that no call has given its caller yet.
    pub unreported: Option<(Misuse, u64)>,
}

impl SeenMisuses {
    /// Adds `count` misuses, of which these are the first.
    pub fn add(&mut self, count: u64, misuses: &[Misuse]) {
        self.count += count;
        self.listed.extend(misuses);
        self.listed.truncate(MOST_LISTED);
        self.unreported = self.unreported_with(count, misuses);
    }

    /// Those that can concern the chunks that the heap has now.
    pub fn since_reset(&self) -> &[Misuse] {
        &self.listed[self.before_reset..]
    }

    pub fn note_reset(&mut self) {
        self.before_reset = self.listed.len();
    }

    pub fn unreported_with(&self, count: u64, misuses: &[Misuse]) -> Option<(Misuse, u64)> {
        match self.unreported {
            Some((first, earlier)) => Some((first, earlier + count)),
            None => misuses.first().map(|&first| (first, count)),
        }
    }
}

/// The failures of the launches that are known to have ended well.
#[derive(Debug, Default)]
pub(crate) struct SeenFailures {
    pub tally: Tally,
    pub report: Option<Exhaustion>,
    /// Whether the program has had a report.
    pub was_told: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Tally {
    pub failures: u64,
    pub grains: u64,
}
