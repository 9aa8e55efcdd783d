#!/usr/bin/env bash
# linkers.sh DIST OUT ARCH LINKER...: the final link, by each command, with pkg-config's flags.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
arch=-arch=sm_$3
runtime=(-L"$cudart" -lcudadevrt -lcudart_static -ldl -lrt -lpthread)

in_background compile first "$arch" -o module.o
in_background g++ -c "$sources/linked.cpp" -o linked.o
wait_for_jobs
in_background nvcc "$arch" -dlink -Xcompiler -fPIC module.o "${dropin[@]}" -o device.o
in_background nvcc "$arch" -dlink -Xcompiler -fPIC module.o -o device-without-us.o
wait_for_jobs

links() {
    local program=./by-${1//[^a-z+]/-}
    $1 linked.o module.o device.o "${dropin[@]}" "${runtime[@]}" -o "$program"
    runs "$program"
}

# is_refused TEXT ARGUMENT...: g++ has to fail, with the text.
is_refused() {
    local output
    ! output=$(g++ "${@:2}" "${runtime[@]}" -o "$(mktemp -p .)" 2>&1) || fail "g++ should have refused ${*:2}"
    [[ $output == *"$1"* ]] || fail "no '$1' in: $output"
}

whole_program() {
    nvcc "$arch" -ewp -DMODULE=first "$sources/module.cu" linked.o "${dropin[@]}" -o by-nvcc-ewp
    ! cuobjdump -symbols by-nvcc-ewp | grep -E ' U +malloc$' || fail "-ewp calls CUDA's own heap"
    runs ./by-nvcc-ewp
}

for linker in "${@:4}"; do in_background links "$linker"; done
in_background whole_program
for kind in -pie -shared -Wl,--gc-sections; do
    in_background is_refused needs_the_wrap_flags $kind linked.o module.o device.o \
        -L"$dist/lib" -lwarpslab_dropin -lwarpslab_device -lwarpslab
    in_background is_refused exactly_one_device_link $kind linked.o module.o device-without-us.o "${dropin[@]}"
done
wait_for_jobs
