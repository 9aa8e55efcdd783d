//! Reverse-mode differentiation, as a compiler emits it: the forward pass records every step in
//! a buffer that doubles, and the reverse pass reads that tape and frees it.

use super::{Array, LinkedHeap, Workload, kernel_entry};

pub const STEPS: usize = 100;
const STEP_LENGTH: f64 = 0.02;

/// One Euler step of logistic growth.
pub fn advance(x: f64) -> f64 {
    x + STEP_LENGTH * x * (1.0 - x)
}

fn slope_of_advance(x: f64) -> f64 {
    1.0 + STEP_LENGTH * (1.0 - 2.0 * x)
}

/// Where tapes come from.
pub trait TapeMemory: Copy + Send + Sync {
    /// # Safety
    /// The memory is alive.
    unsafe fn allocate(self, values: usize) -> *mut f64;

    /// # Safety
    /// The tape is null, or came from `allocate` and is not used again.
    unsafe fn release(self, tape: *mut f64);
}

/// A warpslab heap, by its raw view.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct OnHeap(pub u64);

impl TapeMemory for OnHeap {
    unsafe fn allocate(self, values: usize) -> *mut f64 {
        // SAFETY: passed on to the caller.
        unsafe { LinkedHeap::from_raw(self.0).malloc(values * size_of::<f64>()).cast() }
    }

    unsafe fn release(self, tape: *mut f64) {
        // SAFETY: passed on to the caller.
        unsafe { LinkedHeap::from_raw(self.0).free(tape.cast()) }
    }
}

/// CUDA's own `malloc` on the GPU, and the C library's on the CPU.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct OnSystemHeap {
    /// C has no empty structs.
    _unused: u64,
}

unsafe extern "C" {
    fn malloc(size: usize) -> *mut core::ffi::c_void;
    fn free(chunk: *mut core::ffi::c_void);
}

impl TapeMemory for OnSystemHeap {
    unsafe fn allocate(self, values: usize) -> *mut f64 {
        // SAFETY: any size will do.
        unsafe { malloc(values * size_of::<f64>()).cast() }
    }

    unsafe fn release(self, tape: *mut f64) {
        // SAFETY: passed on to the caller.
        unsafe { free(tape.cast()) }
    }
}

/// What the forward pass does when an allocation fails.
#[derive(Clone, Copy, PartialEq)]
#[repr(u64)]
pub enum OnNull {
    /// Writes through it and faults, as generated code does. That ends a CPU process.
    Fault,
    /// Leaves the thread with no tape, and so with a NaN for its gradient.
    GiveUp,
}

/// The forward pass: takes [`STEPS`] steps from each input, and leaves a tape.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Record<Memory> {
    pub inputs: Array<f64>,
    pub tapes: Array<u64>,
    pub on_null: OnNull,
    pub memory: Memory,
}

kernel_entry!(warpslab_tape_record, Record<OnHeap>);
kernel_entry!(warpslab_system_tape_record, Record<OnSystemHeap>);

impl<Memory: TapeMemory> Workload for Record<Memory> {
    unsafe fn run(&self, thread: u64) {
        let (mut tape, mut capacity) = (core::ptr::null_mut::<f64>(), 0);
        // SAFETY: the thread has its own elements, and `step < capacity`. A null is written
        // through only on request, and with volatile stores, so that the hardware faults.
        unsafe {
            let mut x = self.inputs.get(thread);
            for step in 0..STEPS {
                if step == capacity {
                    capacity = (capacity * 2).max(1);
                    let old = tape;
                    tape = self.memory.allocate(capacity);
                    if tape.is_null() && self.on_null == OnNull::GiveUp {
                        self.memory.release(old);
                        break;
                    }
                    (0..step).for_each(|i| tape.wrapping_add(i).write_volatile(*old.add(i)));
                    self.memory.release(old);
                }
                tape.wrapping_add(step).write_volatile(x);
                x = advance(x);
            }
            self.tapes.set(thread, tape as u64);
        }
    }
}

/// The reverse pass: the derivative of each thread's last value by its input.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Reverse<Memory> {
    pub tapes: Array<u64>,
    pub gradients: Array<f64>,
    pub memory: Memory,
}

kernel_entry!(warpslab_tape_reverse, Reverse<OnHeap>);
kernel_entry!(warpslab_system_tape_reverse, Reverse<OnSystemHeap>);

impl<Memory: TapeMemory> Workload for Reverse<Memory> {
    unsafe fn run(&self, thread: u64) {
        // SAFETY: the thread has its own elements, and its tape is null or has `STEPS` values.
        unsafe {
            let tape = self.tapes.get(thread) as *mut f64;
            let slopes = (0..STEPS).rev().map(|step| slope_of_advance(*tape.add(step)));
            let gradient = match tape.is_null() {
                true => f64::NAN,
                false => slopes.product(),
            };
            self.memory.release(tape);
            self.gradients.set(thread, gradient);
        }
    }
}
