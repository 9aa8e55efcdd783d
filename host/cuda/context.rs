//! A card's primary context, which warpslab shares with the CUDA runtime and other libraries.

use std::{
    ffi::{CStr, c_int},
    marker::PhantomData,
    ptr,
};

use super::driver::{self, Handle};
use crate::{
    device::DeviceFacts,
    error::{Error, Result},
};

/// Volta brought the memory model that the allocator rests on; Turing is CUDA 13's oldest target.
const OLDEST_COMPUTE_CAPABILITY: (u32, u32) = (7, 5);

/// The stack that CUDA gives a thread when the compiler could not work out its need.
const DEFAULT_STACK_BYTES: usize = 1024;
/// `WARPSLAB_STACK_BYTES` of `warpslab.h`.
const ALLOCATOR_STACK_BYTES: usize = 1280;

/// `CUdevice_attribute`.
#[derive(Clone, Copy)]
pub(crate) enum Attribute {
    Multiprocessors = 16,
    ComputeCapabilityMajor = 75,
    ComputeCapabilityMinor = 76,
    VirtualMemory = 102,
    RdmaWithVirtualMemory = 110,
}

/// One reference to a primary context.
#[derive(Debug)]
pub(crate) struct Context {
    pub ordinal: u32,
    pub device: c_int,
    handle: Handle,
}

// SAFETY: the driver lets any thread use a context.
unsafe impl Send for Context {}
// SAFETY: as above, also at the same time.
unsafe impl Sync for Context {}

/// Starts the driver and counts its cards.
pub(crate) fn count_gpus() -> Result<u32> {
    /// A stub library, a driver that does not match its kernel module, or no card.
    const NO_GPU_CODES: [i32; 4] = [34, 35, 100, 803];

    // SAFETY: the flags must be 0.
    unsafe { driver::cuInit(0) }.map_err(|error| match error.cuda_code() {
        Some(code) if NO_GPU_CODES.contains(&code) => Error::NoGpu(error.to_string()),
        _ => error,
    })?;
    let mut count = 0;
    // SAFETY: writes one integer.
    unsafe { driver::cuDeviceGetCount(&mut count) }?;
    Ok(count as u32)
}

impl Context {
    pub fn retain(ordinal: u32) -> Result<Self> {
        let count = count_gpus()?;
        if ordinal >= count {
            return Err(Error::NoSuchGpu { ordinal, count });
        }
        let (mut device, mut handle) = (0, ptr::null_mut());
        // SAFETY: each call writes one local.
        unsafe {
            driver::cuDeviceGet(&mut device, ordinal as c_int)?;
            driver::cuDevicePrimaryCtxRetain(&mut handle, device)?;
        }
        let context = Self { ordinal, device, handle };
        check_supported(&context.name()?, context.compute_capability()?)?;
        // On a card too full for it, kernels whose need is known still run.
        let _ = context.reserve_stack(0);
        Ok(context)
    }

    /// Raises each thread's stack to `frame_bytes`, CUDA's default and the allocator's need together.
    ///
    /// CUDA leaves a kernel's callees out of its stack if it recurses or calls through pointers.
    pub fn reserve_stack(&self, frame_bytes: usize) -> Result<()> {
        const STACK_SIZE: u32 = 0;

        let _entered = self.enter()?;
        let (wanted, mut bytes) = (frame_bytes + DEFAULT_STACK_BYTES + ALLOCATOR_STACK_BYTES, 0);
        // SAFETY: the calls write one integer, or nothing.
        unsafe {
            driver::cuCtxGetLimit(&mut bytes, STACK_SIZE)?;
            if bytes < wanted {
                // The change waits for running kernels too, but might lock out their growth.
                driver::cuCtxSynchronize()?;
                driver::cuCtxSetLimit(STACK_SIZE, wanted)?;
            }
        }
        Ok(())
    }

    /// Makes this the thread's context until the guard drops, then restores the caller's own.
    pub fn enter(&self) -> Result<Entered<'_>> {
        // SAFETY: the handle is retained.
        unsafe { driver::cuCtxPushCurrent_v2(self.handle) }?;
        Ok(Entered(PhantomData))
    }

    pub fn attribute(&self, attribute: Attribute) -> Result<u32> {
        let mut value = 0;
        // SAFETY: writes one integer.
        unsafe { driver::cuDeviceGetAttribute(&mut value, attribute as u32, self.device) }?;
        Ok(value as u32)
    }

    pub fn name(&self) -> Result<String> {
        let mut name = [0u8; 256];
        // SAFETY: writes at most 255 bytes, which leaves a terminator.
        unsafe { driver::cuDeviceGetName(name.as_mut_ptr().cast(), 255, self.device) }?;
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
        Ok(name.to_string_lossy().into_owned())
    }

    fn compute_capability(&self) -> Result<(u32, u32)> {
        Ok((
            self.attribute(Attribute::ComputeCapabilityMajor)?,
            self.attribute(Attribute::ComputeCapabilityMinor)?,
        ))
    }

    pub fn facts(&self) -> Result<DeviceFacts> {
        let _entered = self.enter()?;
        let (mut free, mut total, mut version) = (0, 0, 0);
        // SAFETY: each call writes locals.
        unsafe {
            driver::cuMemGetInfo_v2(&mut free, &mut total)?;
            driver::cuDriverGetVersion(&mut version)?;
        }
        let version = version as u32;
        Ok(DeviceFacts {
            name: self.name()?,
            compute_capability: Some(self.compute_capability()?),
            driver_version: Some((version / 1000, version % 1000 / 10)),
            multiprocessors: self.attribute(Attribute::Multiprocessors)?,
            total_bytes: total as u64,
            free_bytes: free as u64,
        })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: pairs with the retain. It fails only once the driver has shut down.
        let _ = unsafe { driver::cuDevicePrimaryCtxRelease_v2(self.device) };
    }
}

/// Proof that a context is current. It stays on its thread.
pub(crate) struct Entered<'context>(PhantomData<(&'context Context, Handle)>);

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        // SAFETY: pairs with the push in `enter`.
        let _ = unsafe { driver::cuCtxPopCurrent_v2(&mut ptr::null_mut()) };
    }
}

fn check_supported(name: &str, (major, minor): (u32, u32)) -> Result<()> {
    if (major, minor) >= OLDEST_COMPUTE_CAPABILITY {
        return Ok(());
    }
    let (oldest_major, oldest_minor) = OLDEST_COMPUTE_CAPABILITY;
    Err(Error::Unsupported {
        device: name.into(),
        reason: format!(
            "its compute capability is {major}.{minor}, \
             and warpslab needs {oldest_major}.{oldest_minor} or later"
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::{ALLOCATOR_STACK_BYTES, check_supported};

    #[test]
    fn the_header_gives_the_same_stack() {
        let definition = format!("#define WARPSLAB_STACK_BYTES {ALLOCATOR_STACK_BYTES}\n");
        assert!(include_str!("../../include/warpslab.h").contains(&definition));
    }

    #[test]
    fn an_old_card_is_refused_by_name() {
        let error = check_supported("Tesla P100", (6, 0)).unwrap_err();
        let message = error.to_string();
        assert!(["Tesla P100", "6.0", "7.5"].iter().all(|part| message.contains(part)));
        assert!(check_supported("Tesla T4", (7, 5)).is_ok());
        assert!(check_supported("NVIDIA A100", (8, 0)).is_ok());
    }
}
