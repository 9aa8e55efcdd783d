# The loom models.
need_rust
cargo test --locked --package warpslab-loom --target-dir "$TARGET_DIR/loom"
