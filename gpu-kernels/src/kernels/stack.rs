//! Threads push distinct values onto one stack, and pop whichever they find.

use super::{Array, Workload, kernel_entry};
use crate::{Stack, platform::kernel::add_to_counter};

/// Far smaller than a launch, so that nodes are reused constantly and pushes find it full.
pub type SmallStack = Stack<u32, 64>;

/// Thread `t` owns the values from `t * rounds`, and in each round pushes one and pops one.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PushAndPop {
    /// The address of a [`SmallStack`].
    pub stack: u64,
    pub rounds: u64,
    /// For each value, 1 if the stack took it.
    pub pushed: Array<u64>,
    /// For each value, how often it came back.
    pub popped: Array<u64>,
}

kernel_entry!(warpslab_push_and_pop, PushAndPop);

impl Workload for PushAndPop {
    unsafe fn run(&self, thread: u64) {
        // SAFETY: the stack and arrays are alive, and the thread has its own elements of `pushed`.
        unsafe {
            let stack = &*(self.stack as *const SmallStack);
            for value in thread * self.rounds..(thread + 1) * self.rounds {
                self.pushed.set(value, stack.push(value as u32).is_ok().into());
                if let Some(value) = stack.pop() {
                    add_to_counter(self.popped.element(value.into()), 1);
                }
            }
        }
    }
}
