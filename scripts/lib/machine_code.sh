# Machine code that the C library and the wheel carry, so that their users wait for no compiler.

# The architectures in WARPSLAB_ARCHS, or all.
chosen_archs() {
    echo "${WARPSLAB_ARCHS:-$(known_archs)}"
}

# assemble PTX FOLDER [PTXAS FLAG...]: writes ARCH.cubin for each chosen architecture.
assemble() {
    local arch version
    version=$(nvcc -ptx -x cu /dev/null -o /dev/stdout | grep '^\.version')
    mkdir -p "$2"
    for arch in $(chosen_archs); do
        sed "s/^\.version .*/$version/; s/^\.target .*/.target sm_$arch/" "$1" >"$SCRATCH/assembled-$arch.ptx"
    done
    chosen_archs | xargs -n 1 | xargs -P "$(nproc)" -I@@ ptxas "${@:3}" -arch sm_@@ "$SCRATCH/assembled-@@.ptx" -o "$2/@@.cubin"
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
