# The differential suite's quick groups assemble. ptxas stores a float's bits without converting,
# and brings the lanes of a recursive function together again.
need_rust_src
need_cuda
out_dir=$(cargo check --quiet --locked --package warpslab-differential --message-format=json-render-diagnostics |
    cargo_json_field out_dir 'build-script-executed.*build\/warpslab-differential-[0-9a-f]*\/out')

# keeps_float_bits PTX: these kernels cast no float to an integer.
keeps_float_bits() {
    ptxas -c -maxrregcount 64 -arch sm_90 "$1" -o "$SCRATCH/jobs.o" || return
    for kernel in float_bytes float_halves; do
        cuobjdump -sass -fun $kernel "$SCRATCH/jobs.o" |
            awk '/DMUL/ { seen = 1 } /F2I/ { print "converts a float"; exit 1 } END { if (!seen) exit 1 }' || return
    done
}

# reconverges PTX: the function `descend` has a convergence barrier.
reconverges() {
    ptxas -c -maxrregcount 64 -arch sm_90 "$1" -o "$SCRATCH/jobs.o" || return
    cuobjdump -sass -fun "$(grep -m1 -oE '_R\w+7descend' "$1")" "$SCRATCH/jobs.o" |
        awk '/BSSY/ { seen = 1 } END { if (!seen) print "has no barrier"; exit !seen }'
}

reconverges "$out_dir/faults.ptx"
sed -E '/^\s*call/s/_relay,/,/' "$out_dir/faults.ptx" >"$SCRATCH/unmended.ptx"
must_fail "has no barrier" reconverges "$SCRATCH/unmended.ptx"

keeps_float_bits "$out_dir/numbers.ptx"
# The same stores, from their wide registers again.
sed -E ':next; s/\.reg \.b[0-9]+ (%narrow[0-9]+); cvt\S+ \1, (%\w+);(.*)\1/\3\2/; t next' \
    "$out_dir/numbers.ptx" >"$SCRATCH/unmended.ptx"
must_fail "converts a float" keeps_float_bits "$SCRATCH/unmended.ptx"
