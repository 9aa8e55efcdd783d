# A step of the GPU suite: builds the C++ programs against the suite's copy of dist/, and runs them.
programs=$(mktemp -d)
trap 'rm -rf "$programs"' EXIT
tests/cpp/build.sh dist "$programs" "sm_$(nvidia-smi --id=0 --query-gpu=compute_cap --format=csv,noheader | tr -d .)"
source tests/cpp/checking.sh
cd "$programs"

# These read the card's free memory, so each runs alone.
for program in dropin dropin-jit; do
    check says taken ./$program large-limit
    wait_for_checks
done

for program in tape cmake/tape tape-shared; do
    check says "gradients match" ./$program
done
for program in collatz cmake/collatz divisors; do
    check says "nothing is live" ./$program
done
check says "ran out" ./explicit
check silently ./explicit_static
check says "0 leaked chunks" env WARPSLAB_CHECKED=1 ./explicit_static wait
check must_fail "illegal memory access" ./tape-builtin
check must_fail "no kernel was compiled with -rdc=true" ./tape-no-rdc
check says "gradients match" env CUDA_LAUNCH_BLOCKING=1 ./tape
check must_fail "ran out" env WARPSLAB_HEAP_BYTES=8388608 ./tape
check must_fail "has no heap" env WARPSLAB_HEAP_BYTES=100 ./tape
check says "0 live chunks" env WARPSLAB_PRINT_STATISTICS=1 ./dropin device-reset
check says "1 live chunks" env WARPSLAB_PRINT_STATISTICS=1 ./dropin leak
check says "0 misuses, 1 leaked chunk (4096 bytes)" env WARPSLAB_CHECKED=1 ./dropin leak
check says "0 misuses, 0 leaked chunks" env WARPSLAB_CHECKED=1 ./dropin plain
check says "0 misuses, 0 leaked chunks" env WARPSLAB_CHECKED=1 ./dropin freed-by-a-destructor
check says "0 live chunks" env WARPSLAB_PRINT_STATISTICS=1 ./dropin driver-reset
check says "a kernel is still running" env WARPSLAB_CHECKED=1 ./dropin exit-while-running
check must_fail "ran out" env WARPSLAB_HEAP_SIZE_IS_CAP=1 ./dropin small-limit
check says "too late for WARPSLAB_HEAP_SIZE_IS_CAP" env WARPSLAB_HEAP_SIZE_IS_CAP=1 ./dropin late-limit
check says "cudaLimitMallocHeapSize is" env WARPSLAB_HEAP_BYTES=33554432 ./dropin late-limit
check silently env LAUNCH_BEFORE_MAIN=1 ./dropin plain
wait_for_checks

for variant in jit debug lto per-thread; do
    check silently ./dropin-$variant plain
done
for scenario in $(./dropin | grep -v large-limit); do
    check silently ./dropin "$scenario"
done
wait_for_checks
exit $status
