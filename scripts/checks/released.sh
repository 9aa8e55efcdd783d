# The release's own programs, as the history has them, work with today's libraries: in C, in CUDA C++
# and in Rust. Its results file opens. The `python` check does the same for its Python tests.
unpack_release "$SCRATCH/release" || skip "this clone lacks the released commit $RELEASED_COMMIT"
need_cmake
need_check_dist
release=$SCRATCH/release dist=$CHECK_DIST

# Against the released headers too, as a program that is only linked again would be.
for headers in "$dist/include" "$release/include"; do
    cc -std=c99 -Wall -Werror -I "$headers" "$release/tests/cpp/host_api.c" \
        -L "$dist/lib" -lwarpslab -Wl,-rpath,"$dist/lib" -o "$SCRATCH/host_api"
    "$SCRATCH/host_api"
done

cmake --log-level=ERROR -S "$release/examples/cuda" -B "$SCRATCH/examples" -DCMAKE_PREFIX_PATH="$dist"
cmake --build "$SCRATCH/examples" --parallel 2
if have_gpu; then
    "$SCRATCH/examples/tape"
    "$SCRATCH/examples/collatz"
else
    must_fail "CUDA error" "$SCRATCH/examples/tape"
    must_fail "no GPU is available" "$SCRATCH/examples/collatz"
fi

cargo build --quiet --locked --package warpslab
for page in heap diagnostics; do
    rustdoc --test --edition 2024 -L "$TARGET_DIR/debug/deps" \
        --extern warpslab="$TARGET_DIR/debug/libwarpslab.rlib" "$release/docs/$page.md" | tee "$SCRATCH/log"
    grep -q 'ok\. [1-9][0-9]* passed' "$SCRATCH/log" || die "no example of $page.md ran"
done

"$TARGET_DIR/debug/warpslab" bench --from-csv "$release/docs/h100.csv" --out "$SCRATCH/results" >"$SCRATCH/summary"
grep 'geometric mean' "$SCRATCH/summary"
