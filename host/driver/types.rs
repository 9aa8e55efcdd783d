//! The handles and structs that the driver's functions take.

use std::ffi::{c_int, c_uint, c_void};

/// A context, stream, event, module, function or link state.
pub(crate) type Handle = *mut c_void;

/// `CUhostFn`.
pub(crate) type Callback = unsafe extern "C" fn(data: *mut c_void);

/// `CUmemLocation`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Location {
    pub kind: c_uint,
    pub id: c_int,
}

/// `CUmemAllocationProp`.
#[repr(C)]
pub(crate) struct AllocationProperties {
    pub kind: c_uint,
    pub handle_types: c_uint,
    pub location: Location,
    pub win32_metadata: *mut c_void,
    pub flags: u64,
}

impl AllocationProperties {
    /// The second byte of `flags`.
    pub const RDMA_CAPABLE: u64 = 1 << 8;
}

/// `CUmemPoolProps`.
#[repr(C)]
pub(crate) struct PoolProperties {
    pub kind: c_uint,
    pub handle_types: c_uint,
    pub location: Location,
    pub defaults: [u64; 9],
}

/// `CUDA_MEMCPY2D`.
#[repr(C)]
pub(crate) struct Copy2d {
    pub from: Rows,
    pub to: Rows,
    pub width_bytes: usize,
    pub height: usize,
}

/// One side of a [`Copy2d`].
#[derive(Default)]
#[repr(C)]
pub(crate) struct Rows {
    pub x_and_y: [usize; 2],
    pub memory_type: c_uint,
    pub host_address: usize,
    pub device_address: u64,
    pub array: usize,
    pub pitch: usize,
}

/// `CUmemAccessDesc`.
#[repr(C)]
pub(crate) struct Access {
    pub location: Location,
    pub flags: c_uint,
}
