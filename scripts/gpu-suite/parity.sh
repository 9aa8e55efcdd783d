# Programs that know nothing of warpslab, on both heaps. Their sources come with the `cpp` part.
[[ -f $SUITE/steps/cpp.sh ]] || source scripts/gpu-suite/cpp.sh
suite_step parity <tests/cpp/parity/run-on-gpu.sh
