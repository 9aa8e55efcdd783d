//! The calls in a PTX module that is compiled whole.

use std::collections::{HashMap, HashSet};

/// Each function that makes calls, with its callees.
pub(super) fn calls(ptx: &str) -> HashMap<&str, HashSet<&str>> {
    enum Next {
        Caller,
        Callee,
    }

    let code = ptx.lines().map(|line| line.split_once("//").map_or(line, |(code, _)| code));
    let pieces = code.flat_map(|line| line.split_inclusive(['(', ')']));
    let (mut graph, mut caller, mut next, mut depth) =
        (HashMap::<_, HashSet<_>>::new(), "", None, 0);
    for piece in pieces {
        // A result in brackets stands between the keyword and the name.
        for word in piece.split(|c: char| c.is_whitespace() || "(){},;".contains(c)) {
            match (word, &next) {
                (".func" | ".entry", _) => (next, depth) = (Some(Next::Caller), 0),
                ("call" | "call.uni", _) => (next, depth) = (Some(Next::Callee), 0),
                _ if depth > 0 || word.is_empty() || word.starts_with('.') => {}
                (_, Some(Next::Caller)) => (caller, next) = (word, None),
                (_, Some(Next::Callee)) => {
                    graph.entry(caller).or_default().insert(word);
                    next = None;
                }
                (_, None) => {}
            }
        }
        depth += i32::from(piece.ends_with('(')) - i32::from(piece.ends_with(')'));
    }
    graph
}

#[cfg(test)]
mod tests {
    use crate::needs::needs;

    const TWO_FUNCTIONS: &str = "
        .func (.param .b32 result) odd(.param .b32 n);
        .func  (.param .b32 result) even
        (.param .b32 n)
        {
            call.uni (retval0),
            odd,
            (param0);
        }
        .visible .func odd(.param .b32 n) { @%p1 call NEXT, (param0); } // call odd
        .entry kernel() { call.uni (retval0), even, (param0); }";

    #[test]
    fn recursion_is_found_through_other_functions() {
        for (next, recurses) in [("vprintf", false), ("even", true), ("odd", true)] {
            let needs = needs(&TWO_FUNCTIONS.replace("NEXT", next));
            assert_eq!(needs["kernel"].stack_bytes.is_some(), recurses, "{next}");
        }
    }
}
