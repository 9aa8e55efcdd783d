# The Rust example: a dynamic graph and the collections, from upstream rustc.
need_rust_src
cargo build --release --package warpslab-example
suite_program "$TARGET_DIR/release/warpslab-example"
suite_step rust-example <<<warpslab-example
