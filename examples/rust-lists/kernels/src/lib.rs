//! A `Vector` on a chosen heap and a `String` on the bound one each become a list, without a copy.
#![no_std]
#![cfg(target_arch = "nvptx64")]
#![feature(abi_ptx, stdarch_nvptx)]

extern crate alloc;

mod numbers;

use core::arch::nvptx::{_block_dim_x, _block_idx_x, _thread_idx_x};

use warpslab_device::{HeapRef, List, Vector};

#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn describe(
    heap: HeapRef,
    primes: *mut List<u32>,
    names: *mut List<u8>,
) {
    // SAFETY: these read registers, and both arrays have a row for every thread.
    unsafe {
        let number = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as u32;
        let mut found = Vector::new(heap);
        found.extend(numbers::factors(number));
        primes.add(number as usize).write(found.into());
        names.add(number as usize).write(numbers::roman(number).into());
    }
}
