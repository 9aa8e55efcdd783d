//! Empties formatting code that cannot run.
//!
//! A panic's arguments hold the addresses of their `fmt` methods, so LLVM keeps those even if the
//! panic handler formats nothing. They would be compiled at every load.

use std::collections::{HashMap, HashSet};

use crate::edit::registers::definitions;
use crate::needs::is_in_name;

/// Part of the mangled name of every `fmt` method.
const FORMATTER: &str = "3fmt";
/// Comes with every call through a pointer.
const INDIRECT_CALL: &str = ".callprototype";

/// The body of each function, and the initial value of each variable, by name.
type Texts<'ptx> = HashMap<&'ptx str, &'ptx str>;

/// Leaves a trap in each function that only a formatter's address leads to, if nothing else calls
/// through a pointer.
pub(crate) fn empty(ptx: &str) -> String {
    // Another module's code might call through an address that it gets from this one.
    if [".extern .func", ".visible .func", ".weak .func"].iter().any(|link| ptx.contains(link)) {
        return ptx.into();
    }
    let functions = definitions(ptx);
    let mut texts: Texts = functions.iter().map(|each| (each.name, each.body)).collect();
    let mut roots: Vec<_> = functions.iter().filter(|f| f.is_kernel).map(|f| f.name).collect();
    for line in ptx.lines().filter(|line| line.starts_with('.')) {
        let Some((declaration, value)) = line.split_once(" = ") else { continue };
        let name = declaration.split('[').next().and_then(|rest| rest.split(' ').next_back());
        texts.extend(name.map(|name| (name, value)));
        roots.extend(name.filter(|_| line.starts_with(".visible") || line.starts_with(".weak")));
    }

    let is_call = |line: &str| line.split_whitespace().take(2).any(|word| word.starts_with("call"));
    let is_address = |line: &str| line.contains("mov.") || line.contains('{') && !is_call(line);
    let live =
        reached(&texts, &roots, |line, name| !(name.contains(FORMATTER) && is_address(line)));
    if live.iter().any(|name| texts[name].contains(INDIRECT_CALL)) {
        return ptx.into();
    }
    let kept = reached(&texts, &roots, |_, _| true);
    let (mut result, mut copied) = (String::new(), 0);
    for idle in functions.iter().filter(|f| kept.contains(f.name) && !live.contains(f.name)) {
        result.extend([&ptx[copied..idle.body_start], "{\n\ttrap;\n"]);
        copied = idle.body_start + idle.body.len();
    }
    result + &ptx[copied..]
}

/// The roots and all that they name, directly or not, in the lines that `follows` accepts.
fn reached<'ptx>(
    texts: &Texts<'ptx>,
    roots: &[&'ptx str],
    follows: impl Fn(&str, &str) -> bool,
) -> HashSet<&'ptx str> {
    let (mut reached, mut pending) = (HashSet::new(), roots.to_vec());
    while let Some(name) = pending.pop() {
        if reached.insert(name) {
            for line in texts[name].lines() {
                let words = line.split(|c| !is_in_name(c));
                pending
                    .extend(words.filter(|word| texts.contains_key(word) && follows(line, word)));
            }
        }
    }
    reached
}

#[cfg(test)]
mod tests {
    use super::empty;

    const PTX: &str = ".global .u64 table[2] = {_R5Debug3fmt, drop_it};\n\
        .func _R7Display3fmt()\n{\n\tcall.uni pad, ();\n\tcall.uni shared, ();\n}\n\
        .func _R5Debug3fmt()\n{\n\tdebug;\n}\n\
        .func pad()\n{\n\tp: .callprototype ()_ ();\n}\n\
        .func drop_it()\n{\n\tret;\n}\n\
        .func shared()\n{\n\tret;\n}\n\
        .visible .entry kernel()\n{\n\tmov.b64 %rd1, _R7Display3fmt;\n\tmov.b64 %rd2, table;\n\
        \tcall.uni shared, ();\n\tMORE\n}\n";

    #[test]
    fn formatters_and_what_only_they_call_become_traps() {
        let bodies =
            ["call.uni pad, ();\n\tcall.uni shared, ();", "debug;", "p: .callprototype ()_ ();"];
        let emptied = bodies.iter().fold(PTX.to_owned(), |ptx, body| ptx.replace(body, "trap;"));
        assert_eq!(empty(PTX), emptied);
    }

    #[test]
    fn they_stay_if_anything_may_call_through_a_pointer() {
        for more in ["q: .callprototype ()_ ();", "call.uni _R7Display3fmt, ();"] {
            let ptx = PTX.replace("MORE", more);
            assert_eq!(empty(&ptx), ptx);
        }
        let linked = format!(".extern .func log();\n{PTX}");
        assert_eq!(empty(&linked), linked);
    }
}
