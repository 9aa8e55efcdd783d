//! `warpslab_options`.

use std::{ffi::c_void, time::Duration};

use bytemuck::{Pod, Zeroable};

use super::sized;
use crate::{Device, Error, Heap, Result};

const DEVICE_CPU: i32 = -1;

const FIXED: u32 = 1 << 0;
const TRAP_ON_FAILURE: u32 = 1 << 1;
const CHECKED: u32 = 1 << 2;
const KNOWN_FLAGS: u32 = FIXED | TRAP_ON_FAILURE | CHECKED;

/// The struct's size in the first release.
const LEAST_BYTES: usize = 40;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Options {
    struct_bytes: u64,
    device: i32,
    flags: u32,
    limit_bytes: u64,
    cache_cap_bytes: u64,
    buffer: u64,
    reserve_bytes: u64,
    growth_timeout_ms: u64,
}

/// # Safety
/// `options` is null, or points to a `warpslab_options` that meets the header's terms.
pub(super) unsafe fn build_heap(options: *const c_void) -> Result<Heap> {
    let options = match options.is_null() {
        true => Options::default(),
        // SAFETY: passed on to the caller.
        false => unsafe { sized::read(options, LEAST_BYTES, "warpslab_options") }?,
    };
    if options.flags & !KNOWN_FLAGS != 0 {
        let message = format!("unknown flags {:#x}", options.flags & !KNOWN_FLAGS);
        return Err(Error::InvalidArgument(message));
    }
    let device = match options.device {
        DEVICE_CPU => Device::cpu(),
        ordinal => Device::gpu(gpu_ordinal(ordinal)?)?,
    };

    let mut builder = Heap::builder(&device);
    if options.limit_bytes != 0 {
        builder = builder.limit(options.limit_bytes);
    }
    if options.cache_cap_bytes != 0 {
        builder = builder.cache_cap(options.cache_cap_bytes);
    }
    if options.reserve_bytes != 0 {
        builder = builder.reserve(options.reserve_bytes);
    }
    if options.growth_timeout_ms != 0 {
        builder = builder.growth_timeout(Duration::from_millis(options.growth_timeout_ms));
    }
    if options.flags & FIXED != 0 {
        builder = builder.fixed();
    }
    if options.flags & TRAP_ON_FAILURE != 0 {
        builder = builder.trap_on_failure(true);
    }
    if options.flags & CHECKED != 0 {
        builder = builder.checked(true);
    }
    match options.buffer {
        0 => builder.build(),
        buffer => {
            // A framework's queued work, such as zeroing the buffer, would overwrite the metadata.
            device.synchronize()?;
            // SAFETY: the caller lends this memory for the heap's lifetime.
            unsafe { builder.build_over(buffer, options.limit_bytes) }
        }
    }
}

pub(super) fn gpu_ordinal(device: i32) -> Result<u32> {
    u32::try_from(device)
        .map_err(|_| Error::InvalidArgument(format!("device {device} is not a CUDA ordinal")))
}
