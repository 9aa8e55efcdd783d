# Programs in every way of linking. Their sources, dist/ and its flags come with the `cpp` part.
[[ -f $SUITE/steps/cpp.sh ]] || source scripts/gpu-suite/cpp.sh
suite_step linking <tests/cpp/linking/run-on-gpu.sh
