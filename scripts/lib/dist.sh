# The installable tree. It holds no absolute path, so it works wherever it is copied.

# The version of the metadata's layout. It names the host library, so that a program built for one
# layout never loads the library of another.
layout_version() {
    grep -rhoP 'const LAYOUT_VERSION: u32 = \K[0-9]+' "$ROOT/gpu-kernels/src" || die "found no LAYOUT_VERSION"
}

package_version() {
    cargo pkgid --package warpslab | sed 's/.*[#@]//'
}

soname() {
    echo "libwarpslab.so.$(layout_version)"
}

# build_host_library FILE: the host's C interface as a stripped shared library.
build_host_library() {
    need_gather_image
    cargo rustc --release --locked --package warpslab --lib --no-default-features --features c-api --crate-type cdylib \
        -- --cfg warpslab_gather_image -Clink-arg=-Wl,-soname,"$(soname)" -Clink-arg=-Wl,-z,nodelete
    strip -o "$1" "$TARGET_DIR/release/libwarpslab.so"
}

# build_dist FOLDER: WARPSLAB_ARCHS, such as "80 90", limits the GPUs that get machine code.
build_dist() {
    local dist=$1 archs version release wraps template SONAME
    need_cuda
    printf '%s\n' $OLDEST_CUDA "$(cuda_release)" | sort -VC || die "warpslab needs CUDA $OLDEST_CUDA or later, not $(cuda_release)"
    need_ptx
    SONAME=$(soname)
    grep -q "warpslab_layout_version = $(layout_version);" "$PTX_DIR/warpslab.ptx" ||
        die "$PTX_DIR/warpslab.ptx is not of layout version $(layout_version)"
    read -ra archs <<<"$(chosen_archs)"
    mkdir -p "$dist"/{include,lib/{pkgconfig,cmake/warpslab},share/warpslab}
    cp include/* "$dist/include/"
    cp "$PTX_DIR/warpslab.ptx" LICENSE-* "$dist/share/warpslab/"
    edit_ptx dropin <"$PTX_DIR/warpslab.ptx" >"$dist/share/warpslab/malloc.ptx"
    build_host_library "$dist/lib/$SONAME"
    ln -sf "$SONAME" "$dist/lib/libwarpslab.so"
    build_device_library "$PTX_DIR/warpslab.ptx" "$dist/lib/libwarpslab_device.a" "${archs[@]}"
    build_dropin_library "$dist/share/warpslab/malloc.ptx" "$dist/lib/libwarpslab_dropin.a" "${archs[@]}"

    version=$(package_version) release=$(cuda_release)
    wraps=$(wrap_flags "$dist/lib/libwarpslab_dropin.a" | xargs)
    for template in cpp/package/*; do
        local folder=cmake/warpslab
        [[ $template != *.pc ]] || folder=pkgconfig
        sed "s/@VERSION@/$version/; s/@CUDA_RELEASE@/$release/; s/@SONAME@/$SONAME/; s/@WRAP_FLAGS@/$wraps/
            s/@XLINKER_WRAP_FLAGS@/${wraps//--wrap/-Xlinker --wrap}/" "$template" >"$dist/lib/$folder/${template##*/}"
    done
}

# make_subproject FOLDER: lets CMake's add_subdirectory and FetchContent take a tree.
make_subproject() {
    cp cpp/subproject.cmake "$1/CMakeLists.txt"
}

# pack_dist TREE FOLDER: writes the tree's archive there, and prints its path.
pack_dist() {
    local name
    name=warpslab-$(package_version)-cuda$(cuda_release | cut -d. -f1)-$(uname -m)-linux
    mkdir -p "$2" "$SCRATCH/$name"
    cp -r "$1"/{include,lib,share} "$SCRATCH/$name/"
    make_subproject "$SCRATCH/$name"
    tar -C "$SCRATCH" --owner=0 --group=0 --sort=name -czf "$2/$name.tar.gz" "$name"
    echo "$2/$name.tar.gz"
}

# Sets CHECK_DIST to a tree that was moved after it was built. The checks of one `./x test` share it.
need_check_dist() {
    need_cuda
    CHECK_DIST=${CHECKS_SCRATCH:-$SCRATCH}/moved-dist
    [[ ! -d $CHECK_DIST ]] || return 0
    WARPSLAB_ARCHS="75 90" build_dist "$SCRATCH/built-dist"
    mv "$SCRATCH/built-dist" "$CHECK_DIST"
}
