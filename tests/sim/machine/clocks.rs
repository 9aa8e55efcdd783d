//! A data race detector with vector clocks.
//!
//! Values are sequentially consistent here, but only release and acquire, fences and warp barriers
//! order accesses. A plain access to a word must be ordered with every other access to it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Release};

use super::{Thread, lanes_of};

const PAGE_WORDS: usize = 64;

/// For each thread, the last of its epochs that is known to have happened.
#[derive(Clone, Default)]
pub struct Clock(Vec<u32>);

impl Clock {
    fn join(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(own, &other)| *own = other.max(*own));
    }

    fn knows(&self, access: Access) -> bool {
        self.0[access.thread as usize] >= access.epoch
    }
}

/// The default stands for any access before the launch.
#[derive(Clone, Copy, Default)]
struct Access {
    thread: u32,
    epoch: u32,
}

#[derive(Default)]
struct AtomicHistory {
    /// What an acquire of the word's value learns.
    released: Clock,
    /// Each thread's last atomic access since the last plain one.
    accesses: Clock,
}

#[derive(Default)]
struct WordHistory {
    plain: Access,
    atomic: Option<Box<AtomicHistory>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Read,
    Write,
    Modify,
}

pub struct Clocks {
    threads: Vec<Thread>,
    /// The position in `threads` of each [`Thread::index`].
    positions: Vec<usize>,
    clocks: Vec<Clock>,
    /// What each thread's next acquire fence will teach it.
    unfenced: Vec<Clock>,
    /// What each thread knew at its last release fence.
    fenced: Vec<Clock>,
    pages: BTreeMap<usize, Box<[WordHistory; PAGE_WORDS]>>,
}

impl Clocks {
    pub fn new(threads: &[Thread]) -> Self {
        let count = threads.len();
        let mut positions = vec![0; threads.last().map_or(0, |last| last.index() + 1)];
        let mut clocks = vec![Clock(vec![0; count]); count];
        for (position, thread) in threads.iter().enumerate() {
            positions[thread.index()] = position;
            clocks[position].0[position] = 1;
        }
        let unfenced = vec![Clock::default(); count];
        let fenced = unfenced.clone();
        Self {
            threads: threads.to_vec(),
            positions,
            clocks,
            unfenced,
            fenced,
            pages: BTreeMap::new(),
        }
    }

    pub fn atomic(&mut self, thread: Thread, address: usize, effect: Effect, order: Ordering) {
        let own = self.positions[thread.index()];
        let clock = &mut self.clocks[own];
        let word = &mut page(&mut self.pages, address / 8)[address / 8 % PAGE_WORDS];
        assert!(
            clock.knows(word.plain),
            "data race at {address:#x}: an atomic by {thread:?} and the data of {:?}",
            self.threads[word.plain.thread as usize]
        );
        let history = word.atomic.get_or_insert_default();
        history.accesses.0.resize(self.threads.len(), 0);
        history.accesses.0[own] = clock.0[own];
        match (effect, order) {
            // Unlike a read-modify-write, a store does not pass earlier releases on.
            (Effect::Write, _) => history.released.0.clear(),
            (_, Acquire | AcqRel) => clock.join(&history.released),
            _ => self.unfenced[own].join(&history.released),
        }
        if effect != Effect::Read && matches!(order, Release | AcqRel) {
            history.released.join(clock);
            clock.0[own] += 1;
        } else if effect != Effect::Read {
            history.released.join(&self.fenced[own]);
        }
    }

    pub fn plain(&mut self, thread: Thread, bytes: Range<usize>) {
        let own = self.positions[thread.index()];
        let clock = &self.clocks[own];
        let (mut next, end) = (bytes.start / 8, bytes.end.div_ceil(8));
        while next < end {
            for word in page(&mut self.pages, next)[next % PAGE_WORDS..].iter_mut().take(end - next)
            {
                let unknown_atomic = word.atomic.take().and_then(|history| {
                    history.accesses.0.iter().zip(&clock.0).position(|(made, known)| made > known)
                });
                let unknown_plain =
                    (!clock.knows(word.plain)).then_some(word.plain.thread as usize);
                if let Some(other) = unknown_atomic.or(unknown_plain) {
                    let other = self.threads[other];
                    panic!("data race at {:#x}: the data of {thread:?}, and {other:?}", 8 * next);
                }
                word.plain = Access { thread: own as u32, epoch: clock.0[own] };
                next += 1;
            }
        }
    }

    pub fn acquire_fence(&mut self, thread: Thread) {
        let own = self.positions[thread.index()];
        self.clocks[own].join(&self.unfenced[own]);
    }

    pub fn release_fence(&mut self, thread: Thread) {
        let own = self.positions[thread.index()];
        self.fenced[own] = self.release(thread);
    }

    pub fn barrier(&mut self, warp: usize, mask: u32) {
        let members = || lanes_of(mask).map(|lane| self.positions[Thread { warp, lane }.index()]);
        let mut all = Clock::default();
        members().for_each(|member| all.join(&self.clocks[member]));
        for member in members() {
            self.clocks[member].0.clone_from(&all.0);
            self.clocks[member].0[member] += 1;
        }
    }

    pub fn release(&mut self, thread: Thread) -> Clock {
        let own = self.positions[thread.index()];
        let released = self.clocks[own].clone();
        self.clocks[own].0[own] += 1;
        released
    }

    pub fn acquire(&mut self, thread: Thread, released: &Clock) {
        self.clocks[self.positions[thread.index()]].join(released);
    }
}

fn page(
    pages: &mut BTreeMap<usize, Box<[WordHistory; PAGE_WORDS]>>,
    word: usize,
) -> &mut [WordHistory; PAGE_WORDS] {
    let fresh = || Box::new(std::array::from_fn(|_| WordHistory::default()));
    pages.entry(word / PAGE_WORDS).or_insert_with(fresh)
}
