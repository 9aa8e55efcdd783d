# Turning PTX into objects that nvcc links into a user's program.
#
# A linked module takes the lowest virtual architecture among its objects, and CUB and Thrust choose
# their kernels by it. nvlink and the driver take from each object the newest code that the GPU can
# run. So ours carry PTX for every architecture, and each one's machine code is made from its own.
#
# A module thus keeps its own, also for sm_90a and sm_100f, and when the driver compiles its PTX.
# `cuobjdump -elf app | grep 'Virtual SM'` shows it.
#
# Each function of warpslab.ptx limits its own registers with `.local_maxnreg`, which needs CUDA
# 12.9. For an older toolkit the directive is removed, and the same limit is passed as
# -maxrregcount.

# The architectures that nvcc knows and the allocator runs on, such as "75 80 86".
known_archs() {
    nvcc --list-gpu-code | sed 's/sm_//' | awk '$1 >= 75' | sort -n | xargs
}

# compile_ptx PTX OBJECT ARCH...: with machine code for the named architectures.
compile_ptx() {
    local work=${2%.o} limit arch known compression=()
    read -ra known <<<"$(known_archs)"
    limit=$(register_flag "$1")
    retarget "$1" "$work" $(printf '%s\n' "${known[@]}" "${@:3}" | sort -u)
    printf '%s\n' "${@:3}" |
        xargs -P "$(nproc)" -I@@ ptxas $limit --compile-only -arch sm_@@ "$work/@@.ptx" -o "$work/@@.cubin"
    # nvcc takes one PTX file for an object, so the rest go straight to fatbinary.
    {
        for arch in "${known[@]:1}"; do echo "--image3=kind=ptx,sm=$arch,file=$work/$arch.ptx"; done
        for arch in "${@:3}"; do echo "--image3=kind=elf,sm=$arch,file=$work/$arch.cubin"; done
    } >"$work/images"
    # This name becomes part of the symbol that the host linker then finds missing or doubled.
    local named=$work/warpslab_belongs_in_exactly_one_device_link
    mv "$work/$known.ptx" "$named.ptx"
    # The one mode that every nvlink reads. A failure to decompress would name nothing.
    [[ $(nvcc --help) != *--compress-mode* ]] || compression=(--compress-mode=speed)
    # The object records the limit, for whoever compiles its PTX later.
    nvcc -dc -gencode "arch=compute_$known,code=compute_$known" $limit "${compression[@]}" \
        -Xfatbin "--compress-all,--options-file=$work/images" -Xcompiler -fPIC "$named.ptx" -o "$named.o"
    seal_device_object "$named.o" "$2" --undefined=warpslab_default_heap
}

# compile_cuda SOURCE OBJECT ARCH...: likewise.
compile_cuda() {
    local arch codes=()
    for arch in $(known_archs); do codes+=(-gencode "arch=compute_$arch,code=compute_$arch"); done
    for arch in "${@:3}"; do codes+=(-gencode "arch=compute_$arch,code=sm_$arch"); done
    nvcc -dc "${codes[@]}" --threads 0 -Xcompiler -fPIC,-fvisibility=hidden -I include \
        -DWARPSLAB_LAYOUT_VERSION="$(layout_version)" "$1" -o "$2.open"
    seal_device_object "$2.open" "$2"
}

# seal_device_object INPUT OUTPUT [LINKER FLAG...]: fits an object of nvcc's to go into many programs.
seal_device_object() {
    # Every device link defines these names anew. Were they visible, one library's constructors would
    # register with another's module.
    nm "$1" | grep -oE '\b(__cudaRegisterLinkedBinary|__fatbinwrap)_\w+$' | sed 's/^/.hidden /' |
        as --noexecstack -o "$2.hidden"
    ld -r "${@:3}" "$1" "$2.hidden" -o "$2"
    # A program's device code is registered once every object's constructor has run. Ours run
    # first, so that the program's own constructors can launch kernels as they could without us.
    objcopy --rename-section .init_array=.init_array.00101 "$2"
}

# archive_for_this_toolkit ARCHIVE OBJECT...: an older nvlink stops at the first member and prints its
# name, so that name says which toolkit it needs.
archive_for_this_toolkit() {
    local first
    first=$SCRATCH/warpslab_was_built_for_CUDA_$(cuda_release)_and_needs_that_toolkit_or_a_later_one.o
    cp "$2" "$first"
    rm -f "$1"
    ar rcsD "$1" "$first" "${@:3}"
}

# build_device_library PTX ARCHIVE ARCH...: the allocator as a static library.
build_device_library() {
    edit_ptx import-default-heap <"$1" >"$SCRATCH/allocator.ptx"
    compile_ptx "$SCRATCH/allocator.ptx" "$SCRATCH/allocator.o" "${@:3}"
    compile_cuda cpp/default_heap.cu "$SCRATCH/default_heap.o" "${@:3}"
    archive_for_this_toolkit "$2" "$SCRATCH"/{allocator,default_heap}.o
}

# build_dropin_library PTX ARCHIVE ARCH...: from the output of `edit_ptx dropin`. Its code is all
# in one member, so that no link takes our malloc without the hooks that give it a heap.
build_dropin_library() {
    compile_ptx "$1" "$SCRATCH/malloc.o" "${@:3}"
    mkdir -p "$SCRATCH/hooks"
    printf '%s\n' cpp/dropin/*.cpp | xargs -P "$(nproc)" -n 1 \
        nvcc -c -O2 -Xcompiler -fPIC,-fvisibility=hidden,-Wall,-Wextra --output-directory "$SCRATCH/hooks" \
        -DWARPSLAB_MALLOC_OBJECT="$(nm --defined-only "$SCRATCH/malloc.o" | grep -oE '\b__fatbinwrap_\w+$')"
    ld -r "$SCRATCH/malloc.o" "$SCRATCH"/hooks/*.o -o "$SCRATCH/dropin.o"
    archive_for_this_toolkit "$2" "$SCRATCH/dropin.o"
}

# wrap_flags ARCHIVE: the linker flags for the archive's hooks, one on each line.
wrap_flags() {
    nm --defined-only "$1" | sed -n 's/.* T __wrap_/--wrap=/p'
}
