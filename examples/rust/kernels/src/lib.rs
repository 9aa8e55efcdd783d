//! The entry points. Each array has an element for every thread, and `offsets` has one more.
#![no_std]
#![cfg(target_arch = "nvptx64")]
#![feature(abi_ptx, stdarch_nvptx)]

extern crate alloc;

use alloc::vec::Vec;
use core::arch::nvptx::{_block_dim_x, _block_idx_x, _thread_idx_x};

use warpslab_device::HeapRef;
use warpslab_example_shared::{collections, graph};

fn thread() -> usize {
    unsafe { _block_idx_x() as usize * _block_dim_x() as usize + _thread_idx_x() as usize }
}

#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn create_graph(lists: *mut Vec<u32>) {
    unsafe { lists.add(thread()).write(Vec::new()) }
}

#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn apply_batch(
    lists: *mut Vec<u32>,
    offsets: *const u32,
    changes: *const u32,
    digests: *mut u64,
) {
    let vertex = thread();
    unsafe {
        let list = &mut *lists.add(vertex);
        graph::apply(list, graph::changes_of(vertex, offsets, changes));
        digests.add(vertex).write(graph::digest(list.iter()));
    }
}

#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn drop_graph(lists: *mut Vec<u32>) {
    unsafe { lists.add(thread()).drop_in_place() }
}

#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn use_collections(other: HeapRef, reports: *mut collections::Report) {
    unsafe { reports.add(thread()).write(collections::run(thread() as u64, other)) }
}

#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn keep_bytes(bytes: usize, kept: *mut Vec<u8>) {
    unsafe { kept.add(thread()).write(Vec::with_capacity(bytes)) }
}
