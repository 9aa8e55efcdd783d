//! `alloc`, sorting, recursion and trait objects.

use alloc::collections::{BTreeMap, BinaryHeap, VecDeque};
use alloc::{boxed::Box, rc::Rc, sync::Arc, vec, vec::Vec};
use core::hint::black_box;

use warpslab_device::Stack;

use crate::Random;

jobs! {
    vec_edits, stable_sort, unstable_sort, ordered_map, queues, shared_owners, search_tree,
    closures, local_stack,
}

fn vec_edits(random: &mut Random) -> Vec<u8> {
    let mut bytes = random.bytes(900);
    bytes.retain(|byte| byte % 5 == 0);
    bytes.insert(bytes.len() / 2, 1);
    bytes.rotate_left(1);
    bytes.dedup();
    bytes.shrink_to_fit();
    bytes.extend(vec![0; random.below(70) as usize]);
    bytes
}

fn stable_sort(random: &mut Random) -> Vec<u8> {
    let mut bytes = random.bytes(2000);
    bytes.sort_by_key(|byte| byte / 4);
    bytes
}

fn unstable_sort(random: &mut Random) -> Vec<u8> {
    let bytes = random.bytes(900);
    let mut pieces: Vec<_> = bytes.chunks(3).collect();
    pieces.sort_unstable();
    pieces.concat()
}

fn ordered_map(random: &mut Random) -> Vec<u8> {
    let mut counts = BTreeMap::<u8, u8>::new();
    for byte in random.bytes(400) {
        *counts.entry(byte).or_default() += 1;
        counts.remove(&(byte / 3));
    }
    counts.into_iter().flat_map(|(byte, count)| [byte, count]).collect()
}

fn queues(random: &mut Random) -> Vec<u8> {
    let (mut largest, mut queue) = (BinaryHeap::from(random.bytes(300)), VecDeque::new());
    while let Some(byte) = largest.pop() {
        if byte % 2 == 0 { queue.push_front(byte) } else { queue.push_back(byte) }
    }
    queue.into()
}

fn shared_owners(random: &mut Random) -> Vec<u8> {
    let (plain, atomic): (Rc<[u8]>, Arc<[u8]>) = (random.bytes(99).into(), random.bytes(99).into());
    let (plain, atomic) = black_box((vec![plain; 3], vec![atomic; 4]));
    let counts = [Rc::strong_count(&plain[0]) as u8, Arc::strong_count(&atomic[0]) as u8];
    [plain.concat(), atomic.concat(), counts.into()].concat()
}

fn search_tree(random: &mut Random) -> Vec<u8> {
    #[derive(Default)]
    struct Tree(Option<Box<(Tree, u8, Tree)>>);

    impl Tree {
        fn with(self, new: u8) -> Self {
            Self(Some(Box::new(match self.0.map(|node| *node) {
                None => (Self(None), new, Self(None)),
                Some((left, key, right)) if new < key => (left.with(new), key, right),
                Some((left, key, right)) => (left, key, right.with(new)),
            })))
        }

        fn list(&self, depth: u8, bytes: &mut Vec<u8>) {
            if let Some((left, key, right)) = self.0.as_deref() {
                left.list(depth + 1, bytes);
                right.list(depth + 1, bytes);
                bytes.extend([*key, depth]);
            }
        }
    }
    let mut bytes = Vec::new();
    random.bytes(300).into_iter().fold(Tree::default(), Tree::with).list(0, &mut bytes);
    bytes
}

fn closures(random: &mut Random) -> Vec<u8> {
    let step = |key: u8| -> Box<dyn Fn(u8) -> u8> {
        match key % 3 {
            0 => Box::new(move |byte| byte ^ key),
            1 => Box::new(move |byte| byte.wrapping_mul(key | 1)),
            _ => Box::new(u8::reverse_bits),
        }
    };
    let steps: Vec<_> = random.bytes(20).into_iter().map(step).collect();
    (0..50).map(|start| steps.iter().fold(start, |byte, step| step(byte))).collect()
}

fn local_stack(random: &mut Random) -> Vec<u8> {
    let stack = Stack::<u8, 4>::new();
    let act = |byte: u8| if byte < 128 { stack.push(byte).err() } else { stack.pop() };
    random.bytes(200).into_iter().map(act).map(|result| result.unwrap_or(255)).collect()
}
