# The soak: 10^10 malloc/free pairs each from the Rust kernel, which the driver compiles from the
# sm_75 PTX, and from a CUDA C++ caller, optimised and with -G. WARPSLAB_SOAK_PAIRS changes that
# number. Also NVIDIA's sanitizers, and the litmus test of the warp barrier, which is a separate
# kernel with a relaxed control.
need_ptx
need_cuda
suite_soak_program
suite_soak_image churn "$PTX_DIR/warpslab.ptx"
suite_soak_image churn-debug "$PTX_DIR/warpslab.ptx" -G
soak_nvcc tests/soak/warp_barrier.cu -o "$SCRATCH/warp-barrier"
suite_program "$SCRATCH/warp-barrier"

pairs='--pairs "${WARPSLAB_SOAK_PAIRS:-10000000000}"'
suite_step soak-sm75-ptx <<<"soak $pairs"
suite_step soak-cpp <<<"soak bin/churn.fatbin $pairs"
suite_step soak-cpp-debug <<<"soak bin/churn-debug.fatbin $pairs"
suite_step warp-barrier <<<warp-barrier
for tool in memcheck synccheck; do
    suite_step $tool <<STEP
command -v compute-sanitizer >/dev/null || skip "compute-sanitizer is not on the PATH"
# Heaps are checked under this tool, unless the variable says otherwise.
for setting in -uWARPSLAB_CHECKED WARPSLAB_CHECKED=0; do
    env \$setting compute-sanitizer --tool $tool --error-exitcode 1 soak bin/churn.fatbin --seconds 0 --threads 256
done
STEP
done
