//! The two threads that serve all of a process's growing heaps: one answers requests for growth, and
//! the other gives memory back. They start with the first heap, and sleep while there is none.

use std::{
    process, ptr,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{
            AtomicBool, AtomicPtr,
            Ordering::{AcqRel, Acquire, Relaxed},
        },
    },
    thread::{self, Thread},
    time::Duration,
};

use super::{
    exit,
    growth::{Growth, lock},
};
use crate::{
    driver::Stream,
    error::{Error, Result},
};

/// A kernel cannot wake a host thread, so one polls: often after a request, and then ever less often.
const SHORTEST_NAP: Duration = Duration::from_micros(20);
/// The longest while kernels are being launched.
const BUSY_NAP: Duration = Duration::from_micros(500);
/// Waking costs up to 40 microseconds in a virtual machine, so this takes a 400th of a core.
const LONGEST_NAP: Duration = Duration::from_millis(16);
/// About 500 times what a look at one more mailbox costs, so that many heaps take no more than one.
const NAP_FOR_EACH_HEAP: Duration = Duration::from_micros(100);
/// A heap gives memory back once it looks the same twice, this far apart.
const SAMPLE_PERIOD: Duration = Duration::from_millis(600);
/// With more heaps to look at, the period grows, so that they cost no more.
const LOOKS_PER_PERIOD: u32 = 8;

struct Service {
    /// A forked child has the parent's memory, but not its threads.
    process: u32,
    heaps: Mutex<Vec<Arc<Served>>>,
    grower: OnceLock<Thread>,
    giver: OnceLock<Thread>,
    /// These two are relaxed hints: at worst the grower wakes a nap late.
    is_dozing: AtomicBool,
    saw_launch: AtomicBool,
}

#[derive(Debug)]
struct Served {
    growth: Growth,
    fingerprint: Mutex<Option<u64>>,
}

/// Never freed. A forked child replaces it, since a thread of the parent may have held its lock.
static SERVICE: AtomicPtr<Service> = AtomicPtr::new(ptr::null_mut());

/// Tells the growth thread that a kernel is about to run, and may soon ask for memory.
pub(crate) fn note_launch() {
    // SAFETY: a service is never freed. Acquire: pairs with the release in `Service::get`.
    if let Some(service) = unsafe { SERVICE.load(Acquire).as_ref() } {
        service.saw_launch.store(true, Relaxed);
        if service.is_dozing.load(Relaxed) && service.is_dozing.swap(false, Relaxed) {
            service.grower.get().map(Thread::unpark);
        }
    }
}

impl Service {
    fn get() -> &'static Self {
        // Acquire and release, here and below: they publish the new service's fields.
        let mut current = SERVICE.load(Acquire);
        loop {
            // SAFETY: a service is never freed.
            let service = unsafe { current.as_ref() };
            if let Some(service) = service.filter(|service| service.process == process::id()) {
                return service;
            }
            let new = Box::leak(Box::new(Self {
                process: process::id(),
                heaps: Mutex::default(),
                grower: OnceLock::new(),
                giver: OnceLock::new(),
                is_dozing: AtomicBool::new(false),
                saw_launch: AtomicBool::new(false),
            }));
            current =
                SERVICE.compare_exchange(current, new, AcqRel, Acquire).map_or_else(|c| c, |_| new);
        }
    }

    fn add(&'static self, heap: Arc<Served>) -> Result<()> {
        let mut heaps = lock(&self.heaps);
        let jobs: [(_, _, fn(&Self)); 2] = [
            (&self.grower, "warpslab-growth", Self::answer_requests),
            (&self.giver, "warpslab-return", Self::give_memory_back),
        ];
        for (thread, name, job) in jobs {
            if thread.get().is_none() {
                let spawned = thread::Builder::new().name(name.into()).spawn(move || job(self));
                let action = "start a thread for the heap";
                let _ = thread
                    .set(spawned.map_err(|cause| Error::Os { action, cause })?.thread().clone());
            }
            thread.get().map(Thread::unpark);
        }
        heaps.push(heap);
        self.saw_launch.store(true, Relaxed);
        Ok(())
    }

    fn answer_requests(&self) {
        let mut nap = BUSY_NAP;
        loop {
            let heaps = lock(&self.heaps);
            let is_empty = heaps.is_empty();
            let is_asking = |heap: &&Arc<Served>| heap.growth.open_request().is_some();
            let asking: Vec<_> = heaps.iter().filter(is_asking).cloned().collect();
            let longest = LONGEST_NAP + NAP_FOR_EACH_HEAP * heaps.len() as u32;
            drop(heaps);

            nap = if !asking.is_empty() {
                SHORTEST_NAP
            } else if self.saw_launch.swap(false, Relaxed) {
                (nap + nap / 4).min(BUSY_NAP)
            } else if nap < BUSY_NAP {
                nap + nap / 4
            } else {
                (nap + nap / 2).min(longest)
            };
            asking.into_iter().for_each(|heap| heap.growth.answer());
            self.is_dozing.store(nap > BUSY_NAP, Relaxed);
            if is_empty { thread::park() } else { thread::park_timeout(nap) }
        }
    }

    fn give_memory_back(&self) {
        let mut looks = 0;
        while !exit::is_exiting() {
            if lock(&self.heaps).is_empty() {
                thread::park();
            }
            thread::sleep(SAMPLE_PERIOD * looks.max(LOOKS_PER_PERIOD) / LOOKS_PER_PERIOD);
            looks = 0;
            exit::outlast_unloadings();
            // One at a time, and only through the list, since a heap's drop waits for us to let go.
            for heap in (0..).map_while(|index| lock(&self.heaps).get(index).cloned()) {
                if heap.growth.has_surplus() {
                    looks += 1;
                    // An error means that a kernel has faulted, which the program will hear of itself.
                    exit::unless_exiting(|| drop(heap.give_back_if_quiet()));
                }
            }
        }
    }
}

impl Served {
    fn give_back_if_quiet(&self) -> Result<()> {
        let growth = &self.growth;
        let look = || {
            if growth.mailbox.is_forgotten() {
                return Ok(());
            }
            Stream::default_on(&growth.device)
                .beside_captures(|| growth.give_back_if_quiet(&mut lock(&self.fingerprint)))
        };
        match growth.device.context() {
            Some(context) => context.while_alive(look).unwrap_or(Ok(())),
            None => look(),
        }
    }
}

/// A heap that the threads serve until this is dropped.
#[derive(Debug)]
pub(super) struct ServedHeap(Arc<Served>);

impl ServedHeap {
    /// A heap whose kernels cannot ask for memory gets no service, and so keeps what it has.
    pub fn new(growth: Growth, kernels_ask: bool) -> Result<Self> {
        let served = Arc::new(Served { growth, fingerprint: Mutex::default() });
        if kernels_ask {
            Service::get().add(served.clone())?;
        }
        Ok(Self(served))
    }

    pub fn growth(&self) -> &Growth {
        &self.0.growth
    }
}

impl Drop for ServedHeap {
    fn drop(&mut self) {
        lock(&Service::get().heaps).retain(|heap| !Arc::ptr_eq(heap, &self.0));
        // So that the memory is free when this returns. A thread holds the heap for one answer or look.
        while Arc::strong_count(&self.0) > 1 {
            thread::sleep(SHORTEST_NAP);
        }
    }
}
