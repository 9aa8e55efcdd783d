# The files that docs/start-rust.md tells a user to write compile, and their kernel assembles.
need_rust_src
need_cuda
mkdir -p "$SCRATCH"/{src,kernels/src}
# A code block whose first line is a comment with a file's name is that file.
sed -E "s#\"(\.\./)+warpslab#\"$ROOT#" docs/start-rust.md | awk -v project="$SCRATCH" '
    /^```/ { file = ""; opens = /```[a-z]/; next }
    opens && /^(#|\/\/) [A-Za-z\/]+\.(rs|toml)$/ { file = project "/" $2 }
    { opens = 0 }
    file { print > file }'
cp Cargo.lock "$SCRATCH/"
cp Cargo.lock "$SCRATCH/kernels/"
out_dir=$(WARPSLAB_PTX=checked-in cargo check --quiet --manifest-path "$SCRATCH/Cargo.toml" \
    --target-dir "$TARGET_DIR" --message-format=json-render-diagnostics |
    cargo_json_field out_dir 'build-script-executed.*build\/collatz-[0-9a-f]*\/out')
grep -q -F '[warpslab_default_heap]' "$out_dir/kernels.ptx" || die "the kernel does not allocate"
! grep -E 'callprototype|warpslab_stack_bytes' "$out_dir/kernels.ptx" || die "the kernel needs a larger stack"
ptxas -arch sm_75 "$out_dir/kernels.ptx" -o "$SCRATCH/kernels.cubin"
# As an editor checks it: for the CPU, with stable Rust.
cargo check --quiet --manifest-path "$SCRATCH/kernels/Cargo.toml" --target-dir "$TARGET_DIR"
