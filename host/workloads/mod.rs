//! Runs the device crate's workloads on either device, for the command and the tests.

#![allow(missing_docs)]

pub mod churn;
pub mod soak;
pub mod tape;

use std::{
    collections::{BTreeMap, btree_map},
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
};

use bytemuck::Pod;
use warpslab_device::kernels::{Array, Entry};

use crate::{
    driver::{Device, Stream},
    error::{Error, Result},
    launch::{
        link::{Source, link},
        module::{Grid, Module},
    },
    memory::DeviceBuffer,
    owner::Heap,
};

const KERNELS: Source =
    Source::ours(c"kernels.ptx", include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx")));

/// Threads in each block of a launch.
pub const BLOCK_THREADS: u32 = 256;

/// The workloads, ready to run on one device.
#[derive(Debug)]
pub struct Runner {
    device: Device,
    module: Option<Module>,
}

impl Runner {
    pub fn new(device: &Device) -> Result<Self> {
        let load = || Module::from_cubin(device, &Self::machine_code(device)?);
        Ok(Self { device: device.clone(), module: device.is_gpu().then(load).transpose()? })
    }

    /// The workloads, linked with the allocator for a GPU.
    pub fn machine_code(device: &Device) -> Result<Vec<u8>> {
        /// Linking takes seconds. Cubins are kept, and not modules, which die with their context.
        static CUBINS: Mutex<BTreeMap<Option<u32>, Vec<u8>>> = Mutex::new(BTreeMap::new());

        let mut cubins = CUBINS.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(match cubins.entry(device.ordinal()) {
            btree_map::Entry::Occupied(known) => known.get().clone(),
            btree_map::Entry::Vacant(new) => {
                new.insert(link(device, [KERNELS, Source::LIBRARY])?).clone()
            }
        })
    }

    /// Takes the workloads from another module, such as a CUDA C++ version of one.
    ///
    /// # Safety
    /// `image` is a cubin or fatbin, whose kernels meet the terms of the workloads of their names.
    pub unsafe fn from_image(device: &Device, image: &[u8]) -> Result<Self> {
        device.gpu_context("it has no modules")?;
        Ok(Self { device: device.clone(), module: Some(Module::from_cubin(device, image)?) })
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Runs a workload that uses `heap` to its end, as [`Heap::launch`] does.
    ///
    /// # Safety
    /// As for [`Self::run_async`].
    pub unsafe fn run<W: Entry>(&self, heap: &Heap, threads: u64, workload: W) -> Result<()> {
        let stream = Stream::default_on(&self.device);
        // SAFETY: passed on to the caller.
        let launch = AssertUnwindSafe(|| unsafe { self.run_async(&stream, threads, workload) });
        // A CPU thread traps by panicking.
        let trapped =
            |panic| Err(heap.reporter().blame(None).unwrap_or_else(|| resume_unwind(panic)));
        heap.around_launch(|| catch_unwind(launch).unwrap_or_else(trapped))
    }

    /// Queues a workload on the GPU, or runs it on CPU threads.
    ///
    /// # Safety
    /// The workload's heaps and arrays are on this device, stay alive until it has run, and hold
    /// what the workload documents.
    pub unsafe fn run_async<W: Entry>(
        &self,
        stream: &Stream,
        threads: u64,
        workload: W,
    ) -> Result<()> {
        let Some(module) = self.module.as_ref().filter(|_| threads > 0) else {
            // SAFETY: passed on to the caller.
            unsafe { run_on_cpu(threads, workload) };
            return Ok(());
        };
        let blocks = u32::try_from(threads.div_ceil(BLOCK_THREADS.into()))
            .map_err(|_| Error::InvalidArgument(format!("{threads} threads do not fit a grid")))?;
        let (kernel, grid) = (module.kernel(W::NAME)?, Grid::new(blocks, BLOCK_THREADS));
        // SAFETY: every entry point takes its workload and the number of threads.
        unsafe { kernel.launch_async(stream, grid, &[&workload, &threads]) }
    }
}

/// # Safety
/// As for [`Runner::run_async`].
unsafe fn run_on_cpu<W: Entry>(threads: u64, workload: W) {
    /// With more workers than cores, some are preempted in the middle of a call.
    const FEWEST_WORKERS: usize = 4;
    const BATCH: u64 = 16;

    let cores = thread::available_parallelism().map_or(1, usize::from);
    let workers = (cores.max(FEWEST_WORKERS) as u64).min(threads.div_ceil(BATCH));
    // Relaxed: it divides up indices, and publishes no data.
    let next = AtomicU64::new(0);
    let work = || {
        loop {
            let first = next.fetch_add(BATCH, Relaxed);
            if first >= threads {
                break;
            }
            // SAFETY: each index is run once, and the rest is the caller's promise.
            (first..threads.min(first + BATCH)).for_each(|index| unsafe { workload.run(index) });
        }
    };
    thread::scope(|scope| {
        (1..workers).for_each(|_| drop(scope.spawn(work)));
        work();
    });
}

/// A workload's view of a buffer.
pub fn array<T: Pod>(buffer: &DeviceBuffer<T>) -> Array<T> {
    Array::new(buffer.address(), buffer.bytes() / size_of::<T>() as u64)
}

/// A heap's kernel argument for the benchmarks. None of their kernels recurses, so this leaves the
/// stack limit alone, as a program that nvcc has linked would.
pub fn benchmark_handle(heap: &Heap) -> u64 {
    heap.storage().handle()
}
