//! The driver's result codes, flags and options, under their names in `cuda.h`.

use std::ffi::{c_int, c_uint};

macro_rules! constants {
    ($($(#[$attribute:meta])* $name:ident: $type:ty = $value:literal;)*) => {
        $($(#[$attribute])* pub(crate) const $name: $type = $value;)*

        #[cfg(test)]
        pub(super) const ALL_CONSTANTS: &[(&str, i64)] = &[$((stringify!($name), $value)),*];
    };
}

constants! {
    CUDA_ERROR_INVALID_VALUE: c_int = 1;
    CUDA_ERROR_OUT_OF_MEMORY: c_int = 2;
    CUDA_ERROR_STUB_LIBRARY: c_int = 34;
    CUDA_ERROR_NO_DEVICE: c_int = 100;
    CUDA_ERROR_NO_BINARY_FOR_GPU: c_int = 209;
    CUDA_ERROR_NOT_FOUND: c_int = 500;
    CUDA_ERROR_NOT_READY: c_int = 600;
    CUDA_ERROR_ILLEGAL_ADDRESS: c_int = 700;
    CUDA_ERROR_CONTEXT_IS_DESTROYED: c_int = 709;
    CUDA_ERROR_ILLEGAL_INSTRUCTION: c_int = 715;
    CUDA_ERROR_LAUNCH_FAILED: c_int = 719;
    CUDA_ERROR_SYSTEM_DRIVER_MISMATCH: c_int = 803;

    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: c_uint = 75;
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: c_uint = 76;
    CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED: c_uint = 110;
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: c_uint = 16;
    CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED: c_uint = 102;
    CU_EVENT_DISABLE_TIMING: c_uint = 2;
    CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: c_uint = 3;
    CU_JIT_ERROR_LOG_BUFFER: c_uint = 5;
    CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES: c_uint = 6;
    CU_JIT_INPUT_PTX: c_uint = 1;
    CU_JIT_MAX_REGISTERS: c_uint = 0;
    #[cfg(feature = "command")]
    CU_LIMIT_MALLOC_HEAP_SIZE: c_uint = 2;
    CU_LIMIT_STACK_SIZE: c_uint = 0;
    CU_MEMHOSTREGISTER_DEVICEMAP: c_uint = 2;
    CU_MEMHOSTREGISTER_PORTABLE: c_uint = 1;
    CU_MEMORYTYPE_DEVICE: c_uint = 2;
    CU_MEMORYTYPE_HOST: c_uint = 1;
    CU_MEMPOOL_ATTR_RELEASE_THRESHOLD: c_uint = 4;
    CU_MEM_ACCESS_FLAGS_PROT_READWRITE: c_uint = 3;
    CU_MEM_ALLOCATION_TYPE_PINNED: c_uint = 1;
    CU_MEM_ALLOC_GRANULARITY_MINIMUM: c_uint = 0;
    CU_MEM_LOCATION_TYPE_DEVICE: c_uint = 1;
    CU_POINTER_ATTRIBUTE_BUFFER_ID: c_uint = 7;
    CU_POINTER_ATTRIBUTE_DEVICE_POINTER: c_uint = 3;
    CU_STREAM_CAPTURE_MODE_RELAXED: c_uint = 2;
    CU_STREAM_NON_BLOCKING: c_uint = 1;
}
