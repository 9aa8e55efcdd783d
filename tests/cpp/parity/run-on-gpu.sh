# A step of the GPU suite: programs give the same results with and without the drop-in, plainly and
# under NVIDIA's tools.
# It also plants bugs that compute-sanitizer or a checked heap must name: a read or write past a chunk
# or after its free, a double free, and a leak. It plants no write below a chunk.
programs=$(mktemp -d)
trap 'rm -rf "$programs"' EXIT
tests/cpp/parity/build.sh dist "$programs" "sm_$(nvidia-smi --id=0 --query-gpu=compute_cap --format=csv,noheader | tr -d .)"
source tests/cpp/checking.sh
cd "$programs"

plain=(env)
sanitizer=(compute-sanitizer --leak-check full --error-exitcode 1)
checked=(env WARPSLAB_CHECKED=1 "${sanitizer[@]}")
debugger=(cuda-gdb --quiet --batch --return-child-result -ex run --args)
# This section takes several passes, so kernels are replayed. Those that allocate come first.
profiler=(ncu --clock-control none --section SpeedOfLight --launch-count 3)

# results TOOL HEAP PROGRAM [ARGUMENT...]
results() {
    local -n tool=$1
    local output size=()
    [[ $2 == ours ]] || size=(HEAP_BYTES=$((512 << 20)))
    output=$(env "${size[@]}" timeout 60 "${tool[@]}" "$2/$3" "${@:4}" 2>&1) || die "on $2, status $?: $(tail -n 30 <<<"$output")"
    [[ $1 != checked || $output == *"0 misuses, 0 leaked chunks"* ]] || die "no clean check in: $output"
    [[ $1 != profiler || $output == *passes* ]] || die "nothing was replayed on $2: $output"
    grep '^= ' <<<"$output" || die "no result on $2: $output"
}

# same TOOL PROGRAM [ARGUMENT...]
same() {
    local cudas ours
    cudas=$(results "${1/checked/plain}" cudas "${@:2}") && ours=$(results "$1" ours "${@:2}") || return
    [[ $cudas == "$ours" ]] || die "CUDA's heap gave"$'\n'"$cudas"$'\n'"and ours"$'\n'"$ours"
}

# names TOOL TEXT PROGRAM BUG
names() {
    local -n tool=$1
    local output
    output=$(timeout 60 "${tool[@]}" "ours/$3" "$4" 2>&1) || true
    [[ $output == *"$2"* ]] || die "no '$2' in: $output"
}

for heap in cudas ours; do
    echo -n "cost on $heap: "
    timeout 60 $heap/cost
done
sharing=$(ours/sharing)
life_cycle=$(ours/life_cycle)
for case in $sharing; do
    check same plain sharing "$case"
    wait_for_checks
done

# Beside other processes, ncu takes many times as long.
for program in algorithms structures modules; do check same profiler $program; done
wait_for_checks

for tool in debugger sanitizer plain; do
    for program in algorithms structures modules; do check same $tool $program; done
done
check same sanitizer structures reset
for case in $life_cycle; do check same plain life_cycle "$case"; done

check names sanitizer "Invalid __global__ write" bugs write-past
check names sanitizer "Invalid __global__ read" bugs read-past
check names sanitizer "Invalid __global__ write" bugs write-after-free
check names sanitizer "Invalid __global__ read" bugs read-after-free
check names sanitizer "double free" bugs double-free
check names sanitizer "Leaked 64 bytes" bugs leak
check names sanitizer "bugs.cu:" bugs-debug read-past
wait_for_checks

# Under a tool each of our heaps takes up to a quarter of the card, so no more than three run together.
# Without the reset, `structures` meets the crash in the tool that docs/debugging.md describes.
for program in algorithms modules "structures reset"; do check same checked $program; done
wait_for_checks
for bug in write-past write-after-free double-free; do check names checked "1 misuse" bugs $bug; done
wait_for_checks
check names checked "1 leaked chunk (64 bytes)" bugs leak
wait_for_checks
exit $status
