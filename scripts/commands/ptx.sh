# ptx                  rebuild the checked-in device code in ptx/
export WARPSLAB_PTX=fresh
need_ptx
cp "$PTX_DIR"/*.ptx ptx/
rustc --version >ptx/rustc-version
ptx_sources_digest >ptx/sources-digest
wc -c ptx/*.ptx
