//! Limits registers in the PTX itself, so that users need no compiler flag. Left alone, the
//! allocator's slow paths give every kernel that calls them over 200.
//!
//! A library that is linked takes a limit on each function. A module that is compiled whole ignores
//! those, and takes a limit on each kernel, which then holds for all that the kernel calls.

use std::collections::HashSet;

/// Leaves a kernel room under the 64 registers that each thread of a 1024-thread block has.
const LIBRARY_REGISTERS: u32 = 48;

/// The first PTX version with `.local_maxnreg`, which came with CUDA 12.9.
const LIBRARY_VERSION: (u32, u32) = (8, 8);

/// Limits each function of the allocator's linkable library.
///
/// A raised `.version` keeps the former one in a comment, from which the `warpslab` crate restores
/// it for an older driver.
#[doc(hidden)]
pub fn limit_library_registers(ptx: &str) -> String {
    let directive = format!(".local_maxnreg {LIBRARY_REGISTERS}");
    raise_version(&add_directive(ptx, &directive, |function| !function.is_kernel))
}

/// Holds each kernel that can reach the allocator to `registers` a thread, from 24 to 255, unless
/// it has launch bounds of its own. 64 allows blocks of 1024 threads.
///
/// [`PtxBuilder`](crate::PtxBuilder) does this itself. Call it on what `cuda_builder` wrote.
///
/// # Panics
/// If `registers` is out of range.
#[must_use]
pub fn limit_kernel_registers(ptx: &str, registers: u32) -> String {
    assert!((24..=255).contains(&registers), "a kernel has 24 to 255 registers, not {registers}");
    let allocating = reaching_allocator(&definitions(ptx));
    add_directive(ptx, &format!(".maxnreg {registers}"), |function| {
        let bounds = [".maxnreg", ".maxntid", ".reqntid"];
        function.is_kernel
            && allocating.contains(function.name)
            && !bounds.iter().any(|bound| function.header.contains(bound))
    })
}

/// The fewest registers that a kernel is held to, and so the most that a shared function may take.
pub(crate) fn lowest_limit(ptx: &str) -> Option<u32> {
    ptx.lines().filter_map(|line| line.strip_prefix(".maxnreg ")?.trim().parse().ok()).min()
}

/// A function with a body.
pub(crate) struct Definition<'a> {
    pub name: &'a str,
    pub is_kernel: bool,
    pub header: &'a str,
    /// The offset of the body's opening brace.
    pub body_start: usize,
    pub body: &'a str,
}

pub(crate) fn definitions(ptx: &str) -> Vec<Definition<'_>> {
    let mut starts = Vec::new();
    let mut offset = 0;
    for line in ptx.split_inclusive('\n') {
        if line.split_whitespace().take(2).any(|word| word == ".func" || word == ".entry") {
            starts.push(offset);
        }
        offset += line.len();
    }
    starts.push(ptx.len());
    let parse = |range: &[usize]| {
        let text = &ptx[range[0]..range[1]];
        let (header, body) = text[..text.rfind("\n}")? + 1].split_at(text.find("\n{")? + 1);
        // The name comes last before the parameters. A result, if any, is in brackets before it.
        let first_line = header.lines().next()?;
        let name = first_line.rsplit_once('(')?.0.split_whitespace().next_back()?;
        let (is_kernel, body_start) = (first_line.contains(".entry"), range[0] + header.len());
        (!header.contains(';')).then_some(Definition { name, is_kernel, header, body_start, body })
    };
    starts.windows(2).filter_map(parse).collect()
}

/// The functions that call the device crate, directly or not. A call through a pointer may.
fn reaching_allocator<'a>(functions: &[Definition<'a>]) -> HashSet<&'a str> {
    let is_ours = |word: &str| word.contains("warpslab_device");
    let has_allocator = functions.iter().any(|function| is_ours(function.name));
    let words = |function: &Definition<'a>| -> HashSet<_> {
        function.body.split([' ', '\t', '\n', ',', ';', '(']).collect()
    };
    let mut others: Vec<_> = functions.iter().map(|each| (each.name, words(each))).collect();
    let mut reaching = HashSet::new();
    loop {
        let reaches = |word: &&str| {
            is_ours(word) || reaching.contains(word) || has_allocator && *word == ".callprototype"
        };
        let found: Vec<_> = others.extract_if(.., |(_, words)| words.iter().any(reaches)).collect();
        if found.is_empty() {
            return reaching;
        }
        reaching.extend(found.into_iter().map(|(name, _)| name));
    }
}

fn add_directive(ptx: &str, directive: &str, selects: impl Fn(&Definition) -> bool) -> String {
    let (mut result, mut copied) = (String::new(), 0);
    for function in definitions(ptx).into_iter().filter(selects) {
        result.extend([&ptx[copied..function.body_start], directive, "\n"]);
        copied = function.body_start;
    }
    result + &ptx[copied..]
}

fn raise_version(ptx: &str) -> String {
    let older = ptx.lines().find_map(|line| line.strip_prefix(".version ")).filter(|version| {
        let (major, minor) = version.trim().split_once('.').unwrap_or_default();
        major.parse().ok().zip(minor.parse().ok()).is_some_and(|version| version < LIBRARY_VERSION)
    });
    let Some(older) = older else { return ptx.into() };
    let (major, minor) = LIBRARY_VERSION;
    let raised = format!(".version {major}.{minor} // without .local_maxnreg: {older}");
    ptx.replacen(&format!(".version {older}"), &raised, 1)
}

#[cfg(test)]
mod tests {
    use super::{limit_kernel_registers, limit_library_registers};

    const PTX: &str = ".version 7.0\n\
        .func grow\n()\n;\n\
        .visible .entry by_way_of_grow(\n)\n{\ncall.uni\ngrow,\n();\n}\n\
        .visible .entry by_pointer()\n{\np: .callprototype ()_ ();\n}\n\
        .visible .entry bounded()\n.maxntid 128\n{\ncall.uni grow, ();\n}\n\
        .visible .entry unrelated()\n{\ncall.uni grown, ();\n}\n// .globl grow\n\
        .func grow()\n{\n{\ncall.uni (r), _R15warpslab_device6refill, ();\n}\n}\n\
        .func grown()\n{\n}\n\
        .func (.param .b64 r) _R15warpslab_device6refill(\n.param .b64 p\n)\n{\n}\n";

    fn with_directive(ptx: &str, directive: &str, after: &[&str]) -> String {
        after.iter().fold(ptx.into(), |ptx, end| ptx.replace(end, &format!("{end}{directive}\n")))
    }

    #[test]
    fn a_library_has_every_function_limited_and_a_version_that_allows_it() {
        let limited =
            with_directive(PTX, ".local_maxnreg 48", &["grow()\n", "grown()\n", "p\n)\n"]);
        let raised = limited.replace("7.0", "8.8 // without .local_maxnreg: 7.0");
        assert_eq!(limit_library_registers(PTX), raised);
        assert_eq!(
            limit_library_registers(&PTX.replace("7.0", "9.0")),
            limited.replace("7.0", "9.0")
        );
    }

    #[test]
    fn only_unbounded_kernels_that_can_allocate_are_limited() {
        let limited =
            with_directive(PTX, ".maxnreg 64", &["by_way_of_grow(\n)\n", "by_pointer()\n"]);
        assert_eq!(limit_kernel_registers(PTX, 64), limited);
        assert_eq!(limit_kernel_registers(&limited, 32), limited);
    }

    #[test]
    fn a_module_without_the_allocator_is_left_alone() {
        let ptx = PTX.replace("warpslab_device", "other");
        assert_eq!(limit_kernel_registers(&ptx, 64), ptx);
    }
}
