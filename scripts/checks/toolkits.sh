# The oldest CUDA builds warpslab and links its archive, within the limits on registers and stack.
# CMake takes the source and the archive as subprojects. A toolkit that does not suit is named.
need_rust_src
need_cmake
need_check_dist
new_nvcc=$(command -v nvcc) new_release=$(cuda_release)
[[ $new_release != 12.* ]] || skip "this compares CUDA $OLDEST_CUDA with a later major version, not with $new_release"
[[ -d $TOOLS/cuda-$OLDEST_CUDA ]] || have micromamba || have mamba || have conda ||
    skip "fetching CUDA $OLDEST_CUDA needs micromamba, mamba or conda"
WARPSLAB_CUDA=$OLDEST_CUDA need_cuda
export CUDA_VISIBLE_DEVICES='' CARGO_TARGET_DIR=$TARGET_DIR WARPSLAB_TOOLS=$TOOLS
unset WARPSLAB_ARCHS

# configure NAME FLAG...
configure() {
    cmake --log-level=ERROR -S tests/cpp/subproject -B "$SCRATCH/$1" -DCMAKE_CUDA_ARCHITECTURES=90 "${@:2}"
}

configure from-source -DWARPSLAB_SOURCE="$ROOT"
archive=$(pack_dist "$SCRATCH/from-source/warpslab/tree" "$SCRATCH")
configure from-archive -DWARPSLAB_ARCHIVE="$archive"
cmake --build "$SCRATCH/from-archive" --parallel 2
must_fail "CUDA error" "$SCRATCH/from-archive/tape"
must_fail "no GPU is available" "$SCRATCH/from-archive/collatz"
old_dist=$SCRATCH/from-archive/_deps/warpslab-src

# link NVCC DIST ARGUMENT...
link() {
    "$1" "${@:3}" $(PKG_CONFIG_PATH=$2/lib/pkgconfig pkg-config --cflags --libs warpslab-dropin) -o "$SCRATCH/linked"
}

# The tree has machine code for sm_90. For sm_80, nvlink compiles the PTX with the limit recorded there.
for arch in sm_90 sm_80; do
    link nvcc "$old_dist" -arch=$arch -rdc=true -dlink -cubin tests/cpp/{largest_block.cu,narrow_caller.cu}
    fits "$SCRATCH/linked" largest_block 48
    fits "$SCRATCH/linked" narrow_caller 32
done

# The host library can read what this toolkit compresses, which tells it to leave malloc to compute-sanitizer.
link nvcc "$old_dist" -arch=sm_90 -rdc=true -G -Xnvlink --suppress-stack-size-warning tests/cpp/facts.cu
[[ $(NV_SANITIZER_INJECTION_PORT_BASE=1 "$SCRATCH/linked" 2>&1) == *"malloc uses CUDA's own heap"* ]] ||
    die "the host library cannot read a program built with -G"

must_fail "CUDA_${new_release}_and_needs_that_toolkit_or_a_later_one.o' arch does not match" \
    link nvcc "$CHECK_DIST" -arch=sm_90 -rdc=true examples/cuda/tape.cu
must_fail "was built for CUDA 12" link "$new_nvcc" "$old_dist" -arch=sm_90 -rdc=true examples/cuda/tape.cu
must_fail "was_built_for_CUDA_${OLDEST_CUDA}_but_this_project_uses_CUDA_$new_release" \
    configure too-new -DWARPSLAB_ARCHIVE="$archive" -DCMAKE_CUDA_COMPILER="$new_nvcc"
must_fail "was_built_for_CUDA_${new_release}_but_this_project_uses_CUDA_$OLDEST_CUDA" \
    cmake -S examples/cuda -B "$SCRATCH/too-old" -DCMAKE_CUDA_ARCHITECTURES=90 -DCMAKE_PREFIX_PATH="$CHECK_DIST"
