# The host crate's declarations of the driver's functions, constants and structs agree with cuda.h.
need_rust_src
need_cuda
cargo test --locked --package warpslab --lib --features c-api -- --ignored header_check | tee "$SCRATCH/log"
grep -q 'ok\. 1 passed' "$SCRATCH/log" || die "the test did not run"
