# A step of the GPU suite: builds programs in every way of linking, all at once, and runs them.
programs=$(mktemp -d)
trap 'rm -rf "$programs"' EXIT
arch=$(nvidia-smi --id=0 --query-gpu=compute_cap --format=csv,noheader | tr -d .)
# Code that an earlier run left compiled would hide the driver's own link.
export CUDA_CACHE_PATH=$programs/cache

parts=()
start() {
    "tests/cpp/linking/$1.sh" dist "$programs/$1" "$arch" "${@:2}" &
    parts+=($!)
}
start algorithms
start modules
start cmake
start linkers g++

status=0
for part in "${parts[@]}"; do wait "$part" || status=1; done
exit $status
