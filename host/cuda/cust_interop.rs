//! Heaps for programs that load and launch their kernels with `cust`.

use cust::memory::CopyDestination;

use super::{code::version, module::DEFAULT_HEAP_SYMBOL, stack, stream::Stream};
use crate::{
    device::Device,
    error::{CudaError, Error, Result},
    heap::Heap,
};

impl Heap {
    /// As [`Heap::bind`], for a module that `cust` loaded in the device's primary context.
    pub fn bind_cust(&self, module: &cust::module::Module) -> Result<()> {
        let _entered = self.device().gpu_context("it has no modules")?.enter()?;
        let name = std::ffi::CString::new(DEFAULT_HEAP_SYMBOL).unwrap_or_default();
        let mut variable =
            module.get_global::<u64>(&name).map_err(|error| Error::MissingSymbol {
                name: DEFAULT_HEAP_SYMBOL.into(),
                cause: from_cust("cuModuleGetGlobal", error),
            })?;
        version::check("the module", version_of(module)?)?;
        stack::try_to_reserve(self.device());
        variable.copy_from(&self.handle()).map_err(|error| from_cust("cuMemcpyHtoD", error))?;
        // The copy may still be on its way, and other streams would not wait for it.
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

fn version_of(module: &cust::module::Module) -> Result<Option<u32>> {
    let (name, mut version) = (std::ffi::CString::new(version::SYMBOL).unwrap_or_default(), 0);
    match module.get_global::<u32>(&name).and_then(|variable| variable.copy_to(&mut version)) {
        Ok(()) => Ok(Some(version)),
        Err(cust::error::CudaError::NotFound) => Ok(None),
        Err(error) => Err(from_cust("cuModuleGetGlobal", error).into()),
    }
}

fn from_cust(call: &'static str, error: cust::error::CudaError) -> CudaError {
    CudaError { call, code: error as i32, description: error.to_string() }
}
