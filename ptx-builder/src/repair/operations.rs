//! Turns the operations that LLVM's PTX back end gets wrong or lacks into calls, in the text of the
//! optimised IR. In the PTX a `%` can no longer be told from other arithmetic.

use std::collections::BTreeSet;

use crate::Error;

/// The source of the functions that are called.
pub(crate) const ARITHMETIC: &str = include_str!("arithmetic.rs");

/// One instruction as a call of `__rust_{opcode}_{float}`.
struct Call<'ir> {
    opcode: &'ir str,
    float: &'ir str,
    result: &'ir str,
    /// Each one's type and value.
    arguments: Vec<(&'ir str, &'ir str)>,
}

/// The IR with calls in their place, or `None` if it has no such operation.
pub(crate) fn replace_with_calls(ir: &str) -> Result<Option<String>, Error> {
    let (mut edited, mut declarations, mut function) = (String::new(), BTreeSet::new(), "");
    for line in ir.lines() {
        if line.starts_with("define ") {
            function =
                line.split_once('@').and_then(|(_, rest)| rest.split('(').next()).unwrap_or(line);
        }
        let assignment = line.split_once(" = ").filter(|_| line.starts_with("  %"));
        match assignment.filter(|(_, instruction)| is_faulty(instruction)) {
            None => edited.extend([line, "\n"]),
            Some((value, instruction)) => {
                let unsupported = || Error::Unsupported {
                    operation: instruction.into(),
                    function: function.into(),
                };
                let Call { opcode, float, result, arguments } =
                    parse(instruction).ok_or_else(unsupported)?;
                let types: Vec<_> = arguments.iter().map(|&(kind, _)| kind).collect();
                let values: Vec<_> = arguments.iter().map(|(k, v)| format!("{k} {v}")).collect();
                let callee = format!("{result} @__rust_{opcode}_{float}");
                declarations.insert(format!("declare {callee}({})\n", types.join(", ")));
                edited += &format!("{value} = call {callee}({})\n", values.join(", "));
            }
        }
    }
    Ok((!declarations.is_empty()).then(|| edited + &String::from_iter(declarations)))
}

fn is_faulty(instruction: &str) -> bool {
    let (opcode, rest) = instruction.split_once(' ').unwrap_or_default();
    let has_type = |name| rest.split([' ', '>', ',']).any(|word| word == name);
    match opcode {
        "frem" => true,
        "uitofp" | "sitofp" | "fptoui" | "fptosi" => has_type("i128") || has_type("fp128"),
        "fadd" | "fsub" | "fmul" | "fdiv" | "fcmp" | "fpext" | "fptrunc" => has_type("fp128"),
        _ => rest.contains("@llvm.fpto") && has_type("i128"),
    }
}

/// `None` unless the operands are scalars, and the float has 32 or 64 bits.
fn parse(instruction: &str) -> Option<Call<'_>> {
    // A quoted name may hold any separator.
    let mut is_quoted = false;
    let separates = |c| {
        is_quoted ^= c == '"';
        !is_quoted && " ,()".contains(c)
    };
    let words: Vec<_> = instruction.split(separates).filter(|word| !word.is_empty()).collect();
    let float_at = words.iter().position(|word| ["float", "double"].contains(word))?;
    let (float, after) = (words[float_at], |index: usize| words.get(index + 1).copied());
    if instruction.contains(" x ") {
        return None;
    }
    let saturating = words.iter().find_map(|word| word.strip_prefix("@llvm.")?.split('.').next());
    let opcode = saturating.unwrap_or(words[0]);
    let (result, arguments) = match opcode {
        "frem" => (float, vec![(float, after(float_at)?), (float, after(float_at + 1)?)]),
        "fptoui" | "fptosi" => ("i128", vec![(float, after(float_at)?)]),
        "uitofp" | "sitofp" => {
            (float, vec![("i128", after(words.iter().position(|&word| word == "i128")?)?)])
        }
        _ => return None,
    };
    Some(Call { opcode, float, result, arguments })
}

#[cfg(test)]
mod tests {
    use super::replace_with_calls;

    #[test]
    fn each_operation_becomes_a_declared_call() {
        for (instruction, call) in [
            ("frem nsz float 1.0, %y, !dbg !3", "float @__rust_frem_float(float 1.0, float %y)"),
            ("uitofp nneg i128 %n to double", "double @__rust_uitofp_double(i128 %n)"),
            ("fptoui float %x to i128", "i128 @__rust_fptoui_float(float %x)"),
            (
                "tail call i128 @llvm.fptosi.sat.i128.f64(double %x)",
                "i128 @__rust_fptosi_double(double %x)",
            ),
        ] {
            let ir = replace_with_calls(&format!("  %r = {instruction}")).unwrap().unwrap();
            let callee = call.split_once('(').unwrap().0;
            assert!(ir.starts_with(&format!("  %r = call {call}\ndeclare {callee}(")), "{ir}");
        }
    }

    #[test]
    fn what_llvm_gets_right_stays() {
        let ir = "  %a = uitofp i64 %i128 to double\n  %b = urem i128 %frem, 3\n@s = c\"frem \"";
        assert_eq!(replace_with_calls(ir).unwrap(), None);
    }

    #[test]
    fn an_operation_with_no_stand_in_is_named() {
        for instruction in ["frem <2 x float> %x, %y", "fadd fp128 %x, %y"] {
            let ir = format!("define void @wrap(ptr %p) {{\n  %r = {instruction}\n}}");
            let error = replace_with_calls(&ir).unwrap_err().to_string();
            assert!(error.contains(instruction) && error.contains("`wrap`"), "{error}");
        }
    }
}
