//! The derivative tape, with a reference to check it against.

use std::time::{Duration, Instant};

use warpslab_device::kernels::{
    Entry,
    tape::{OnHeap, OnNull, OnSystemHeap, Record, Reverse, STEPS, advance},
};

use super::{Runner, array};
use crate::{
    driver::{self, Stream},
    error::Result,
    memory::DeviceBuffer,
    owner::Heap,
};

/// The last and largest buffer of each thread.
pub const TAPE_BYTES: u64 = (STEPS.next_power_of_two() * size_of::<f64>()) as u64;

/// The inputs and outputs of one differentiation.
pub struct Tape<'runner> {
    runner: &'runner Runner,
    threads: u64,
    inputs: DeviceBuffer<f64>,
    tapes: DeviceBuffer<u64>,
    gradients: DeviceBuffer<f64>,
}

impl<'runner> Tape<'runner> {
    pub fn new(runner: &'runner Runner, threads: u32) -> Result<Self> {
        let (device, len) = (runner.device(), threads as usize);
        let tapes = DeviceBuffer::zeroed(device, len)?;
        let gradients = DeviceBuffer::zeroed(device, len)?;
        let inputs: Vec<_> =
            (0..threads).map(|thread| (f64::from(thread) + 0.5) / f64::from(threads)).collect();
        Ok(Self {
            runner,
            threads: threads.into(),
            inputs: DeviceBuffer::from_slice(device, &inputs)?,
            tapes,
            gradients,
        })
    }

    /// Runs and times both passes on `heap`.
    ///
    /// A GPU never checks for null, so a heap that is too small gives the launcher's error. CPU
    /// threads would take the process down, so they give up and leave wrong gradients.
    pub fn run_on(&self, heap: &Heap) -> Result<Duration> {
        match heap.device().is_gpu() {
            true => self.run(heap, OnNull::Fault, || ()),
            false => self.run_checking_for_null(heap),
        }
    }

    /// As [`Self::run_on`], but a thread that gets null gives up on the GPU too.
    pub fn run_checking_for_null(&self, heap: &Heap) -> Result<Duration> {
        self.run(heap, OnNull::GiveUp, || ())
    }

    /// Calls `look` between the two passes, while the heap holds every tape.
    pub fn while_recorded<T>(&self, heap: &Heap, look: impl FnOnce() -> T) -> Result<T> {
        let mut seen = None;
        self.run(heap, OnNull::GiveUp, || seen = Some(look()))?;
        Ok(seen.expect("a run that succeeds gets to its second pass"))
    }

    fn run(&self, heap: &Heap, on_null: OnNull, between: impl FnOnce()) -> Result<Duration> {
        heap.device().expect_same(self.runner.device(), "the heap and the tape")?;
        let (record, reverse) = self.passes(OnHeap(heap.raw_ref()), on_null)?;
        let start = Instant::now();
        // SAFETY: the heap and arrays are borrowed, and `record` makes the tapes for `reverse`.
        unsafe {
            self.runner.run(heap, self.threads, record)?;
            between();
            self.runner.run(heap, self.threads, reverse)?;
        }
        Ok(start.elapsed())
    }

    /// Enlarges CUDA's own heap for this tape. CUDA refuses once a kernel has used that heap.
    pub fn size_system_heap(&self) -> Result<()> {
        let bytes = (self.threads * TAPE_BYTES * 8).max(8 << 20);
        match self.runner.device().enter()? {
            // SAFETY: takes no pointers.
            Some(_entered) => unsafe {
                driver::cuCtxSetLimit(driver::CU_LIMIT_MALLOC_HEAP_SIZE, bytes as usize)
            },
            None => Ok(()),
        }
    }

    /// Runs and times both passes on CUDA's own `malloc`, or the C library's.
    pub fn run_on_system_heap(&self) -> Result<Duration> {
        let (record, reverse) = self.passes(OnSystemHeap::default(), OnNull::GiveUp)?;
        let start = Instant::now();
        // SAFETY: the arrays are borrowed, and `record` makes the tapes for `reverse`.
        unsafe {
            self.run_without_heap(record)?;
            self.run_without_heap(reverse)?;
        }
        Ok(start.elapsed())
    }

    /// # Safety
    /// As for [`Runner::run_async`].
    unsafe fn run_without_heap(&self, pass: impl Entry) -> Result<()> {
        let stream = Stream::default_on(self.runner.device());
        // SAFETY: passed on to the caller.
        unsafe { self.runner.run_async(&stream, self.threads, pass) }?;
        stream.synchronize()
    }

    /// Also wipes the gradients, so that an earlier run's cannot pass for this one's.
    fn passes<M: Copy>(&self, memory: M, on_null: OnNull) -> Result<(Record<M>, Reverse<M>)> {
        let (gradients, tapes) = (&self.gradients, array(&self.tapes));
        // SAFETY: the buffer is ours, and no pass is running.
        unsafe { gradients.device().fill(gradients.address(), 0, gradients.bytes()) }?;
        let record = Record { inputs: array(&self.inputs), tapes, on_null, memory };
        let reverse = Reverse { tapes, gradients: array(gradients), memory };
        Ok((record, reverse))
    }

    /// How many gradients of the last run differ from the reference.
    pub fn wrong_gradients(&self) -> Result<usize> {
        let pairs = self.inputs.to_vec()?.into_iter().zip(self.gradients.to_vec()?);
        let is_right = |(input, gradient): (f64, f64)| {
            (gradient / reference_gradient(input) - 1.0).abs() < 1e-6
        };
        Ok(pairs.filter(|&pair| !is_right(pair)).count())
    }
}

/// By central differences, which share neither the tape nor the slope's formula with the kernel.
fn reference_gradient(input: f64) -> f64 {
    const NUDGE: f64 = 1e-5;

    let last_value = |first| (0..STEPS).fold(first, |x, _| advance(x));
    (last_value(input + NUDGE) - last_value(input - NUDGE)) / (2.0 * NUDGE)
}
