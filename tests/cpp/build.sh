#!/usr/bin/env bash
# build.sh DIST OUT ARCH: builds the CUDA C++ examples and tests against an installed tree, as a user would.
set -euo pipefail
dist=$(realpath "$1")
mkdir -p "$2"
out=$(realpath "$2")
arch=$3
tests=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
examples=$tests/../../examples/cuda

source "$tests/building.sh"

program() {
    in_background nvcc -Werror all-warnings -Xcompiler -Wall,-Werror "${@:2}" -o "$out/$1"
}

# The program's main is the library's.
shared_library() {
    nvcc -rdc=true -arch="$arch" -shared -Xcompiler -fPIC "$examples/tape.cu" "${dropin[@]}" -o "$out/libtape.so"
    g++ -L"$out" -ltape -Wl,-rpath,"$out" -o "$out/tape-shared"
}

in_background cmake_project "$examples" "$out/cmake"
in_background shared_library
program tape -rdc=true "$examples/tape.cu" "${dropin[@]}"
program tape-builtin -rdc=true "$examples/tape.cu"
program tape-no-rdc "$examples/tape.cu" "${dropin[@]}"
program collatz -rdc=true -std=c++14 "$examples/collatz.cu" "${explicit[@]}"
program divisors -rdc=true -std=c++14 "$examples/divisors.cu" "${explicit[@]}"
program explicit -rdc=true -arch="$arch" "$tests/explicit.cu" "${dropin[@]}" -lcuda
program explicit_static -rdc=true -arch="$arch" -Xnvlink --suppress-stack-size-warning "$tests/explicit_static.cu" "${explicit[@]}"

# A constructor can launch a kernel only from the last file, with or without warpslab.
unchanged=(-rdc=true "$tests/dropin_other_unit.cu" "$tests/dropin.cu" "${dropin[@]}" -lcuda)
unchanged+=(-Xnvlink --suppress-stack-size-warning)
program dropin -arch="$arch" "${unchanged[@]}"
program dropin-jit "${unchanged[@]}"
program dropin-debug -arch="$arch" -G "${unchanged[@]}"
program dropin-lto -arch="$arch" -dlto "${unchanged[@]}"
program dropin-per-thread -arch="$arch" --default-stream per-thread "${unchanged[@]}"

wait_for_jobs
