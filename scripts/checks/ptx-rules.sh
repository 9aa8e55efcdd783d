# Rules for the text of the PTX. Each runs on the real modules, and on planted faults that it must catch.
# Every atomic and fence names an ordering and a scope. No load is `ld.global.nc`. No symbol is
# undefined, and only `warpslab_` names are exported.
need_ptx
library=$PTX_DIR/warpslab.ptx kernels=$PTX_DIR/kernels.ptx

# refuse REASON <LINES: fails if there are any lines.
refuse() {
    local lines
    lines=$(cat)
    [[ -z $lines ]] || die "$1:"$'\n'"$(head -20 <<<"$lines")"
}

# The opcodes in a file that match a pattern, each once.
opcodes() {
    sed 's,//.*,,' "$1" | tr -s '[:space:];{}' '\n' | sort -u | awk "/^($2)/"
}

# The names that a file declares with one linkage, such as .extern.
symbols() {
    grep -E "^\.($2) " "$1" | sed -E 's/\([^)]*\)//; s/ *[[(;=].*//' | awk '{ print $NF }' | sort -u || true
}

# core::sync::atomic compiles to operations that lack one or both.
atomics_are_explicit() {
    opcodes "$1" '(atom|red|fence|membar)\.|(ld|st)\..*(relaxed|acquire|release)' |
        awk '!(/\.(relaxed|acquire|release|acq_rel|sc)\./ && /\.(cta|gpu|sys)(\.|$)/)' |
        refuse "an atomic lacks an ordering or a scope"
}

# The allocator has no use for these. The kernels fill chunks with them, so that no store is dropped.
nothing_is_volatile() {
    opcodes "$1" '(ld|st)\..*volatile' | refuse "a volatile access stands in for an atomic"
}

loads_are_coherent() {
    opcodes "$1" 'ld\..*\.nc(\.|$)|ldu\.' | refuse "a load may read a stale cache"
}

# imports_resolve FILE LIBRARY
imports_resolve() {
    comm -23 <(symbols "$1" extern) <(symbols "$2" visible) | refuse "a symbol is undefined"
}

exports_are_ours() {
    symbols "$1" 'visible|weak|common' | awk '!/^warpslab_/' | refuse "a symbol could clash with a user's"
}

header_is_defined() {
    sed -n 's/^__device__ .*\b\(warpslab_[a-z_]*\)(.*/\1/p' include/warpslab.h | sort |
        comm -23 - <(symbols "$1" visible) | refuse "a function of warpslab.h is missing"
}

for module in "$library" "$kernels" "$PTX_DIR/gather.ptx"; do
    atomics_are_explicit "$module"
    loads_are_coherent "$module"
done
nothing_is_volatile "$library"
imports_resolve "$library" "$library"
imports_resolve "$PTX_DIR/gather.ptx" "$PTX_DIR/gather.ptx"
# The demo also times CUDA's own heap.
printf '.visible .func %s\n' malloc free | cat "$library" - >"$SCRATCH/with_cuda.ptx"
imports_resolve "$kernels" "$SCRATCH/with_cuda.ptx"
exports_are_ours "$library"
header_is_defined "$library"

# catches RULE TEXT LINE: the rule must refuse the library once the line is added.
catches() {
    printf '%s\n' "$3" | cat "$library" - >"$SCRATCH/planted.ptx"
    must_fail "$2" "$1" "$SCRATCH/planted.ptx" "$library"
}
catches atomics_are_explicit atom.add.u64 'atom.add.u64 %rd1, [%rd2], 1;'
catches atomics_are_explicit atom.gpu.or.b32 '@%p1 atom.gpu.or.b32 %r1, [%rd2], 1;'
catches atomics_are_explicit red.release.add '{red.release.add.u32 [%rd2], 1;}'
catches nothing_is_volatile ld.volatile 'ld.volatile.global.u32 %r1, [%rd2];'
catches atomics_are_explicit membar.gl 'membar.gl;'
catches loads_are_coherent ld.global.nc 'ld.global.nc.u64 %rd1, [%rd2];'
catches imports_resolve memcmp '.extern .func  (.param .b32 func_retval0) memcmp'
catches imports_resolve _ZN4core9panicking '.extern .func _ZN4core9panickingE'
catches exports_are_ours rust_begin_unwind '.visible .func rust_begin_unwind('
catches exports_are_ours TABLE '.weak .global .align 1 .b8 TABLE[2] = {1, 2};'
sed 's/warpslab_calloc/warpslab_other/' "$library" >"$SCRATCH/planted.ptx"
must_fail warpslab_calloc header_is_defined "$SCRATCH/planted.ptx"
