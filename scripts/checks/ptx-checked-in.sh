# The copies in ptx/ equal a fresh build, byte for byte. Only the rustc that made them can show that.
export WARPSLAB_PTX=fresh
need_rust
[[ $(rustc --version) == "$(<ptx/rustc-version)" ]] ||
    skip "ptx/ was made by $(<ptx/rustc-version), and this is $(rustc --version)"
need_ptx
for module in warpslab.ptx kernels.ptx gather.ptx; do
    cmp "$PTX_DIR/$module" "ptx/$module" || die "ptx/$module is out of date: run ./x ptx"
done
