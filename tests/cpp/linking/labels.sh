#!/usr/bin/env bash
# labels.sh DIST OUT: a linked module has the virtual architecture that it would have without us.
# DIST should have machine code for sm_75 and sm_90 only, so that the others come from its PTX.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# labels ARGUMENT...: the real and virtual architecture of each image that the device link makes.
labels() {
    local image
    image=$(mktemp -p . --suffix=.fatbin)
    nvcc -dlink -fatbin "$@" -o "$image"
    cuobjdump -elf "$image" | grep -E '^arch =|Virtual SM' | xargs
}

# keeps_labels "COMPILER FLAGS" ["LINKER FLAGS"]
keeps_labels() {
    local name=${1//[^a-z0-9]/}${2+-relinked}.o alone with_us
    compile first $1 -o "m$name"
    alone=$(labels ${2-$1} "m$name")
    with_us=$(labels ${2-$1} "m$name" "${dropin[@]}")
    [[ $alone == *Virtual* && $with_us == "$alone" ]] || fail "'$*' gives '$with_us' in place of '$alone'"
    echo "ok      '$*': $alone"
}

explicit_keeps_labels() {
    compile first -arch=sm_90 -DEXPLICIT -o explicit.o
    [[ $(labels -arch=sm_90 explicit.o "${explicit[@]}") == *"Virtual SM: sm_90" ]] || fail "the explicit interface relabels"
}

# The planted fault: one object made from compute_75.
a_low_object_relabels() {
    compile first -arch=sm_90 -o high.o
    compile second -gencode arch=compute_75,code=sm_90 -o low.o
    [[ $(labels -arch=sm_90 high.o low.o) == *"Virtual SM: sm_75" ]] || fail "a low object does not relabel"
}

in_background keeps_labels ""
in_background keeps_labels -arch=sm_90
in_background keeps_labels -arch=sm_90a
in_background keeps_labels "-gencode arch=compute_80,code=sm_90"
in_background keeps_labels "-gencode arch=compute_75,code=sm_75 -gencode arch=compute_90,code=sm_90"
in_background keeps_labels "-arch=sm_90 -dlto"
in_background keeps_labels -arch=sm_100f
# As the driver links a program's PTX for a later GPU.
in_background keeps_labels -arch=compute_86 -arch=sm_89
in_background explicit_keeps_labels
in_background a_low_object_relabels
wait_for_jobs

# The driver may need any of these, from each of the three objects.
wanted=$(nvcc --list-gpu-code | awk -F_ '$2 >= 75 { for (i = 0; i < 3; ++i) print $0, $0 }' | sort)
carried=$(for archive in "$dist"/lib/*.a; do cuobjdump -ptx "$archive"; done |
    awk '/^arch =/ { arch = $3 } /^\.target/ { print arch, $2 }' | sort)
[[ $carried == "$wanted" ]] || fail "the objects carry PTX for:" $carried
