//! Jobs that end their kernel, unless the host sees to them.

use alloc::{vec, vec::Vec};
use core::hint::black_box;

use crate::Random;

jobs! {
    one_thread_panics, all_threads_panic, deep_recursion, endless_recursion, heap_never_bound,
    heap_dropped,
}

fn one_thread_panics(random: &mut Random) -> Vec<u8> {
    assert!(random.seed != 300, "a row is bad");
    random.bytes(9)
}

fn all_threads_panic(random: &mut Random) -> Vec<u8> {
    black_box(black_box(&[0; 3][..])[random.seed as usize + 3]);
    Vec::new()
}

/// It needs over 32 KiB of stack.
fn deep_recursion(random: &mut Random) -> Vec<u8> {
    descend(128, random).to_le_bytes().into()
}

fn endless_recursion(random: &mut Random) -> Vec<u8> {
    descend(u32::MAX, random).to_le_bytes().into()
}

fn heap_never_bound(_: &mut Random) -> Vec<u8> {
    black_box(vec![1])
}

fn heap_dropped(_: &mut Random) -> Vec<u8> {
    black_box(vec![2])
}

fn descend(levels: u32, random: &mut Random) -> u64 {
    let frame = [random.bits(); 32];
    let frame = black_box(&frame);
    let below = if levels == 0 { 0 } else { descend(levels - 1, random) };
    below.rotate_left(1) ^ frame[below as usize % 32]
}
