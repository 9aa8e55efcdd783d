//! The entry points. Each array has an element for every thread, and `offsets` has one more.
#![no_std]

extern crate alloc;

use alloc::vec::Vec;

use warpslab_device::{HeapRef, kernel, thread_index};
use warpslab_example_shared::{collections, graph};

// SAFETY, for each kernel: a thread touches only its own elements, and `create_graph` has written the
// lists that the others take.
kernel! {
    unsafe fn create_graph(lists: *mut Vec<u32>) {
        unsafe { lists.add(thread_index()).write(Vec::new()) }
    }

    unsafe fn apply_batch(
        lists: *mut Vec<u32>,
        offsets: *const u32,
        changes: *const u32,
        digests: *mut u64,
    ) {
        let vertex = thread_index();
        unsafe {
            let list = &mut *lists.add(vertex);
            graph::apply(list, graph::changes_of(vertex, offsets, changes));
            digests.add(vertex).write(graph::digest(list.iter()));
        }
    }

    unsafe fn drop_graph(lists: *mut Vec<u32>) {
        unsafe { lists.add(thread_index()).drop_in_place() }
    }

    unsafe fn use_collections(other: HeapRef, reports: *mut collections::Report) {
        let thread = thread_index();
        unsafe { reports.add(thread).write(collections::run(thread as u64, other)) }
    }

    unsafe fn keep_bytes(bytes: usize, kept: *mut Vec<u8>) {
        unsafe { kept.add(thread_index()).write(Vec::with_capacity(bytes)) }
    }
}
