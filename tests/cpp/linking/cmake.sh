#!/usr/bin/env bash
# cmake.sh DIST OUT ARCH: builds and runs the library shapes of CMakeLists.txt.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
cmake_project "$sources" build -DCMAKE_CUDA_ARCHITECTURES="$3"

# These kernels keep CUDA's heap, which the hooks have to say.
is_told() {
    local output
    nm "$1" | grep ' __wrap_cudaLaunchKernel$' >/dev/null || fail "$1 lacks the hooks"
    [[ ${CUDA_VISIBLE_DEVICES-all} ]] || { runs "$1" && return; }
    output=$(timeout 30 "$1" 2>&1) && [[ $output == *warpslab:*"CUDA's"* ]] || fail "$1 has no word of CUDA's heap: $output"
    echo "ok      $1"
}

for program in build/bin/*; do
    if [[ $program == */unserved-* ]]; then in_background is_told "$program"; else in_background runs "$program"; fi
done
wait_for_jobs
