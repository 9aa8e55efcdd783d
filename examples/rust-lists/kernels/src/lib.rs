//! A `Vector` on a chosen heap and a `String` on the bound one each become a list, without a copy.
#![no_std]

extern crate alloc;

mod numbers;

use warpslab_device::{HeapRef, List, Vector, kernel, thread_index};

kernel! {
    unsafe fn describe(heap: HeapRef, primes: *mut List<u32>, names: *mut List<u8>) {
        let number = thread_index();
        let mut found = Vector::new(heap);
        found.extend(numbers::factors(number as u32));
        // SAFETY: both arrays have a row for every thread.
        unsafe {
            primes.add(number).write(found.into());
            names.add(number).write(numbers::roman(number as u32).into());
        }
    }
}
