# The copies in ptx/ were made from today's sources. Under the rustc that made them, they also equal a
# fresh build, byte for byte.
export WARPSLAB_PTX=fresh
need_rust
[[ $(ptx_sources_digest) == "$(<ptx/sources-digest)" ]] || die "ptx/ does not match its sources: run ./x ptx"
if [[ $(rustc --version) != "$(<ptx/rustc-version)" ]]; then
    echo "compared the sources only: ptx/ was made by $(<ptx/rustc-version), and this is $(rustc --version)"
    exit
fi
need_ptx
for module in warpslab.ptx kernels.ptx gather.ptx; do
    cmp "$PTX_DIR/$module" "ptx/$module" || die "ptx/$module is out of date: run ./x ptx"
done
