# The wheel with its tests and examples. The GPU machine needs CuPy, Numba-CUDA, PyTorch, pyarrow and pytest.
WARPSLAB_ARCHS=$SUITE_ARCHS build_wheel "$SUITE/wheel"
cp -r --parents python/tests/gpu examples/python "$SUITE/"
suite_step python <python/tests/gpu/run.sh
