# The wheel, installed outside the checkout: heaps on the CPU, and kernels compiled and linked.
need_python_packages compilers
# Numba-CUDA and NVIDIA's libraries are found only in an environment's own site-packages.
python3 -m venv --without-pip "$SCRATCH/environment"
packages=("$SCRATCH"/environment/lib/python*/site-packages)
ln -s "${PYTHONPATH%%:*}"/* "${packages[0]}/"

need_cuda
WARPSLAB_ARCHS=${WARPSLAB_ARCHS:-75 90} build_wheel "$SCRATCH/wheel"
python3 -m pip install --quiet --disable-pip-version-check --no-index --no-deps --target "${packages[0]}" "$SCRATCH"/wheel/*-py3-none-manylinux_*.whl
cp -r --parents python/tests examples/python "$SCRATCH/"
cd "$SCRATCH"
CUDA_VISIBLE_DEVICES='' environment/bin/python -m pytest --quiet python/tests --ignore python/tests/gpu

if unpack_release release; then
    CUDA_VISIBLE_DEVICES='' environment/bin/python -m pytest --quiet release/python/tests/test_heap.py
else
    echo "skipped the release's tests: this clone lacks commit $RELEASED_COMMIT"
fi
