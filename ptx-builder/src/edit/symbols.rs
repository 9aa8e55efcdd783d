//! The allocator's names, and CUDA's that it replaces.

use super::registers::with_local_limit;

/// What nvcc compiles every form of device allocation to, and the allocator's function for each.
const REPLACEMENTS: [(&str, &str); 3] = [
    ("malloc", "warpslab_internal_malloc"),
    ("free", "warpslab_internal_free"),
    ("__cuda_syscall_aligned_malloc", "warpslab_internal_aligned_malloc"),
];

/// From sm_80, ptxas takes a call by one of CUDA's names to leave the registers from R32 up alone.
const DROPIN_REGISTERS: u32 = 32;

/// The allocator with its default heap left for CUDA C++ to define, so that the CUDA runtime knows
/// the variable and can set it.
pub fn importing_default_heap(ptx: &str) -> String {
    const NAME: &str = " warpslab_default_heap";
    let import = |line: &str| {
        let (kind, rest) = line.strip_prefix(".visible .const")?.split_once(NAME)?;
        let (_, end) = rest.split_once(';').filter(|_| rest.starts_with([' ', ';']))?;
        Some(format!(".extern .const{kind}{NAME};{end}"))
    };
    ptx.split_inclusive('\n').map(|line| import(line).unwrap_or_else(|| line.into())).collect()
}

/// CUDA's three allocation functions, with a copy of the allocator that links beside the original.
pub fn as_dropin(allocator: &str) -> String {
    let ptx = with_local_limit(&importing_default_heap(allocator), DROPIN_REGISTERS);
    let is_replacement = |line: &str| REPLACEMENTS.iter().any(|(_, ours)| line.contains(ours));
    let hidden = ptx.split_inclusive('\n').map(|line| match line.strip_prefix(".visible ") {
        Some(rest) if rest.starts_with(".func") && !is_replacement(line) => rest,
        _ => line,
    });
    let renamed = REPLACEMENTS
        .iter()
        .fold(hidden.collect(), |ptx: String, (cudas, ours)| ptx.replace(ours, cudas));
    // The host library tells the two copies apart by the crate's name in their symbols.
    renamed.replace("warpslab_device", "warpslab_dropin")
}

/// A user's PTX, calling the ordinary allocator where it called CUDA's heap. Under our names, ptxas
/// expects no registers to be spared.
pub fn calling_the_allocator(ptx: &[u8]) -> Vec<u8> {
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$".contains(byte);
    let mut result = Vec::with_capacity(ptx.len());
    for word in ptx.chunk_by(|left, right| is_in_name(left) == is_in_name(right)) {
        let is_symbol = !matches!(result.last(), Some(b'%' | b'.'));
        let replaced = REPLACEMENTS.iter().find(|(cudas, _)| is_symbol && cudas.as_bytes() == word);
        result.extend(replaced.map_or(word, |(_, ours)| ours.as_bytes()));
    }
    result
}

#[cfg(test)]
mod tests {
    use super::{as_dropin, calling_the_allocator, importing_default_heap};

    #[test]
    fn only_the_default_heap_is_imported() {
        let other = ".visible .const .u64 warpslab_default_heaps;\n";
        for end in [";", " = 0;"] {
            assert_eq!(
                importing_default_heap(&format!(
                    ".visible .const .u64 warpslab_default_heap{end}\n{other}"
                )),
                format!(".extern .const .u64 warpslab_default_heap;\n{other}")
            );
        }
    }

    #[test]
    fn the_dropin_exports_only_cudas_names_and_keeps_to_32_registers() {
        let allocator = ".visible .const .u64 warpslab_default_heap;\n\
            .visible .func warpslab_free()\n\
            .visible .func warpslab_internal_free(.param .b64 warpslab_internal_free_param_0)\n\
            .visible .func (.param .b64 r) warpslab_internal_aligned_malloc()\n\
            .local_maxnreg 48\n\
            call _R15warpslab_device6refill;\n";
        let dropin = ".extern .const .u64 warpslab_default_heap;\n\
            .func warpslab_free()\n\
            .visible .func free(.param .b64 free_param_0)\n\
            .visible .func (.param .b64 r) __cuda_syscall_aligned_malloc()\n\
            .local_maxnreg 32\n\
            call _R15warpslab_dropin6refill;\n";
        assert_eq!(as_dropin(allocator), dropin);
    }

    #[test]
    fn a_users_calls_are_renamed_but_no_name_that_only_resembles_one() {
        assert_eq!(
            calling_the_allocator(b"malloc(\ncall (r),\n__cuda_syscall_aligned_malloc, \xff free"),
            b"warpslab_internal_malloc(\ncall (r),\nwarpslab_internal_aligned_malloc, \xff warpslab_internal_free"
        );
        let others = b"%free x.free $free free$1 my_malloc malloc_param_0";
        assert_eq!(calling_the_allocator(others), others);
    }
}
