# Machine code that the C library and the wheel carry, so that their users wait for no compiler.

# The architectures in WARPSLAB_ARCHS, or all.
chosen_archs() {
    echo "${WARPSLAB_ARCHS:-$(known_archs)}"
}

# The PTX version that nvcc writes, such as 8.4.
toolkit_ptx_version() {
    nvcc -ptx -arch=sm_75 -x cu /dev/null -o /dev/stdout | sed -n 's/^\.version //p'
}

# retarget PTX FOLDER ARCH...: writes ARCH.ptx for each, as this toolkit reads it.
retarget() {
    local arch version
    version=$(toolkit_ptx_version)
    mkdir -p "$2"
    for arch in "${@:3}"; do
        edit_ptx for-toolkit "$version" "$arch" <"$1" >"$2/$arch.ptx"
    done
}

# register_flag PTX: before CUDA 12.9, the flag that stands in for the PTX's own limit on registers.
register_flag() {
    edit_ptx register-flag "$(toolkit_ptx_version)" <"$1"
}

# assemble PTX FOLDER [PTXAS FLAG...]: writes ARCH.cubin for each chosen architecture.
assemble() {
    local limit
    limit=$(register_flag "$1")
    retarget "$1" "$SCRATCH/assembled" $(chosen_archs)
    mkdir -p "$2"
    chosen_archs | xargs -n 1 |
        xargs -P "$(nproc)" -I@@ ptxas $limit "${@:3}" -arch sm_@@ "$SCRATCH/assembled/@@.ptx" -o "$2/@@.cubin"
}

# fits CUBIN KERNEL REGISTERS: the kernel needs no more registers, and only the stack promised.
fits() {
    local registers stack promised
    promised=$(sed -n 's/^#define WARPSLAB_STACK_BYTES //p' include/warpslab.h)
    read -r registers stack < <(cuobjdump -res-usage "$1" | grep -A1 "Function $2:" |
        sed -n 's/.*REG:\([0-9]*\) STACK:\([0-9]*\).*/\1 \2/p')
    echo "$2: $registers registers, $stack bytes of stack"
    ((registers <= $3 && stack <= promised)) || die "that is more than $3 and $promised"
}

# Sets WARPSLAB_GATHER_IMAGE to a fat binary of gather's kernels. Its name follows its inputs, so an
# unchanged one is not made again, and does not make Cargo rebuild the library.
need_gather_image() {
    need_cuda
    need_ptx
    local sum arch images=()
    sum=$({ chosen_archs && ptxas --version && cat "$PTX_DIR/gather.ptx"; } | cksum | cut -d' ' -f1)
    export WARPSLAB_GATHER_IMAGE=$TARGET_DIR/gather-$sum.fatbin
    [[ ! -f $WARPSLAB_GATHER_IMAGE ]] || return 0
    assemble "$PTX_DIR/gather.ptx" "$SCRATCH/gather"
    for arch in $(chosen_archs); do images+=("--image3=kind=elf,sm=$arch,file=$SCRATCH/gather/$arch.cubin"); done
    fatbinary --64 --compress-all "${images[@]}" --create="$SCRATCH/gather.fatbin"
    mv "$SCRATCH/gather.fatbin" "$WARPSLAB_GATHER_IMAGE"
}
