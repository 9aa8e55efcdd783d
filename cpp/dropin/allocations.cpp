// Hooks on the host's allocations of device memory, which come before what the heaps hold unused.
#include "dropin.h"

extern "C" {

HOOK(cudaMalloc, , (void** memory, size_t bytes), (memory, bytes))
HOOK(cudaMallocManaged, , (void** memory, size_t bytes, unsigned flags), (memory, bytes, flags))
HOOK(cudaMallocPitch, , (void** memory, size_t* pitch, size_t width, size_t height), (memory, pitch, width, height))
HOOK(cudaMalloc3D, , (cudaPitchedPtr* memory, cudaExtent extent), (memory, extent))
HOOK(cudaMallocArray, ,
     (cudaArray_t* array, const cudaChannelFormatDesc* format, size_t width, size_t height, unsigned flags),
     (array, format, width, height, flags))
HOOK(cudaMalloc3DArray, , (cudaArray_t* array, const cudaChannelFormatDesc* format, cudaExtent extent, unsigned flags),
     (array, format, extent, flags))
HOOK(cudaMallocMipmappedArray, ,
     (cudaMipmappedArray_t* array, const cudaChannelFormatDesc* format, cudaExtent extent, unsigned levels,
      unsigned flags),
     (array, format, extent, levels, flags))
BOTH(HOOK, cudaMallocAsync, , (void** memory, size_t bytes, cudaStream_t stream), (memory, bytes, stream))
BOTH(HOOK, cudaMallocFromPoolAsync, , (void** memory, size_t bytes, cudaMemPool_t pool, cudaStream_t stream),
     (memory, bytes, pool, stream))

DRIVER_HOOK(cuMemAlloc_v2, , (CUdeviceptr* memory, size_t bytes), (memory, bytes))
DRIVER_HOOK(cuMemAllocManaged, , (CUdeviceptr* memory, size_t bytes, unsigned flags), (memory, bytes, flags))
DRIVER_HOOK(cuMemAllocPitch_v2, , (CUdeviceptr* memory, size_t* pitch, size_t width, size_t height, unsigned element),
            (memory, pitch, width, height, element))
DRIVER_HOOK(cuArrayCreate_v2, , (CUarray* array, const CUDA_ARRAY_DESCRIPTOR* shape), (array, shape))
DRIVER_HOOK(cuArray3DCreate_v2, , (CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape), (array, shape))
DRIVER_HOOK(cuMipmappedArrayCreate, , (CUmipmappedArray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape, unsigned levels),
            (array, shape, levels))
DRIVER_HOOK(cuMemCreate, ,
            (CUmemGenericAllocationHandle* memory, size_t bytes, const CUmemAllocationProp* properties,
             unsigned long long flags),
            (memory, bytes, properties, flags))
BOTH(DRIVER_HOOK, cuMemAllocAsync, , (CUdeviceptr* memory, size_t bytes, CUstream stream), (memory, bytes, stream))
BOTH(DRIVER_HOOK, cuMemAllocFromPoolAsync, , (CUdeviceptr* memory, size_t bytes, CUmemoryPool pool, CUstream stream),
     (memory, bytes, pool, stream))
}
