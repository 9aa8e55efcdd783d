# The host library reads a linked program's device code aright: whether it needs a larger stack,
# calls CUDA's heap, can be left to compute-sanitizer, or is of another layout version.
need_check_dist
export CUDA_VISIBLE_DEVICES=''
dist=$CHECK_DIST
source tests/cpp/building.sh

has() {
    [[ $1 == *"$2"* ]] || die "no '$2' in: $1"
}

# reads FACTS HEAP_UNDER_THE_SANITIZER FLAG...
reads() {
    local program=$SCRATCH/facts-$BASHPID heap=ours
    nvcc -Xnvlink --suppress-stack-size-warning -arch=sm_90 "${@:3}" tests/cpp/facts.cu "${dropin[@]}" -o "$program"
    [[ $("$program" 2>&1) == "$1" ]] || die "with ${*:3}: $("$program" 2>&1), not $1"
    [[ $(NV_SANITIZER_INJECTION_PORT_BASE=1 "$program" 2>&1) != *"malloc uses CUDA's own heap"* ]] || heap=cudas
    [[ $heap == "$2" ]] || die "with ${*:3}, the heap under compute-sanitizer is $heap"
}
in_background reads "stack kept, heap ours" cudas -rdc=true
in_background reads "stack raised, heap ours" cudas -rdc=true -DRECURSION_ALLOCATES
in_background reads "stack raised, heap ours" ours -rdc=true -DPOINTER_ALLOCATES -DALLOCATE=warpslab_malloc
in_background reads "stack raised, heap ours" cudas -rdc=true -G
in_background reads "stack raised, heap ours" ours -rdc=true -G -DALLOCATE=warpslab_malloc
in_background reads "stack kept, heap ours" ours -rdc=true -dlto
in_background reads "stack kept, heap CUDA's" cudas
wait_for_jobs

version=$(layout_version)
has "$(readelf -d "$dist/lib/libwarpslab.so")" "soname: [libwarpslab.so.$version]"
mismatch() {
    echo "device code of layout version $1, but the host library has version $version"
}

nvcc -dc -arch=sm_90 -I "$dist/include" tests/cpp/versions.cu -o "$SCRATCH/versions.o"
nvcc -arch=sm_90 "$SCRATCH/versions.o" "${explicit[@]}" -o "$SCRATCH/same"
output=$("$SCRATCH/same" 2>&1)
has "$(grep '^old hooks' <<<"$output")" "$(mismatch 1)"
[[ $(grep -c 'layout version' <<<"$output") == 1 ]] || die "$output"

# The same device library, but for the version that it announces.
cp "$dist/lib/libwarpslab_device.a" "$SCRATCH/"
layout_version() { echo 99; }
compile_cuda cpp/default_heap.cu "$SCRATCH/default_heap.o" 90
ar r "$SCRATCH/libwarpslab_device.a" "$SCRATCH/default_heap.o"
nvcc -arch=sm_90 "$SCRATCH/versions.o" -L"$SCRATCH" "${explicit[@]}" -o "$SCRATCH/other"
output=$("$SCRATCH/other" 2>&1)
has "$(grep '^warpslab: .*/other ' <<<"$output")" "$(mismatch 99)"
has "$(grep '^make_default' <<<"$output")" "$(mismatch 99)"
