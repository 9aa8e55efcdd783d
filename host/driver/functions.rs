//! The driver functions that warpslab calls, each returning a typed error.
//!
//! All are looked up in `libcuda.so.1` at the first call of any, so a program starts on a machine with
//! no driver, and an old driver fails only the calls that it lacks. A later look-up would make the
//! heaps' threads wait for the loader, whose lock a plug-in holds while it is loaded or unloaded.
//!
//! The declarations are our own, and `header_check` compares them with `cuda.h`. The crates that have
//! them do not suit. `cudarc` needs a CUDA version chosen at build time, by a feature that we would
//! impose on users who have it too, and panics at a missing function. `cust` links the driver. Both
//! declare results as an enum, in which the code of a newer driver would be undefined behaviour.

#![allow(non_snake_case, clippy::too_many_arguments)]

use std::{
    ffi::{CStr, c_char, c_int, c_uint, c_void},
    mem::transmute,
    ptr,
    sync::{LazyLock, OnceLock},
};

use libloading::Library;

use super::{
    constants::{
        CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_ILLEGAL_INSTRUCTION, CUDA_ERROR_LAUNCH_FAILED,
    },
    fault_notes,
    types::{Access, AllocationProperties, Callback, Copy2d, Handle, PoolProperties},
};
use crate::error::{CudaError, Error, Result};

/// A trap gives one of the last two.
const KERNEL_FAULTS: [i32; 3] =
    [CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_ILLEGAL_INSTRUCTION, CUDA_ERROR_LAUNCH_FAILED];

/// The address of a function of the driver.
pub(crate) fn look_up(name: &str) -> Result<*const c_void, String> {
    static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();
    // SAFETY: NVIDIA's driver is made to be loaded at run time, and is never unloaded here.
    let library = LIBRARY.get_or_init(|| unsafe { Library::new("libcuda.so.1") }.ok());
    let library = library.as_ref().ok_or("the NVIDIA driver (libcuda.so.1) is not installed")?;
    // SAFETY: only the symbol's address is taken.
    let symbol = unsafe { library.get::<*const c_void>(name) };
    symbol
        .map(|symbol| *symbol)
        .map_err(|_| format!("the NVIDIA driver is too old: it lacks {name}"))
}

/// Where a function lies, or why it is missing.
type Address = Result<usize, String>;

macro_rules! driver_functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*);)*) => {
        #[cfg(test)]
        pub(super) const ALL_FUNCTIONS: &[(&str, &[&str])] =
            &[$((stringify!($name), &[$(stringify!($type)),*])),*];

        #[cfg_attr(not(feature = "c-api"), allow(dead_code))]
        struct Addresses {
            cuGetErrorName: Address,
            cuGetErrorString: Address,
            $($name: Address,)*
        }

        static ADDRESSES: LazyLock<Addresses> = LazyLock::new(|| {
            let find = |name| look_up(name).map(|address| address.expose_provenance());
            Addresses {
                cuGetErrorName: find("cuGetErrorName"),
                cuGetErrorString: find("cuGetErrorString"),
                $($name: find(stringify!($name)),)*
            }
        });

        $(driver_functions!(@one $name($($argument: $type),*));)*
    };
    (@one $name:ident($($argument:ident: $type:ty),*)) => {
        /// # Safety
        /// The driver's own rules for this function.
        #[cfg_attr(not(feature = "c-api"), allow(dead_code))]
        pub(crate) unsafe fn $name($($argument: $type),*) -> Result<()> {
            type Signature = unsafe extern "C" fn($($type),*) -> c_int;
            let address = ADDRESSES.$name.clone().map_err(Error::NoGpu)?;
            // SAFETY: this is the signature that `cuda.h` gives the function.
            let function = unsafe { transmute::<usize, Signature>(address) };
            // SAFETY: passed on to the caller.
            match unsafe { function($($argument),*) } {
                0 => Ok(()),
                code => Err(describe(stringify!($name), code).into()),
            }
        }
    };
}

driver_functions! {
    fn cuInit(flags: c_uint);
    fn cuDriverGetVersion(version: *mut c_int);
    fn cuDeviceGetCount(count: *mut c_int);
    fn cuDeviceGet(device: *mut c_int, ordinal: c_int);
    fn cuDeviceGetName(name: *mut c_char, length: c_int, device: c_int);
    fn cuDeviceGetAttribute(value: *mut c_int, attribute: c_uint, device: c_int);
    fn cuDevicePrimaryCtxRetain(context: *mut Handle, device: c_int);
    fn cuDevicePrimaryCtxRelease_v2(device: c_int);
    fn cuDevicePrimaryCtxGetState(device: c_int, flags: *mut c_uint, active: *mut c_int);
    fn cuCtxGetCurrent(context: *mut Handle);
    fn cuCtxGetDevice(device: *mut c_int);
    fn cuCtxGetId(context: Handle, id: *mut u64);
    fn cuCtxRecordEvent(context: Handle, event: Handle);
    fn cuCtxPushCurrent_v2(context: Handle);
    fn cuCtxPopCurrent_v2(context: *mut Handle);
    fn cuCtxSynchronize();
    fn cuCtxGetLimit(value: *mut usize, limit: c_uint);
    fn cuCtxSetLimit(limit: c_uint, value: usize);

    fn cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
    fn cuMemAlloc_v2(address: *mut u64, bytes: usize);
    fn cuMemFree_v2(address: u64);
    fn cuMemcpyHtoD_v2(to: u64, from: *const c_void, bytes: usize);
    fn cuMemcpyDtoH_v2(to: *mut c_void, from: u64, bytes: usize);
    fn cuMemcpyHtoDAsync_v2(to: u64, from: *const c_void, bytes: usize, stream: Handle);
    fn cuMemcpyDtoHAsync_v2(to: *mut c_void, from: u64, bytes: usize, stream: Handle);
    fn cuMemsetD8_v2(to: u64, byte: u8, bytes: usize);
    fn cuMemsetD8Async(to: u64, byte: u8, bytes: usize, stream: Handle);
    fn cuMemHostRegister_v2(memory: *mut c_void, bytes: usize, flags: c_uint);
    fn cuMemHostUnregister(memory: *mut c_void);
    fn cuMemHostGetDevicePointer_v2(address: *mut u64, memory: *mut c_void, flags: c_uint);
    fn cuMemcpy2DAsync_v2(copy: *const Copy2d, stream: Handle);
    fn cuPointerGetAttribute(value: *mut c_void, attribute: c_uint, address: u64);

    fn cuMemGetAllocationGranularity(
        bytes: *mut usize, properties: *const AllocationProperties, option: c_uint);
    fn cuMemAddressReserve(address: *mut u64, bytes: usize, alignment: usize, at: u64, flags: u64);
    fn cuMemAddressFree(address: u64, bytes: usize);
    fn cuMemCreate(
        memory: *mut u64, bytes: usize, properties: *const AllocationProperties, flags: u64);
    fn cuMemRelease(memory: u64);
    fn cuMemMap(address: u64, bytes: usize, offset: usize, memory: u64, flags: u64);
    fn cuMemUnmap(address: u64, bytes: usize);
    fn cuMemSetAccess(address: u64, bytes: usize, access: *const Access, count: usize);

    fn cuMemPoolCreate(pool: *mut Handle, properties: *const PoolProperties);
    fn cuMemPoolDestroy(pool: Handle);
    fn cuMemPoolSetAttribute(pool: Handle, attribute: c_uint, value: *const u64);
    fn cuMemPoolTrimTo(pool: Handle, kept_bytes: usize);
    fn cuMemAllocFromPoolAsync(address: *mut u64, bytes: usize, pool: Handle, stream: Handle);
    fn cuMemFreeAsync(address: u64, stream: Handle);

    fn cuLinkCreate_v2(
        count: c_uint, options: *mut c_uint, values: *mut usize, state: *mut Handle);
    fn cuLinkAddData_v2(
        state: Handle, kind: c_uint, data: *const c_void, bytes: usize, name: *const c_char,
        count: c_uint, options: *mut c_uint, values: *mut usize);
    fn cuLinkComplete(state: Handle, cubin: *mut *const u8, bytes: *mut usize);
    fn cuLinkDestroy(state: Handle);
    fn cuModuleLoadData(module: *mut Handle, image: *const c_void);
    fn cuModuleLoadDataEx(
        module: *mut Handle, image: *const c_void,
        count: c_uint, options: *mut c_uint, values: *mut usize);
    fn cuModuleUnload(module: Handle);
    fn cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
    fn cuModuleGetGlobal_v2(
        address: *mut u64, bytes: *mut usize, module: Handle, name: *const c_char);
    fn cuFuncGetAttribute(value: *mut c_int, attribute: c_uint, function: Handle);
    fn cuLaunchKernel(
        function: Handle, blocks_x: c_uint, blocks_y: c_uint, blocks_z: c_uint,
        threads_x: c_uint, threads_y: c_uint, threads_z: c_uint, shared_bytes: c_uint,
        stream: Handle, arguments: *mut *const c_void, extra: *mut *mut c_void);

    fn cuStreamCreate(stream: *mut Handle, flags: c_uint);
    fn cuStreamDestroy_v2(stream: Handle);
    fn cuStreamSynchronize(stream: Handle);
    fn cuStreamIsCapturing(stream: Handle, status: *mut c_uint);
    fn cuEventCreate(event: *mut Handle, flags: c_uint);
    fn cuEventRecord(event: Handle, stream: Handle);
    fn cuEventSynchronize(event: Handle);
    fn cuEventQuery(event: Handle);
    fn cuEventDestroy_v2(event: Handle);
    fn cuThreadExchangeStreamCaptureMode(mode: *mut c_uint);
    fn cuLaunchHostFunc(stream: Handle, callback: Callback, data: *mut c_void);
}

fn describe(call: &'static str, code: c_int) -> CudaError {
    type Describe = unsafe extern "C" fn(code: c_int, text: *mut *const c_char) -> c_int;

    let parts = [&ADDRESSES.cuGetErrorName, &ADDRESSES.cuGetErrorString].map(|address| {
        let mut text = ptr::null();
        // SAFETY: both functions have this signature, and on success give a static C string.
        unsafe {
            let get = transmute::<usize, Describe>(*address.as_ref().ok()?);
            (get(code, &mut text) == 0 && !text.is_null())
                .then(|| CStr::from_ptr(text).to_string_lossy())
        }
    });
    let mut description = match parts {
        [Some(name), Some(text)] => format!("{name} ({text})"),
        _ => "which the driver does not describe".into(),
    };
    if KERNEL_FAULTS.contains(&code) {
        let panics = fault_notes::panics();
        description.extend(panics.iter().flat_map(|panic| ["\n", panic]));
        if code == CUDA_ERROR_ILLEGAL_ADDRESS && fault_notes::stack_was_estimated() {
            description += "\nIf the kernel recurses deeply, its stack may have overflowed: \
                            `Device::reserve_stack` gives it more.";
        }
    }
    CudaError { call, code, description }
}
