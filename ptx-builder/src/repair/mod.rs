//! Every edit that makes rustc's output compute what the source says.
//!
//! | Module | Fault that it mends |
//! |---|---|
//! | this one | LLVM miscompiles some pointer arithmetic |
//! | `operations` | LLVM gets float `%` wrong, and cannot convert between floats and 128-bit integers |
//! | `narrow_stores` | ptxas converts a float where it should store some of its bits |
//! | `self_calls` | ptxas miscompiles some functions that call themselves |
//! | `c_functions` | nothing defines `memcmp` and `strlen` |

#[cfg(test)]
mod arithmetic;
mod c_functions;
mod narrow_stores;
pub(crate) mod operations;
mod self_calls;

/// Turns off a pass that takes the `xor` of a sign-extended `bool` for an addition, and so computes
/// wrong addresses, as in the merges of `sort`.
pub(crate) const LLVM_OPTION: &str = "-disable-separate-const-offset-from-gep";

/// The edits of the PTX. Those of [`operations`] come before it exists.
pub(crate) fn mend_ptx(ptx: &str) -> String {
    c_functions::define(self_calls::relay(&narrow_stores::truncate_first(ptx)))
}
