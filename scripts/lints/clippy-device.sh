# The device crate as compiled for the GPU, once for each PTX module and once as a Rust kernel uses it.
need_ptx
sysroot=$(<"$PTX_DIR/device-sysroot")
export RUSTC_BOOTSTRAP=1 CARGO_ENCODED_RUSTFLAGS=--sysroot=$sysroot$'\x1f'-Ctarget-cpu=sm_75
for feature in c-abi kernels gather global-allocator,allocator-api2 panic-messages; do
    cargo clippy --locked --package warpslab-device --target nvptx64-nvidia-cuda \
        --target-dir "$TARGET_DIR/device-clippy" --features "$feature,panic-handler" -- -D warnings
done
