# serde_json on a million documents, timed beside CUDA's malloc and the CPU.
need_rust_src
need_cuda
WARPSLAB_ARCHS=$SUITE_ARCHS cargo build --release --package warpslab-json-example --features cuda-malloc
suite_program "$TARGET_DIR/release/warpslab-json-example"
suite_step rust-json-example <<<warpslab-json-example
