# The Rust example whose vectors and strings are gathered.
need_rust_src
cargo build --release --package warpslab-lists-example
suite_program "$TARGET_DIR/release/warpslab-lists-example"
suite_step rust-lists-example <<<warpslab-lists-example
