# Float `%` is mended with the LLVM that rustc loads, wherever that is. Without it, the crate builds and warns.
need_rust_src
mkdir "$SCRATCH"/{src,out}
printf '[package]\nname = "remainder"\nedition = "2024"\n[workspace]\n' >"$SCRATCH/Cargo.toml"
cat >"$SCRATCH/src/lib.rs" <<'END'
#![no_std]
#[panic_handler]
fn stop(_: &core::panic::PanicInfo) -> ! { loop {} }
#[unsafe(no_mangle)]
extern "C" fn remainder(x: f64, y: f64) -> f64 { x % y }
END
# A rustc whose sysroot has no LLVM. With HIDE set, it does not show its libraries either.
cat >"$SCRATCH/rustc" <<END
#!/usr/bin/env bash
[[ \$* != --print=sysroot ]] || exec echo "$SCRATCH"
[[ -z \${HIDE:-} ]] || unset LD_DEBUG
exec rustc "\$@"
END
chmod +x "$SCRATCH/rustc"
cargo build --quiet --locked --package warpslab-build --example compile
library=$(rust_library)

compile() {
    OUT_DIR=$SCRATCH/out RUSTC=$SCRATCH/rustc WARPSLAB_RUST_SRC=$library \
        WARPSLAB_SYSROOT_CACHE=${WARPSLAB_SYSROOT_CACHE:-$TARGET_DIR/warpslab-ptx} \
        "$TARGET_DIR/debug/examples/compile" "$SCRATCH" "$SCRATCH/remainder.ptx" >"$SCRATCH/log"
}

compile
grep -q __rust_frem_double "$SCRATCH/remainder.ptx" || die "rustc's LLVM was not found"
HIDE=1 compile
grep 'cargo::warning=float `%` .* is inexact' "$SCRATCH/log" || die "there was no warning"
grep -q 'div\.rn\.f64' "$SCRATCH/remainder.ptx" || die "the remainder was not compiled"
