# The yardstick three times: on the explicit interface, on the drop-in, and on CUDA's own heap.
# WARPSLAB_YARDSTICK_ARCH names the GPU to compile for, by default sm_90.
need_cmake
need_suite_dist
export PKG_CONFIG_PATH=$SUITE/dist/lib/pkgconfig

# In a file, because nvcc passes its arguments through a shell.
echo '-rpath=$ORIGIN/../dist/lib' >"$SCRATCH/rpath"

# harness NAME ADAPTER [FLAG...]
harness() {
    nvcc -O3 -std=c++17 -arch="${WARPSLAB_YARDSTICK_ARCH:-sm_90}" -DADAPTER="\"$2.cuh\"" benches/yardstick/harness.cu \
        "${@:3}" -Xlinker="@$SCRATCH/rpath" -o "$SCRATCH/$1"
    suite_program "$SCRATCH/$1" "yardstick-$1"
}
harness warpslab warpslab -rdc=true $(pkg-config --cflags --libs warpslab)
harness dropin builtin -rdc=true $(pkg-config --libs warpslab-dropin)
harness builtin builtin

suite_step yardstick <<'STEP'
# The twelve standard cells must run without a fault. The timings go to yardstick.csv, in $OUT if set.
csv=${OUT:-.}/yardstick.csv
for cell in fixed:{16,64,256,1024,4096} shuffled:64 mixed:4096 mixed_pow2:4096 sparse:64 churn:64 churn_mixed:1024 latency:64; do
    for label in warpslab dropin; do
        "yardstick-$label" $label "${cell%:*}" "${cell#*:}"
    done
done | tee "$csv"
awk -F, '$8 + $9 + $10 > 0 { print "fault:", $0; bad = 1 } END { exit bad }' "$csv"
STEP

suite_step yardstick-builtin <<'STEP'
# CUDA's own heap on the fixed cells, to set beside the drop-in. Sizes 256 and 1024 take 10 s or more.
for size in ${BUILTIN_SIZES:-16 64 4096}; do
    yardstick-builtin builtin fixed "$size" 1
done | tee "${OUT:-.}/yardstick-builtin.csv"
STEP
