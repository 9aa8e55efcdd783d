//! A CUDA context, which warpslab shares with the CUDA runtime and other libraries.

use std::{
    ffi::{CStr, c_int, c_uint},
    marker::PhantomData,
    ptr,
    sync::{
        Once,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use super::facts::DeviceFacts;
use crate::{
    driver::{self, Handle},
    error::{CudaError, Error, Result},
};

/// Volta brought the memory model that the allocator rests on; Turing is CUDA 13's oldest target.
const OLDEST_COMPUTE_CAPABILITY: (u32, u32) = (7, 5);

/// One reference to a primary context, or any context on loan.
#[derive(Debug)]
pub(crate) struct Context {
    pub ordinal: u32,
    pub device: c_int,
    handle: Handle,
    retained: bool,
    /// Then a library that we know nothing of may release its last reference at any time.
    pub is_lent_primary: bool,
    /// Whether a heap's handle has gone to the program. `stack` explains it.
    pub(super) has_lent_a_heap: Once,
    /// Relaxed: it guards no memory of ours, and whoever sets it goes on to drop what used it.
    lost: AtomicBool,
}

// SAFETY: the driver lets any thread use a context.
unsafe impl Send for Context {}
// SAFETY: as above, also at the same time.
unsafe impl Sync for Context {}

/// Starts the driver and counts its cards.
pub(crate) fn count_gpus() -> Result<u32> {
    /// The runtime's `cudaErrorInsufficientDriver`, for which `cuda.h` has no name.
    const INSUFFICIENT_DRIVER: i32 = 35;
    /// A stub library, a driver that does not match its kernel module, or no card.
    const NO_GPU_CODES: [i32; 4] = [
        driver::CUDA_ERROR_STUB_LIBRARY,
        INSUFFICIENT_DRIVER,
        driver::CUDA_ERROR_NO_DEVICE,
        driver::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH,
    ];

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

/// A number for a context that the process never uses again, even after a reset.
///
/// # Safety
/// The context is alive.
#[cfg(feature = "c-api")]
pub(crate) unsafe fn id_of(context: Handle) -> Result<u64> {
    let mut id = 0;
    // SAFETY: writes one integer. The caller vouches for the handle.
    unsafe { driver::cuCtxGetId(context, &mut id) }?;
    Ok(id)
}

/// Whether the context with this number is the GPU's primary one. This does not start that.
#[cfg(feature = "c-api")]
pub(crate) fn is_primary(ordinal: u32, id: u64) -> bool {
    // SAFETY: the handle is retained during the call.
    let id_of_primary = |primary: Context| unsafe { id_of(primary.handle) }.ok();
    Context::retain_if_active(ordinal).and_then(id_of_primary) == Some(id)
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
        Self::new(device, handle, true).if_supported()
    }

    /// As [`Self::retain`], but this does not start the context.
    fn retain_if_active(ordinal: u32) -> Option<Self> {
        let (mut flags, mut active) = (0, 0);
        // SAFETY: writes two integers.
        unsafe { driver::cuDevicePrimaryCtxGetState(ordinal as c_int, &mut flags, &mut active) }
            .ok()?;
        if active == 0 { None } else { Self::retain(ordinal).ok() }
    }

    /// Runs `work` on a thread that the program does not know of, unless the context has ended. A
    /// plug-in that is unloaded would otherwise destroy it under our calls.
    pub fn while_alive<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        let _held =
            if self.is_lent_primary { Some(Self::retain_if_active(self.ordinal)?) } else { None };
        Some(work())
    }

    fn new(device: c_int, handle: Handle, retained: bool) -> Self {
        // A `CUdevice` is its ordinal.
        let (ordinal, has_lent_a_heap, lost) = (device as u32, Once::new(), false.into());
        Self { ordinal, device, handle, retained, is_lent_primary: false, has_lent_a_heap, lost }
    }

    /// A context that stays its owner's to destroy.
    ///
    /// # Safety
    /// The context is alive. If it ends first, the result is only marked lost and dropped.
    #[cfg(feature = "c-api")]
    pub unsafe fn borrow(handle: Handle) -> Result<Self> {
        let mut device = 0;
        // SAFETY: the caller vouches for the handle, and each call writes at most one local.
        unsafe {
            driver::cuCtxPushCurrent_v2(handle)?;
            let _entered = Entered(PhantomData);
            driver::cuCtxGetDevice(&mut device)?;
        }
        let mut context = Self::new(device, handle, false);
        // SAFETY: as above.
        context.is_lent_primary = is_primary(context.ordinal, unsafe { id_of(handle) }?);
        context.if_supported()
    }

    fn if_supported(self) -> Result<Self> {
        check_supported(&self.name()?, self.compute_capability()?)?;
        Ok(self)
    }

    /// Records that the context was destroyed or reset. Its handle may by now name another.
    #[cfg(feature = "c-api")]
    pub fn mark_lost(&self) {
        self.lost.store(true, Relaxed);
    }

    pub fn is_lost(&self) -> bool {
        self.lost.load(Relaxed)
    }

    /// Makes this the thread's context until the guard drops, then restores the caller's own.
    pub fn enter(&self) -> Result<Entered<'_>> {
        if self.is_lost() {
            let description = "because the context was destroyed or reset".into();
            let (call, code) = ("cuCtxPushCurrent", driver::CUDA_ERROR_CONTEXT_IS_DESTROYED);
            return Err(CudaError { call, code, description }.into());
        }
        // SAFETY: the handle is retained, or its lender keeps it alive.
        unsafe { driver::cuCtxPushCurrent_v2(self.handle) }?;
        Ok(Entered(PhantomData))
    }

    /// Waits for the work queued so far, but only for a while. It ends any capture in the context.
    pub fn is_busy_after(&self, patience: Duration) -> bool {
        let (deadline, mut event) = (Instant::now() + patience, ptr::null_mut());
        let Ok(_entered) = self.enter() else { return false };
        // SAFETY: the context is alive, and the event is this call's own.
        unsafe {
            if driver::cuEventCreate(&mut event, driver::CU_EVENT_DISABLE_TIMING).is_err() {
                return false;
            }
            // A driver older than CUDA 12.5 can mark only the default stream and those that it waits for.
            let _ = driver::cuCtxRecordEvent(self.handle, event)
                .or_else(|_| driver::cuEventRecord(event, ptr::null_mut()));
            let is_busy = || {
                driver::cuEventQuery(event)
                    .is_err_and(|e| e.cuda_code() == Some(driver::CUDA_ERROR_NOT_READY))
            };
            while is_busy() && Instant::now() < deadline {
                thread::sleep(Duration::from_millis(1));
            }
            let is_busy = is_busy();
            let _ = driver::cuEventDestroy_v2(event);
            is_busy
        }
    }

    pub fn attribute(&self, attribute: c_uint) -> Result<u32> {
        let mut value = 0;
        // SAFETY: writes one integer.
        unsafe { driver::cuDeviceGetAttribute(&mut value, attribute, self.device) }?;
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
            self.attribute(driver::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            self.attribute(driver::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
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
            multiprocessors: self.attribute(driver::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            total_bytes: total as u64,
            free_bytes: free as u64,
        })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if self.retained && !self.is_lost() {
            // SAFETY: pairs with the retain. It fails only once the driver has shut down.
            let _ = unsafe { driver::cuDevicePrimaryCtxRelease_v2(self.device) };
        }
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
    use super::check_supported;

    #[test]
    fn an_old_card_is_refused_by_name() {
        let error = check_supported("Tesla P100", (6, 0)).unwrap_err();
        let message = error.to_string();
        assert!(["Tesla P100", "6.0", "7.5"].iter().all(|part| message.contains(part)));
        assert!(check_supported("Tesla T4", (7, 5)).is_ok());
        assert!(check_supported("NVIDIA A100", (8, 0)).is_ok());
    }
}
