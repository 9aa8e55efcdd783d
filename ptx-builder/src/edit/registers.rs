//! Limits registers in the PTX itself, so that users need no compiler flag. Left alone, the
//! allocator's slow paths give every kernel that calls them over 200.
//!
//! A library that is linked takes a limit on each function. A module that is compiled whole ignores
//! those, and takes a limit on each kernel, which then holds for all that the kernel calls.

use std::collections::HashSet;

use super::{Header, Version};

/// Leaves a kernel room under the 64 registers that each thread of a 1024-thread block has.
const LIBRARY_REGISTERS: u32 = 48;

/// The first PTX version with `.local_maxnreg`, which came with CUDA 12.9.
pub(super) const LIBRARY_VERSION: Version = (8, 8);

const LOCAL_LIMIT: &str = ".local_maxnreg ";

/// Stands between a raised `.version` and the former one.
const FORMER_VERSION: &str = " // without .local_maxnreg: ";

/// Limits each function of the allocator's linkable library.
///
/// A raised `.version` keeps the former one in a comment, from which [`without_local_limits`]
/// restores it.
#[doc(hidden)]
pub fn limit_library_registers(ptx: &str) -> String {
    let directive = format!("{LOCAL_LIMIT}{LIBRARY_REGISTERS}");
    raise_version(&add_directive(ptx, &directive, |function| !function.is_kernel))
}

/// The PTX as it was before [`limit_library_registers`] raised its version, or `None` if it did not.
pub fn without_local_limits(ptx: &str) -> Option<String> {
    let (major, minor) = LIBRARY_VERSION;
    let (head, rest) = ptx.split_once(&format!(".version {major}.{minor}{FORMER_VERSION}"))?;
    Some(format!("{head}.version {}", remove_local_limits(rest)))
}

/// The `-maxrregcount` that stands in for the functions' own limits, if `version` has no such limits.
pub fn limit_by_flag(ptx: &str, version: Version) -> Option<u32> {
    lowest(LOCAL_LIMIT, ptx).filter(|_| version < LIBRARY_VERSION)
}

pub(super) fn remove_local_limits(ptx: &str) -> String {
    ptx.split_inclusive('\n').filter(|line| !line.starts_with(LOCAL_LIMIT)).collect()
}

/// Changes every limit that [`limit_library_registers`] set.
pub(super) fn with_local_limit(ptx: &str, registers: u32) -> String {
    let limit = format!("{LOCAL_LIMIT}{registers}\n");
    let lines = ptx.split_inclusive('\n');
    lines.map(|line| if line.starts_with(LOCAL_LIMIT) { &limit } else { line }).collect()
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
    lowest(".maxnreg ", ptx)
}

fn lowest(directive: &str, ptx: &str) -> Option<u32> {
    ptx.lines().filter_map(|line| line.strip_prefix(directive)?.trim().parse().ok()).min()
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
    let older = Header::of(ptx).map(|header| header.version).filter(|&own| own < LIBRARY_VERSION);
    let Some(older) = older else { return ptx.into() };
    let [older, raised] = [older, LIBRARY_VERSION].map(|(major, minor)| format!("{major}.{minor}"));
    let line = format!(".version {raised}{FORMER_VERSION}{older}");
    ptx.replacen(&format!(".version {older}"), &line, 1)
}

#[cfg(test)]
mod tests {
    use super::{limit_kernel_registers, limit_library_registers, without_local_limits};

    const PTX: &str = ".version 7.0\n.target sm_75\n\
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
    fn our_limits_come_off_again_but_not_a_users_own() {
        assert_eq!(without_local_limits(&limit_library_registers(PTX)).as_deref(), Some(PTX));
        assert_eq!(without_local_limits(".version 8.8\n.func f()\n.local_maxnreg 32\n{}"), None);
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
