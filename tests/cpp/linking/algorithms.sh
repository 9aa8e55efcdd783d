#!/usr/bin/env bash
# algorithms.sh DIST OUT ARCH: runs algorithms.cu on a GPU, built for it in every way.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
arch=$3

is_right() {
    local output
    output=$(timeout 30 "$@" 2>&1) && [[ $output == served ]] || fail "$*: $output"
    echo "ok      $*"
}

# form NAME FLAG...
form() {
    started=()
    in_background nvcc -std=c++17 -dc --threads 0 "${@:2}" "$sources/algorithms.cu" -o "$1.o"
    compile first "${@:2}" -o "$1-malloc.o"
    compile first "${@:2}" -DEXPLICIT -o "$1-warpslab_malloc.o"
    wait_for_jobs
    nvcc "${@:2}" "$1"{,-malloc}.o "${dropin[@]}" -o "$1-dropin"
    nvcc "${@:2}" "$1"{,-warpslab_malloc}.o "${explicit[@]}" -o "$1-explicit"
    for program in "./$1"-{dropin,explicit}; do in_background is_right "$program"; done
    [[ $1 != native ]] || in_background is_right env CUDA_FORCE_PTX_JIT=1 ./native-dropin
    wait_for_jobs
}

in_background form default
in_background form native -arch="sm_$arch"
in_background form lto -arch="sm_$arch" -dlto
if ((arch > 80)); then
    in_background form several -gencode arch=compute_75,code=sm_75 -gencode "arch=compute_$arch,code=sm_$arch"
    in_background form older-virtual -gencode "arch=compute_80,code=sm_$arch"
    in_background form older-ptx -arch=sm_80
fi
((arch < 90)) || in_background form specific -arch="sm_${arch}a"
wait_for_jobs
