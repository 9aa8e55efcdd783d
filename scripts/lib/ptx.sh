# Getting at the PTX that build.rs makes.

# cargo_json_field FIELD PATTERN: from Cargo's JSON messages on standard input, the text of one
# field in each message that matches the pattern.
cargo_json_field() {
    sed -n "/$2/s/.*\"$1\":\"\([^\"]*\)\".*/\1/p"
}

# Compiles the device crate and sets PTX_DIR to the folder with warpslab.ptx and kernels.ptx.
need_ptx() {
    if [[ ${WARPSLAB_PTX:-} == checked-in ]]; then
        need_rust
        PTX_DIR=$ROOT/ptx
        return
    fi
    need_rust_src
    PTX_DIR=$(cargo check --quiet --package warpslab --lib --message-format=json-render-diagnostics |
        cargo_json_field out_dir 'build-script-executed.*build\/warpslab-[0-9a-f]*\/out')
}

# edit_ptx COMMAND... <PTX: ptx-builder/examples/edit.rs lists the commands.
edit_ptx() {
    cargo run --quiet --locked --manifest-path "$ROOT/Cargo.toml" --target-dir "$TARGET_DIR" \
        --package warpslab-build --example edit -- "$@"
}

# A digest of the checked-in PTX, and of the files from which it is made.
ptx_sources_digest() {
    find build.rs ptx gpu-kernels/{src,Cargo.toml} ptx-builder/src -name '*.rs' -print0 -o -name '*.ptx' -print0 \
        -o -name Cargo.toml -print0 | LC_ALL=C sort -z | xargs -0 sha256sum |
        sha256sum | cut -d' ' -f1
}
