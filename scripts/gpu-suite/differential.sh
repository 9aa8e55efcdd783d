# Ordinary Rust gives the same bytes on the GPU as on the CPU, and its faults explain themselves.
need_rust_src
need_cuda
WARPSLAB_ARCHS=$SUITE_ARCHS cargo build --release --package warpslab-differential --features full,whole
suite_program "$TARGET_DIR/release/warpslab-differential"
suite_step differential <<<warpslab-differential
suite_step differential-whole <<<'warpslab-differential whole/'
