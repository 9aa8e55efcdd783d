#!/usr/bin/env bash
# modules.sh DIST OUT ARCH: programs of several modules that each link warpslab, and trade chunks.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
arch=-arch=sm_$3

for name in first second; do in_background compile $name "$arch" -o $name.o; done
in_background compile second "$arch" -DEXPLICIT -o explicit.o
in_background g++ -c -DTWO_MODULES "$sources/linked.cpp" -o linked.o
in_background g++ "$sources/plugins.cpp" -ldl -o plugins
wait_for_jobs

for name in first second; do
    in_background nvcc "$arch" -shared $name.o "${dropin[@]}" -o lib$name.so
    in_background nvcc "$arch" -shared $name.o "${dropin[@]}" -cudart shared -Xlinker -rpath="$cudart" -o lib$name-cudart.so
done
in_background nvcc "$arch" -shared explicit.o "${explicit[@]}" -o libexplicit.so
wait_for_jobs

# program NAME LINKER ARGUMENT...
program() {
    "${@:2}" -L. -Xlinker -rpath="$PWD" -o "$1"
    runs "./$1"
}
in_background program two-libraries g++ linked.o -lfirst -lsecond
in_background program one-runtime g++ linked.o -lfirst-cudart -lsecond-cudart
in_background program program-and-library nvcc "$arch" linked.o first.o -lsecond "${dropin[@]}"
in_background runs ./plugins ./libfirst.so ./libsecond.so
in_background runs ./plugins ./libfirst-cudart.so ./libsecond-cudart.so
wait_for_jobs

# These two have different heaps and cannot trade chunks, but must start side by side.
CUDA_VISIBLE_DEVICES='' program explicit-library g++ linked.o -lfirst -lexplicit
