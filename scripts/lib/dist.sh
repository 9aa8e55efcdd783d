# The installable tree. It holds no absolute path, so it works wherever it is copied.

# The version of the metadata's layout. It names the host library, so that a program built for one
# layout never loads the library of another.
layout_version() {
    grep -rhoP 'const LAYOUT_VERSION: u32 = \K[0-9]+' "$ROOT/gpu-kernels/src" || die "found no LAYOUT_VERSION"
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
    local dist=$1 archs version wraps template SONAME
    need_cuda
    need_ptx
    SONAME=$(soname)
    grep -q "warpslab_layout_version = $(layout_version);" "$PTX_DIR/warpslab.ptx" ||
        die "$PTX_DIR/warpslab.ptx is not of layout version $(layout_version)"
    read -ra archs <<<"${WARPSLAB_ARCHS:-$(known_archs)}"
    mkdir -p "$dist"/{include,lib/{pkgconfig,cmake/warpslab},share/warpslab}
    cp include/* "$dist/include/"
    cp "$PTX_DIR/warpslab.ptx" LICENSE-* "$dist/share/warpslab/"
    edit_ptx dropin <"$PTX_DIR/warpslab.ptx" >"$dist/share/warpslab/malloc.ptx"
    build_host_library "$dist/lib/$SONAME"
    ln -sf "$SONAME" "$dist/lib/libwarpslab.so"
    build_device_library "$PTX_DIR/warpslab.ptx" "$dist/lib/libwarpslab_device.a" "${archs[@]}"
    build_dropin_library "$dist/share/warpslab/malloc.ptx" "$dist/lib/libwarpslab_dropin.a" "${archs[@]}"

    version=$(cargo pkgid --package warpslab | sed 's/.*[#@]//')
    wraps=$(wrap_flags "$dist/lib/libwarpslab_dropin.a" | xargs)
    for template in cpp/package/*; do
        local folder=cmake/warpslab
        [[ $template != *.pc ]] || folder=pkgconfig
        sed "s/@VERSION@/$version/; s/@SONAME@/$SONAME/; s/@WRAP_FLAGS@/$wraps/
            s/@XLINKER_WRAP_FLAGS@/${wraps//--wrap/-Xlinker --wrap}/" "$template" >"$dist/lib/$folder/${template##*/}"
    done
    echo "wrote $dist; use it with PKG_CONFIG_PATH=$(realpath "$dist")/lib/pkgconfig"
}

# Sets CHECK_DIST to a tree that was moved after it was built. The checks of one `./x test` share it.
need_check_dist() {
    need_cuda
    CHECK_DIST=${CHECKS_SCRATCH:-$SCRATCH}/moved-dist
    [[ ! -d $CHECK_DIST ]] || return 0
    WARPSLAB_ARCHS="75 90" build_dist "$SCRATCH/built-dist"
    mv "$SCRATCH/built-dist" "$CHECK_DIST"
}
