// From CUDA 13, <<<...>>> takes a way that the hooks for CUDA 12 do not see. Their link fails there,
// on a function that the runtime has lost, and this says why: the linker prints such a section's text
// where the symbol that it names is used.
#include <cuda_runtime_api.h>

#if CUDART_VERSION < 13000
asm(".pushsection .gnu.warning.__cudaGetKernel\n"
    ".string \"warpslab's drop-in was built for CUDA 12, but this code was compiled by a later nvcc: "
    "take the warpslab archive for that major version\"\n"
    ".popsection");
#endif
