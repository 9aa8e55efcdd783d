//! Jobs that panic, in a module that formats their messages.

use alloc::{vec, vec::Vec};
use core::hint::black_box;

use crate::Random;

jobs! { formatted_panic, index_out_of_bounds }

fn formatted_panic(random: &mut Random) -> Vec<u8> {
    assert!(random.seed != 300, "row {} is bad", random.seed);
    random.bytes(9)
}

fn index_out_of_bounds(random: &mut Random) -> Vec<u8> {
    vec![black_box(&[0; 3][..])[random.seed as usize + 3]]
}
