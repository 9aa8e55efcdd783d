//! The host's side of growth, for a simulated launch.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use warpslab_device::internals::Platform;
use warpslab_device::internals::growth::{GRANT_OFFSET, Grant, REQUEST_OFFSETS};

use crate::machine::{Sim, lane};
use crate::shadow::ShadowHeap;

/// Longer than [`answering_host`] ever takes.
pub const AMPLE_WAIT_NS: u64 = 1 << 30;

/// A host that grants from one slab to a few more than were asked for, while there are any.
pub fn answering_host(heap: &Rc<ShadowHeap>, seed: u64) -> Rc<dyn Fn()> {
    let rng = RefCell::new(Rng::with_seed(seed));
    host_that(heap, move |asked| {
        let mut rng = rng.borrow_mut();
        (rng.u64(1000..100_000), rng.u32(1..=asked + 2))
    })
}

/// `decide` sees the slabs asked for, and gives the nanoseconds to take and the most slabs to grant.
pub fn host_that(
    heap: &Rc<ShadowHeap>,
    decide: impl Fn(u32) -> (u64, u32) + 'static,
) -> Rc<dyn Fn()> {
    let heap = Rc::clone(heap);
    Rc::new(move || {
        let requests = REQUEST_OFFSETS.map(|at| read(&heap, at));
        let request = requests.into_iter().rev().max_by_key(|request| request.exchange()).unwrap();
        let (delay, most) = decide(request.count());
        lane::sleep(delay);
        if request.exchange() > last_exchange(&heap) {
            // Short of what was asked, it still gets past the slabs that have memory.
            let slabs = request.first()..heap.absent_slabs(request.first(), most).end;
            heap.commit(slabs.clone());
            let grant = Grant::new(request.exchange(), slabs.start, slabs.len() as u32);
            // SAFETY: a word of the mailbox.
            unsafe { <Sim>::store(heap.mailbox() + GRANT_OFFSET, grant.0) };
        }
    })
}

/// An [`answering_host`] that also takes unused slabs away, and counts them. It stops after some
/// rounds, since a run would otherwise never find all its slabs open.
pub fn grasping_host(heap: &Rc<ShadowHeap>, seed: u64, taken: Rc<Cell<usize>>) -> Rc<dyn Fn()> {
    let (answer, heap) = (answering_host(heap, seed), Rc::clone(heap));
    let (rng, rounds) = (RefCell::new(Rng::with_seed(seed)), Cell::new(0));
    Rc::new(move || {
        answer();
        if rounds.replace(rounds.get() + 1) > 40 {
            return;
        }
        let exchange = last_exchange(&heap);
        taken.set(taken.get() + heap.give_back(exchange, || rng.borrow_mut().u32(0..3) == 0));
    })
}

/// The number of the last request that the host answered.
pub fn last_exchange(heap: &ShadowHeap) -> u32 {
    read(heap, GRANT_OFFSET).exchange()
}

fn read(heap: &ShadowHeap, offset: usize) -> Grant {
    // SAFETY: a word of the mailbox.
    Grant(unsafe { <Sim>::load(heap.mailbox() + offset, Relaxed) })
}
