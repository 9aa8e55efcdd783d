//! Where a heap lives: a GPU, or the CPU standing in for one.

use std::{ptr, sync::Arc};

use bytemuck::Pod;

use super::{
    context::{Context, Entered, count_gpus},
    facts::DeviceFacts,
    stack,
};
use crate::{
    driver,
    error::{Error, Result},
};

/// A GPU's primary context, or the CPU. Clones share the context.
///
/// Calls leave the thread's current CUDA context as they found it.
#[derive(Clone, Debug)]
pub struct Device(Option<Arc<Context>>);

impl Device {
    /// The GPU with this CUDA ordinal. A card older than compute capability 7.5 is refused.
    /// The driver is loaded at first use, so a program starts without one, and gets `Error::NoGpu`
    /// here.
    pub fn gpu(ordinal: u32) -> Result<Self> {
        Ok(Self(Some(Arc::new(Context::retain(ordinal)?))))
    }

    /// The GPU of a context that stays its owner's to destroy.
    ///
    /// # Safety
    /// As for [`Context::borrow`].
    #[cfg(feature = "c-api")]
    pub(crate) unsafe fn borrowing(context: driver::Handle) -> Result<Self> {
        // SAFETY: passed on to the caller.
        Ok(Self(Some(Arc::new(unsafe { Context::borrow(context) }?))))
    }

    /// The CPU: heaps lie in ordinary memory, and threads run the same allocator.
    pub fn cpu() -> Self {
        Self(None)
    }

    /// How many GPUs the driver finds, or [`Error::NoGpu`].
    pub fn gpu_count() -> Result<u32> {
        count_gpus()
    }

    /// The CUDA ordinal, or `None` for the CPU.
    pub fn ordinal(&self) -> Option<u32> {
        self.context().map(|context| context.ordinal)
    }

    /// Whether this is a GPU.
    pub fn is_gpu(&self) -> bool {
        self.0.is_some()
    }

    /// What the device is, and how much memory it has free now.
    pub fn facts(&self) -> Result<DeviceFacts> {
        self.context().map_or_else(DeviceFacts::of_cpu, Context::facts)
    }

    /// Waits for all work on every stream of the GPU. Does nothing on the CPU.
    pub fn synchronize(&self) -> Result<()> {
        match self.enter()? {
            // SAFETY: takes no arguments.
            Some(_entered) => unsafe { driver::cuCtxSynchronize() },
            None => Ok(()),
        }
    }

    /// Gives each of the GPU's threads a stack of at least `bytes`, for kernels that recurse deeply
    /// or through trait objects. It does nothing on the CPU.
    ///
    /// Raising the limit waits for running kernels, and takes memory for every thread that the GPU
    /// can hold at once: 264 MiB for each KiB on an H100.
    pub fn reserve_stack(&self, bytes: usize) -> Result<()> {
        // The driver refuses far less than this.
        let bytes = bytes.min(u32::MAX as usize);
        self.context().map_or(Ok(()), |context| stack::reserve(context, bytes))
    }

    /// Copies `count` values to the host, after the work on the default stream.
    ///
    /// # Safety
    /// The range is memory of this device, such as a live chunk, and nothing is writing it.
    pub unsafe fn read<T: Pod>(&self, address: u64, count: usize) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); count];
        let to: &mut [u8] = bytemuck::cast_slice_mut(&mut values);
        // SAFETY: `values` has room; the caller vouches for the source.
        unsafe { self.read_into(address, to.as_mut_ptr(), to.len()) }?;
        Ok(values)
    }

    /// # Safety
    /// As for [`Self::read`], and the host has room at `to`.
    pub(crate) unsafe fn read_into(&self, address: u64, to: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe {
            self.transfer(
                bytes,
                || driver::cuMemcpyDtoH_v2(to.cast(), address, bytes),
                || ptr::copy_nonoverlapping(host_pointer(address), to, bytes),
            )
        }
    }

    /// Whether kernels can use both ends of a range that is not empty. On the CPU that is unknown,
    /// and taken to be so.
    pub(crate) fn reaches(&self, address: u64, bytes: u64) -> Result<bool> {
        let Some(_entered) = self.enter()? else { return Ok(true) };
        for end in [address, address.saturating_add(bytes - 1)] {
            let mut mapped = 0u64;
            // SAFETY: writes one address.
            match unsafe {
                driver::cuPointerGetAttribute(
                    (&raw mut mapped).cast(),
                    driver::CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                    end,
                )
            } {
                Err(error) if error.cuda_code() == Some(driver::CUDA_ERROR_INVALID_VALUE) => {
                    return Ok(false);
                }
                result => result?,
            }
        }
        Ok(true)
    }

    /// Copies values from the host, after the work on the default stream.
    ///
    /// # Safety
    /// The range is memory of this device that the caller owns, and nothing else is using it.
    pub unsafe fn write<T: Pod>(&self, address: u64, values: &[T]) -> Result<()> {
        let from: &[u8] = bytemuck::cast_slice(values);
        // SAFETY: the caller vouches for the destination.
        unsafe {
            self.transfer(
                from.len(),
                || driver::cuMemcpyHtoD_v2(address, from.as_ptr().cast(), from.len()),
                || ptr::copy_nonoverlapping(from.as_ptr(), host_pointer(address), from.len()),
            )
        }
    }

    /// Sets `bytes` bytes to `byte`.
    ///
    /// # Safety
    /// As for [`Self::write`].
    pub(crate) unsafe fn fill(&self, address: u64, byte: u8, bytes: u64) -> Result<()> {
        let bytes = bytes as usize;
        // SAFETY: the caller vouches for the destination.
        unsafe {
            self.transfer(
                bytes,
                || driver::cuMemsetD8_v2(address, byte, bytes),
                || host_pointer(address).write_bytes(byte, bytes),
            )
        }
    }

    /// Runs this device's form of a copy to its end.
    fn transfer(
        &self,
        bytes: usize,
        on_gpu: impl FnOnce() -> Result<()>,
        on_cpu: impl FnOnce(),
    ) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        let Some(_entered) = self.enter()? else {
            on_cpu();
            return Ok(());
        };
        on_gpu()?;
        // The driver's "synchronous" writes may return early, and other streams would not wait.
        // SAFETY: null is the default stream.
        unsafe { driver::cuStreamSynchronize(ptr::null_mut()) }
    }

    pub(crate) fn context(&self) -> Option<&Context> {
        self.0.as_deref()
    }

    /// Call it before a heap's handle goes to the program, which may pass it to any kernel.
    pub(crate) fn before_lending_a_heap(&self) {
        if let Some(context) = &self.0 {
            stack::before_lending_a_heap(context);
        }
    }

    /// Adds the allocator's share to the stack limit, or says why it cannot.
    pub(crate) fn try_to_reserve_stack_share(&self) {
        self.context().map(stack::reserve_or_say);
    }

    /// The context, or an error that gives `reason` why the CPU will not do.
    pub(crate) fn gpu_context(&self, reason: &str) -> Result<&Context> {
        self.context().ok_or_else(|| Error::Unsupported {
            device: "the CPU device".into(),
            reason: reason.into(),
        })
    }

    /// Makes a GPU's context current. Gives `None` on the CPU.
    pub(crate) fn enter(&self) -> Result<Option<Entered<'_>>> {
        self.context().map(Context::enter).transpose()
    }

    pub(crate) fn expect_same(&self, other: &Self, what: &str) -> Result<()> {
        if self.ordinal() == other.ordinal() {
            return Ok(());
        }
        let message = format!("{what} are on different devices: {self} and {other}");
        Err(Error::InvalidArgument(message))
    }
}

impl std::fmt::Display for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.ordinal() {
            Some(ordinal) => write!(f, "GPU {ordinal}"),
            None => f.write_str("the CPU"),
        }
    }
}

/// An address of the CPU device, as a pointer.
pub(crate) fn host_pointer(address: u64) -> *mut u8 {
    ptr::with_exposed_provenance_mut(address as usize)
}
