//! What tests use to drive a heap from kernels.

use std::{env, process::Command};

use warpslab::{
    Device, DeviceBuffer, Heap, Stream,
    internals::{Runner, array},
};
use warpslab_device::internals::geometry::Geometry;
use warpslab_device::kernels::{
    Entry,
    calls::Calls,
    stamp::{Action, Stamps},
};
pub use warpslab_device::kernels::{calls::Call, stamp::Contents};

#[cfg(feature = "cuda")]
use super::cust_launcher::CustLauncher;

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

/// Set in a process that [`Rig::in_child`] started.
pub const CHILD_VARIABLE: &str = "WARPSLAB_TEST_CHILD";

const STAMPS: Contents = Contents::OwnersFrom(1);

/// The results of one launch, by thread. Sizes repeat, as the calls do.
#[derive(Clone)]
pub struct Chunks {
    pub addresses: Vec<u64>,
    pub sizes: Vec<u64>,
}

impl Chunks {
    pub fn nulls(&self) -> usize {
        self.addresses.iter().filter(|&&address| address == 0).count()
    }

    /// The address and size of each chunk that is not null.
    pub fn live(&self) -> impl Iterator<Item = (u64, u64)> {
        let all = self.addresses.iter().copied().zip(self.sizes.iter().copied().cycle());
        all.filter(|&(address, _)| address != 0)
    }

    /// The chunks of the threads that `keep` chooses, with nulls for the rest.
    pub fn only(&self, keep: impl Fn(usize) -> bool) -> Self {
        let threads = self.addresses.iter().enumerate();
        Self {
            addresses: threads.map(|(i, &address)| if keep(i) { address } else { 0 }).collect(),
            sizes: self.sizes.clone(),
        }
    }

    pub fn assert_aligned_and_disjoint(&self) {
        let mut chunks: Vec<_> = self.live().collect();
        chunks.sort_unstable();
        for &(address, size) in &chunks {
            assert_eq!(address % 16, 0, "{size} bytes at {address:#x}");
        }
        for pair in chunks.windows(2) {
            assert!(pair[0].0 + pair[0].1 <= pair[1].0, "{pair:x?} overlap");
        }
    }
}

pub struct Rig {
    pub device: Device,
    pub runner: Runner,
    #[cfg(feature = "cuda")]
    cust: Option<CustLauncher>,
    test_name: &'static str,
    is_child: bool,
}

impl Rig {
    pub fn new(device: Device, test_name: &'static str, is_child: bool) -> Self {
        let runner = Runner::new(&device).unwrap_or_else(|error| panic!("{error}"));
        Self {
            #[cfg(feature = "cuda")]
            cust: CustLauncher::if_chosen(&device),
            device,
            runner,
            test_name,
            is_child,
        }
    }

    /// Chooses between the full figure and the reduced one.
    pub fn scale<T>(&self, on_gpu: T, on_cpu: T) -> T {
        if self.device.is_gpu() { on_gpu } else { on_cpu }
    }

    /// Runs `body` in a process of its own with `variables` set, and gives its standard error.
    /// The child repeats the test from its start, so a test calls this once; there it gives `None`.
    pub fn in_child(&self, variables: &[(&str, &str)], body: impl FnOnce()) -> Option<String> {
        if self.is_child {
            body();
            return None;
        }
        let output = Command::new(env::current_exe().unwrap())
            .args(["--exact", self.test_name, "--color=never"])
            .env(CHILD_VARIABLE, "1")
            .envs(variables.iter().copied())
            .output()
            .unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        assert!(stdout.contains("ok. 1 passed"), "the child failed:\n{stdout}\n{stderr}");
        Some(stderr)
    }

    pub fn fixed_heap(&self, limit: u64) -> Heap {
        Heap::builder(&self.device).limit(limit).fixed().build().unwrap()
    }

    pub fn checked_heap(&self, limit: u64) -> Heap {
        Heap::builder(&self.device).limit(limit).checked(true).build().unwrap()
    }

    pub fn growing_heap(&self, limit: u64) -> Heap {
        Heap::builder(&self.device).limit(limit).build().unwrap()
    }

    /// A fixed heap of exactly this many slabs of 64 KiB.
    pub fn heap_of_slabs(&self, slabs: u64) -> Heap {
        let geometry = Geometry::new(64 << 10, slabs as u32).unwrap();
        Heap::builder(&self.device).build_with_geometry(geometry).unwrap()
    }

    pub fn upload<T: bytemuck::Pod>(&self, values: &[T]) -> DeviceBuffer<T> {
        DeviceBuffer::from_slice(&self.device, values).unwrap()
    }

    /// Runs a workload to its end, with no help from a heap's launcher.
    ///
    /// # Safety
    /// As for [`Runner::run_async`].
    pub unsafe fn run(&self, threads: u64, workload: impl Entry) {
        #[cfg(feature = "cuda")]
        if let Some(cust) = &self.cust {
            // SAFETY: passed on to the caller.
            return unsafe { cust.run(threads, workload) };
        }
        let stream = Stream::default_on(&self.device);
        // SAFETY: passed on to the caller.
        unsafe { self.runner.run_async(&stream, threads, workload) }.unwrap();
        stream.synchronize().unwrap();
    }

    /// One thread for each of `chunks` makes a call on a heap. Both of those lists repeat.
    pub fn call(&self, heaps: &[&Heap], calls: &[Call], chunks: &[u64]) -> Vec<u64> {
        let heaps: Vec<_> = heaps.iter().map(|heap| heap.raw_ref()).collect();
        self.call_handles(&heaps, calls, chunks)
    }

    pub fn call_handles(&self, heaps: &[u64], calls: &[Call], chunks: &[u64]) -> Vec<u64> {
        let calls: Vec<_> = calls.iter().map(|call| call.to_words()).collect();
        #[cfg(feature = "cuda")]
        if let Some(cust) = &self.cust {
            // SAFETY: the heaps outlive the run, and tests pass their own chunks.
            return unsafe { cust.call(heaps, &calls, chunks) };
        }
        let (heaps, calls, results) =
            (self.upload(heaps), self.upload(&calls), self.upload(chunks));
        let workload =
            Calls { heaps: array(&heaps), calls: array(&calls), chunks: array(&results) };
        // SAFETY: the heaps and arrays outlive the run, and tests pass their own chunks.
        unsafe { self.run(chunks.len() as u64, workload) };
        results.to_vec().unwrap()
    }

    pub fn call_once(&self, heap: &Heap, call: Call, chunk: u64) -> u64 {
        self.call(&[heap], &[call], &[chunk])[0]
    }

    /// Each thread asks for the next of `sizes`, or for nothing where that is 0.
    pub fn try_malloc(&self, heap: &Heap, threads: u64, sizes: &[u64]) -> Chunks {
        let call = |&size| if size == 0 { Call::Skip } else { Call::Malloc(size) };
        let calls: Vec<_> = sizes.iter().map(call).collect();
        let chunks = Chunks {
            addresses: self.call(&[heap], &calls, &vec![0; threads as usize]),
            sizes: sizes.to_vec(),
        };
        chunks.assert_aligned_and_disjoint();
        chunks
    }

    /// As [`Self::try_malloc`], and every request must succeed.
    pub fn malloc(&self, heap: &Heap, threads: u64, sizes: &[u64]) -> Chunks {
        let chunks = self.try_malloc(heap, threads, sizes);
        let skipped = sizes.iter().cycle().take(threads as usize).filter(|&&size| size == 0);
        let nulls = chunks.nulls() - skipped.count();
        assert_eq!(nulls, 0, "nulls among {threads} threads: {}", heap.statistics().unwrap());
        chunks
    }

    /// Allocates and stamps.
    pub fn stamped(&self, heap: &Heap, threads: u64, sizes: &[u64]) -> Chunks {
        let chunks = self.malloc(heap, threads, sizes);
        self.stamp(&chunks);
        chunks
    }

    /// Frees in reverse order, so that other threads and multiprocessors do it.
    pub fn free(&self, heap: &Heap, chunks: &Chunks) {
        let reversed: Vec<_> = chunks.addresses.iter().rev().copied().collect();
        self.call(&[heap], &[Call::Free], &reversed);
    }

    /// Checks the stamps, frees the chunks, and requires an empty heap.
    pub fn finish(&self, heap: &Heap, chunks: &Chunks) {
        self.assert_stamped(chunks);
        self.free(heap, chunks);
        self.assert_empty(heap);
    }

    pub fn assert_empty(&self, heap: &Heap) {
        let statistics = heap.statistics().unwrap();
        assert_eq!((statistics.live_chunks, statistics.live_bytes), (0, 0), "{statistics}");
        heap.validate().unwrap();
    }

    pub fn stamp(&self, chunks: &Chunks) {
        self.write(chunks, STAMPS);
    }

    pub fn assert_stamped(&self, chunks: &Chunks) {
        assert!(self.holds(chunks, STAMPS), "a chunk lost its stamp");
    }

    pub fn write(&self, chunks: &Chunks, contents: Contents) {
        self.visit(chunks, contents, Action::Write);
    }

    pub fn holds(&self, chunks: &Chunks, contents: Contents) -> bool {
        let differences = self.upload(&[0]);
        self.visit(chunks, contents, Action::Check(array(&differences)));
        differences.to_vec().unwrap() == [0]
    }

    fn visit(&self, chunks: &Chunks, contents: Contents, action: Action) {
        let largest = chunks.sizes.iter().max().unwrap();
        let threads_per_chunk_log2 = self.scale((largest / 1024).max(1).ilog2().min(16).into(), 0);
        let (addresses, sizes) = (self.upload(&chunks.addresses), self.upload(&chunks.sizes));
        let workload = Stamps {
            chunks: array(&addresses),
            sizes: array(&sizes),
            threads_per_chunk_log2,
            contents,
            action,
        };
        let threads = (chunks.addresses.len() as u64) << threads_per_chunk_log2;
        // SAFETY: the arrays outlive the run, and tests pass their own live chunks.
        unsafe { self.run(threads, workload) };
    }
}
