# The release's own programs, as the history has them, work with today's libraries: in C, in CUDA C++
# and in Rust. Its results file opens. The `python` check does the same for its Python tests.
unpack_release "$SCRATCH/release" || skip "this clone lacks the released commit $RELEASED_COMMIT"
need_rust_src
need_cmake
need_check_dist
release=$SCRATCH/release dist=$CHECK_DIST

run_with_headers() {
    cc -std=c99 -I "$1" "$release/tests/cpp/host_api.c" \
        -L "$dist/lib" -lwarpslab -Wl,-rpath,"$dist/lib" -o "$SCRATCH/host_api"
    "$SCRATCH/host_api"
}
run_with_headers "$dist/include"
# As a program that is only linked again, less the test that invents a field where there now is one.
sed -i '/^  structs_of_a_later_release_work();/d' "$release/tests/cpp/host_api.c"
run_with_headers "$release/include"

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

# Its Rust example, with the kernel crate and the build script, in a workspace beside today's crates.
mkdir -p "$SCRATCH/rust/examples"
cp -r "$release/examples/rust" "$SCRATCH/rust/examples/"
cp Cargo.lock "$SCRATCH/rust/"
printf '[workspace]\nmembers = ["examples/rust", "examples/rust/kernels"]\nresolver = "3"\npackage.edition = "2024"\n' >"$SCRATCH/rust/Cargo.toml"
find "$SCRATCH/rust/examples" -name Cargo.toml -exec sed -Ei "s|path = \"\.\./\.\.(/\.\.)?|path = \"$ROOT|" {} +
CARGO_TARGET_DIR=$TARGET_DIR cargo check --quiet --manifest-path "$SCRATCH/rust/Cargo.toml" --package warpslab-example

"$TARGET_DIR/debug/warpslab" bench --from-csv "$release/docs/h100.csv" --out "$SCRATCH/results" >"$SCRATCH/summary"
grep 'all 12 cells: geometric mean 6.05x' "$SCRATCH/summary" || die "the results file no longer gives the released figure"
