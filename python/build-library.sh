# Builds the package's compiled files in the folder that is named, for hatch_build.py.
build_host_library "$1/libwarpslab.so"
build_device_library "$PTX_DIR/warpslab.ptx" "$1/libwarpslab_device.a" $(chosen_archs)
assemble "$PTX_DIR/warpslab.ptx" "$1/cubins" --compile-only
cuda_release >"$1/cubins/release"
