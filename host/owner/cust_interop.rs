//! Heaps for programs that load and launch their kernels with `cust`.

use std::ffi::CString;

use bytemuck::Pod;
use cust::memory::{CopyDestination, DeviceCopy};

use super::{GpuHeapRef, Heap};
use crate::{
    driver::{self, Device, Stream},
    error::{CudaError, Error, Result},
    launch::{
        binding::{self, Constants},
        module::DEFAULT_HEAP_SYMBOL,
    },
};

// SAFETY: it is one word, which names memory of the GPU.
unsafe impl DeviceCopy for GpuHeapRef<'_> {}

impl Heap {
    /// As [`Heap::bind`], for a module that `cust` loaded in the device's primary context.
    ///
    /// Rust kernels get the stack that they need, and [`Heap::synchronize`] quotes their panics.
    /// The need is what `PtxBuilder` or `warpslab_build::declare_stack` wrote in the PTX. A stack
    /// limit that the program set before stays, with the allocator's 1280 bytes added.
    pub fn bind_cust(&self, module: &cust::module::Module) -> Result<()> {
        let _entered = self.device().gpu_context("it has no modules")?.enter()?;
        constant::<u64>(module, DEFAULT_HEAP_SYMBOL)?;
        binding::adopt(self.device(), module)?;
        self.device().try_to_reserve_stack_share();
        module.set(DEFAULT_HEAP_SYMBOL, self.storage().handle())?;
        // The copies may still be on their way, and other streams would not wait for them.
        Stream::default_on(self.device()).synchronize()
    }
}

impl Stream {
    /// Borrows a stream of `cust`.
    ///
    /// # Safety
    /// The stream belongs to the device's primary context and outlives the result.
    pub unsafe fn from_cust(device: &Device, stream: &cust::stream::Stream) -> Self {
        // SAFETY: passed on to the caller.
        unsafe { Self::from_raw(device, stream.as_inner().cast()) }
    }
}

/// Any plain value, for `cust` to copy.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Plain<T>(T);

// SAFETY: a `Pod` holds no reference.
unsafe impl<T: Pod> DeviceCopy for Plain<T> {}

/// The crates.io release of `cust` keeps a module's handle to itself, so this goes through its calls.
impl Constants for cust::module::Module {
    fn get<T: Pod>(&self, name: &str) -> Result<Option<T>> {
        let mut value = Plain(T::zeroed());
        match constant(self, name) {
            Err(Error::MissingSymbol { .. }) => return Ok(None),
            found => {
                found?.copy_to(&mut value).map_err(|error| from_cust("cuMemcpyDtoH", error))?
            }
        }
        Ok(Some(value.0))
    }

    fn set(&self, name: &str, value: u64) -> Result<()> {
        let copied = constant(self, name)?.copy_from(&Plain(value));
        Ok(copied.map_err(|error| from_cust("cuMemcpyHtoD", error))?)
    }
}

fn constant<'module, T: Pod>(
    module: &'module cust::module::Module,
    name: &str,
) -> Result<cust::module::Symbol<'module, Plain<T>>> {
    module.get_global(&CString::new(name).unwrap_or_default()).map_err(|error| {
        match from_cust("cuModuleGetGlobal", error) {
            cause if cause.code == driver::CUDA_ERROR_NOT_FOUND => {
                Error::MissingSymbol { name: name.into(), cause }
            }
            other => other.into(),
        }
    })
}

fn from_cust(call: &'static str, error: cust::error::CudaError) -> CudaError {
    CudaError { call, code: error as i32, description: error.to_string() }
}
