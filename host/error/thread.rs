//! Naming the thread that made a call.

use std::fmt;

use serde::Serialize;
use warpslab_device::internals::log::Caller;

/// A kernel's thread. CPU threads are in block 0, numbered in the order of their first calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Thread {
    /// Its `blockIdx`.
    pub block: [u32; 3],
    /// Its `threadIdx`.
    pub thread: [u32; 3],
}

impl Thread {
    pub(crate) fn of(caller: Caller) -> Self {
        let [block, thread] = caller.indices();
        Self { block, thread }
    }
}

impl fmt::Display for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [thread, block] = [self.thread, self.block].map(|index| match index {
            [x, 0, 0] => x.to_string(),
            [x, y, z] => format!("({x}, {y}, {z})"),
        });
        write!(f, "thread {thread} of block {block}")
    }
}
