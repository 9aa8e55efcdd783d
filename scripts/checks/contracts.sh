# The C headers, the Rust functions behind them and the Python package's ctypes declarations agree.
# `ptx-link` does the same for the functions that kernels call.
# It compares functions' types, struct layouts and enumerators, and must notice planted faults.
need_cbindgen
have g++ && have python3 || die "g++ or Python 3.10 is missing: install them"
here=tests/cpp/contracts copy=$SCRATCH/copy

# agree [FILE CHANGE]: with that one change, as a sed script, made to a copy of the sources.
agree() {
    rm -rf "$copy" && mkdir "$copy" || return
    cp -r --parents include cpp host/c_api gpu-kernels/src/list python/src "$copy" || return
    [[ $# == 0 ]] || sed -i "$2" "$copy/$1" || return
    # cbindgen reads only public items, and enums only with a representation. It ignores paths,
    # so the driver's `Handle` would be taken for the heap's, and it takes MaybeUninit for opaque.
    find "$copy" -name '*.rs' -exec sed -Ei '
        s/^( *)(pub\(\w+\) )?(const [A-Z]|struct |enum |type )/\1pub \3/
        s/\bdriver::Handle\b/*mut c_void/g
        s/MaybeUninit<(\w+)>/\1/
        s/^pub enum ElementKind/#[repr(u32)] &/' {} + || return
    cat >"$copy/root.rs" <<END
#[path = "host/c_api/mod.rs"] mod c_api;
#[path = "gpu-kernels/src/list/mod.rs"] mod list;
END
    # Its functions must not clash with the headers', and its shifts need the width that Rust infers.
    cbindgen --quiet --config $here/cbindgen.toml "$copy/root.rs" 2>"$copy/log" |
        sed 's/extern "C"/extern "C++"/; s/(1 << /(1ull << /' >"$copy/rust.h" || die "cbindgen failed: $(<"$copy/log")"
    python3 -B $here/assertions.py "$copy" "$copy/rust.h" | g++ -std=c++17 -fsyntax-only -x c++ -
}

agree

# notices TEXT FILE CHANGE
notices() {
    must_fail "$1 differs" agree "${@:2}"
}
abi=python/src/warpslab/_abi.py
notices warpslab_gather include/warpslab_host.h 's/rows, uint32_t type/rows, uint64_t type/'
notices warpslab_trim include/warpslab_host.h 's/uint64_t\* released_bytes/uint32_t* released_bytes/'
notices warpslab_statistics::frees include/warpslab_host.h '/uint64_t frees;/d; s/uint64_t allocations;/uint64_t frees, allocations;/'
notices WARPSLAB_CHECKED host/c_api/options.rs '/const CHECKED/s/<< 2/<< 3/'
notices WARPSLAB_LIST_STALE include/warpslab_list.h 's/<< 59/<< 60/'
notices warpslab_internal_give_back cpp/internal.h 's/bool warpslab_internal_give_back/int warpslab_internal_give_back/'
notices python::free_lists $abi '/"free_lists"/s/c_uint64, //'
notices python::Options::flags $abi 's/"flags", c_uint32/"flags", c_uint64/'
notices WARPSLAB_REPORT_MAP $abi 's/MAP = 6/MAP = 5/'
