#!/usr/bin/env bash
# build.sh DIST OUT ARCH: builds each program on CUDA's heap in OUT/cudas/, and on ours in OUT/ours/.
set -euo pipefail
dist=$(realpath "$1")
sources=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
source "$sources/../building.sh"
mkdir -p "$2"/{cudas,ours}
cd "$2"
nvcc=(nvcc -arch="$3" -Xnvlink --suppress-stack-size-warning)

# both SOURCE OUTPUT [FLAG...]: in the flags, @ stands for the output's folder.
both() {
    local flags=("${@:3}")
    "${nvcc[@]}" -dc -Xcompiler -fPIC "$sources/$1" -o "$1.o"
    "${nvcc[@]}" "$1.o" "${flags[@]//@/$PWD/cudas}" -o "cudas/$2"
    "${nvcc[@]}" "$1.o" "${flags[@]//@/$PWD/ours}" "${dropin[@]}" -o "ours/$2"
}

modules() {
    both library.cu libparity.so -shared
    both modules.cu modules -L@ -lparity -Xlinker -rpath=@
}

in_background both algorithms.cu algorithms
in_background modules
for file in life_cycle.cu sharing.cu; do in_background both $file ${file%.cu} -lcuda; done
for file in structures.cu bugs.cu cost.cu; do in_background both $file ${file%.cu}; done
in_background "${nvcc[@]}" -rdc=true -G "$sources/bugs.cu" "${dropin[@]}" -o ours/bugs-debug
wait_for_jobs
