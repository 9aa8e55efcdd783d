//! Edits of PTX text. The build, the `warpslab` crate, the scripts (through `examples/edit.rs`) and
//! the Python package (through the C library) all make theirs here.
//!
//! | Module | Edits |
//! |---|---|
//! | `header` | the `.version` and the `.target` |
//! | `registers` | limits on registers |
//! | `symbols` | the allocator's names, and CUDA's that it replaces |
//! | `linkage` | what a linker sees of Rust's symbols |
//! | `idle_formatters` | formatting code that nothing can call |
//!
//! Those that only mend a compiler's faults are in `repair`.

mod header;
pub(crate) mod idle_formatters;
pub(crate) mod linkage;
pub(crate) mod registers;
mod symbols;

pub use header::{Header, Version};
pub use registers::{limit_by_flag, without_local_limits};
pub use symbols::{as_dropin, calling_the_allocator, importing_default_heap};

/// The PTX as a toolkit that writes `header` reads it. [`limit_by_flag`] gives what that leaves out.
pub fn for_toolkit(ptx: &str, header: Header) -> String {
    match limit_by_flag(ptx, header.version) {
        Some(_) => header.write_into(&registers::remove_local_limits(ptx)),
        None => header.write_into(ptx),
    }
}

#[cfg(test)]
mod tests {
    use super::{Header, for_toolkit, limit_by_flag};

    const PTX: &str = ".version 8.8 // a note\n.target sm_75\n.func f()\n.local_maxnreg 48\n{\n}\n";

    #[test]
    fn a_toolkit_gets_the_limit_either_in_the_text_or_as_a_flag() {
        for (version, limit, flag) in
            [((8, 8), ".local_maxnreg 48\n", None), ((8, 7), "", Some(48))]
        {
            let expected =
                format!(".version 8.{}\n.target sm_90\n.func f()\n{limit}{{\n}}\n", version.1);
            assert_eq!(for_toolkit(PTX, Header { arch: 90, version }), expected);
            assert_eq!(limit_by_flag(PTX, version), flag);
        }
    }
}
