//! A buffer that doubles from 8 bytes to 4 KiB.

use super::{
    Array, LinkedHeap, Workload, kernel_entry,
    stamp::{Share, Stamp},
};
use crate::platform::kernel::add_to_counter;

const FIRST_SIZE: usize = 8;
const LAST_SIZE: usize = 4096;

#[derive(Clone, Copy)]
#[repr(u64)]
pub enum Method {
    Realloc,
    /// A planted leak: copies into a new buffer and never frees the old one.
    CopyAndForget,
}

/// Each thread grows a buffer, checks its contents at each size, and frees it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Regrow {
    pub heap: u64,
    pub method: Method,
    /// Counts the threads that met a null or lost their contents.
    pub faults: Array<u64>,
}

kernel_entry!(warpslab_regrow, Regrow);

impl Workload for Regrow {
    unsafe fn run(&self, thread: u64) {
        let stamp = Stamp::of_owner(thread);
        // SAFETY: the heap is alive, and `buffer` is used only where it has `size` bytes.
        unsafe {
            let heap = LinkedHeap::from_raw(self.heap);
            let (mut buffer, mut size) = (heap.malloc(FIRST_SIZE), FIRST_SIZE);
            let mut intact = !buffer.is_null();
            while intact && size < LAST_SIZE {
                stamp.write(buffer, size as u64, Share::ALL);
                let grown = match self.method {
                    Method::Realloc => heap.realloc(buffer, size * 2),
                    Method::CopyAndForget => heap.malloc(size * 2),
                };
                if grown.is_null() {
                    intact = false;
                    break;
                }
                if let Method::CopyAndForget = self.method {
                    (grown.cast::<u64>()).copy_from_nonoverlapping(buffer.cast(), size / 8);
                }
                intact = stamp.is_on(grown, size as u64, Share::ALL);
                (buffer, size) = (grown, size * 2);
            }
            heap.free(buffer);
            if !intact {
                add_to_counter(self.faults.element(0), 1);
            }
        }
    }
}
