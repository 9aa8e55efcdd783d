# Sourced by the scripts here, which take DIST OUT and then arguments of their own. They work in OUT.
set -euo pipefail
sources=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
dist=$(realpath "$1")
source "$sources/../building.sh"
mkdir -p "$2"
cd "$2"

fail() {
    echo "FAILED  $*" >&2
    exit 1
}

# compile NAME FLAG...: module.cu as the module NAME.
compile() {
    nvcc -dc -Xcompiler -fPIC -I "$dist/include" -DMODULE="$1" "$sources/module.cu" "${@:2}"
}

# The folder of the CUDA runtime, which only nvcc finds by itself.
cudart=$(nvcc -dryrun -c "$sources/module.cu" 2>&1 | sed -n 's/^#\$ LIBRARIES=.*"-L\([^"]*\)".*/\1/p')

# runs PROGRAM [ARGUMENT...]: every module has to be served and all chunks freed. Where
# CUDA_VISIBLE_DEVICES is empty, every module has to start and find no GPU.
runs() {
    local output errors verdict=served
    errors=$(mktemp -p .)
    [[ ${CUDA_VISIBLE_DEVICES-all} ]] || verdict="no GPU"
    output=$(WARPSLAB_PRINT_STATISTICS=1 timeout 30 "$@" 2>"$errors") ||
        fail "$* ended with status $?: $output $(<"$errors")"
    [[ $(sort -u <<<"$output") == "$verdict" ]] || fail "$*: $output $(<"$errors")"
    [[ $verdict != served ]] || grep -qw '0 live chunks' "$errors" || fail "$* left chunks: $(<"$errors")"
    echo "ok      $*"
}
