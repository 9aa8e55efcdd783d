//! Makes a module linkable beside other Rust PTX.

/// Gives internal linkage to every definition with a Rust-mangled name. rustc exports a few, such
/// as the panic handler, under names that every module from the same compiler shares.
pub(crate) fn hide_rust_symbols(ptx: &str) -> String {
    ptx.split_inclusive('\n')
        .map(|line| {
            let exported = line.strip_prefix(".visible ").or_else(|| line.strip_prefix(".weak "));
            exported.filter(|definition| is_rust_internal(definition)).unwrap_or(line)
        })
        .collect()
}

fn is_rust_internal(definition: &str) -> bool {
    let declaration = definition.split_once('=').map_or(definition, |(left, _)| left);
    !declaration.starts_with(".entry")
        && declaration.split_whitespace().any(|word| {
            ["_R", "_ZN", "__rust", "anon_"].iter().any(|prefix| word.starts_with(prefix))
        })
}

#[cfg(test)]
mod tests {
    use super::hide_rust_symbols;

    #[test]
    fn mangled_definitions_become_internal() {
        assert_eq!(
            hide_rust_symbols(
                ".visible .func _RNv17rust_begin_unwind(\n.weak .global .b8 _ZN1xE[1];\n"
            ),
            ".func _RNv17rust_begin_unwind(\n.global .b8 _ZN1xE[1];\n"
        );
    }

    #[test]
    fn c_symbols_kernels_and_imports_keep_their_linkage() {
        let ptx = ".visible .func  (.param .b64 func_retval0) warpslab_malloc(\n\
                   .visible .global .u64 table = _ZN1xE;\n\
                   .visible .entry _ZN6kernelE(\n\
                   .extern .func _ZN4core9panickingE(\n";
        assert_eq!(hide_rust_symbols(ptx), ptx);
    }
}
