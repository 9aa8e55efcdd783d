# The C and C++ examples and tests build against a moved copy of the installable tree, and the
# drop-in leaves no call to CUDA's own heap.
need_cmake
need_check_dist
dist=$CHECK_DIST programs=$SCRATCH/programs
tests/cpp/build.sh "$dist" "$programs" sm_90

cc -std=c99 -pedantic -Wall -Wextra -Werror -I "$dist/include" tests/cpp/host_api.c \
    -L "$dist/lib" -lwarpslab -Wl,-rpath,"$dist/lib" -o "$programs/host_api"
"$programs/host_api"

# Each ```cuda block of the manual that has a main is a whole program.
awk -v folder="$SCRATCH" '
    /^```/ { if (code ~ /int main/) print code >(folder "/manual" ++count ".cu"); code = ""; inside = /^```cuda/; next }
    inside { code = code $0 "\n" }' *.md docs/*.md
for source in "$SCRATCH"/manual{1,[2-9]}.cu; do
    nvcc -rdc=true "$source" $(PKG_CONFIG_PATH=$dist/lib/pkgconfig pkg-config --cflags --libs warpslab-dropin) -o "$SCRATCH/manual"
done

# The library exports what its header declares, and the private functions.
diff <(nm -D --defined-only "$dist/lib/libwarpslab.so" | awk '$3 !~ /^warpslab_internal_/ { print $3 }' | sort) \
    <(sed -n 's/^[a-z].*\b\(warpslab_[a-z_]*\)(.*/\1/p' include/warpslab_host.h | sort)

uses_only_our_heap() {
    local symbols
    symbols=$(cuobjdump -symbols "$1")
    if grep -E ' U +(malloc|free|__cuda_syscall_aligned_malloc)$' <<<"$symbols"; then
        die "$1 calls CUDA's own heap"
    fi
    grep -q 'warpslab_dropin.*find_room_or_refuse' <<<"$symbols" || die "$1 lacks the allocator"
}
for program in tape cmake/tape libtape.so dropin dropin-{jit,debug,lto,per-thread}; do
    uses_only_our_heap "$programs/$program"
    nm "$programs/$program" | grep ' __wrap_cudaLaunchKernel$' >/dev/null || die "$program lacks the hooks"
done
must_fail "calls CUDA's own heap" uses_only_our_heap "$programs/tape-builtin"

# With no GPU, a program starts and fails as it would without us.
CUDA_VISIBLE_DEVICES='' must_fail "CUDA error" "$programs/tape"
CUDA_VISIBLE_DEVICES='' must_fail "no GPU is available" "$programs/collatz"
CUDA_VISIBLE_DEVICES='' must_fail "no kernel was compiled with -rdc=true" "$programs/tape-no-rdc"
