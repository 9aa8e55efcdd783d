//! In some functions that call themselves, ptxas keeps values in registers that a warp shares,
//! although its lanes have parted. It does not when the call goes by way of a second function,
//! nor in a module that is compiled whole.

use crate::edit::registers::{Definition, definitions};

/// Sends each function's calls of itself through a relay.
pub(super) fn relay(ptx: &str) -> String {
    let (mut result, mut copied) = (String::new(), 0);
    for function in definitions(ptx) {
        let (callee, relay) =
            (format!(" {},", function.name), format!(" {}_relay,", function.name));
        let calls_itself =
            |line: &str| line.trim_start().starts_with("call") && line.contains(&callee);
        if !function.body.lines().any(calls_itself) {
            continue;
        }
        let Some((signature, body)) = relay_of(&function) else { continue };
        let header_start = function.body_start - function.header.len();
        result.extend([&ptx[copied..header_start], &signature, ";\n", function.header]);
        for line in function.body.split_inclusive('\n') {
            result += &if calls_itself(line) { line.replace(&callee, &relay) } else { line.into() };
        }
        // The body stops short of its closing brace, so the relay ends with that one.
        result.extend(["}\n", &signature, "\n{\n", &body]);
        copied = function.body_start + function.body.len();
    }
    result + &ptx[copied..]
}

/// The relay's signature, and its body without braces.
fn relay_of(function: &Definition) -> Option<(String, String)> {
    let (before, after) = function.header.split_once(&format!("{}(", function.name))?;
    let result = before.split_once('(').and_then(|(_, rest)| rest.split(')').next());
    let list = after.split(')').next()?;

    let (mut body, mut arguments) = (String::new(), Vec::new());
    for parameter in list.split(',').map(str::trim).filter(|parameter| !parameter.is_empty()) {
        let (argument, name) = (format!("argument{}", arguments.len()), name_in(parameter)?);
        body += &format!("\t{};\n", parameter.replace(name, &argument));
        body += &copy(parameter, name, &argument)?;
        arguments.push(argument);
    }
    let call = format!("{}, ({});\n", function.name, arguments.join(", "));
    match result {
        None => body += &format!("\tcall.uni {call}"),
        Some(result) => {
            let name = name_in(result)?;
            body +=
                &format!("\t{};\n\tcall.uni (returned), {call}", result.replace(name, "returned"));
            body += &copy(result, "returned", name)?;
        }
    }
    let result = result.map_or(String::new(), |result| format!("({result}) "));
    Some((format!(".func {result}{}_relay({list})", function.name), body + "\tret;\n"))
}

/// Of `.param .b64 name` or `.param .align 8 .b8 name[16]`.
fn name_in(declaration: &str) -> Option<&str> {
    declaration.split('[').next()?.split_whitespace().next_back()
}

/// Copies one parameter of the declared type to another, element by element.
fn copy(declaration: &str, from: &str, to: &str) -> Option<String> {
    let element = declaration.split_whitespace().rfind(|word| word.starts_with('.'))?;
    let count = declaration.split(['[', ']']).nth(1).map_or(Ok(1), str::parse::<usize>).ok()?;
    // Only bytes come in arrays, and there are no 8-bit registers.
    let register = if element == ".b8" { ".b16" } else { element };
    let one = |at| {
        format!(
            "\t{{ .reg {register} %value; ld.param{element} %value, [{from}+{at}]; \
             st.param{element} [{to}+{at}], %value; }}\n"
        )
    };
    Some((0..count).map(one).collect())
}

#[cfg(test)]
mod tests {
    use super::relay;

    const PTX: &str = ".func (.param .b64 out) walk(\n.param .align 1 .b8 pair[2]\n)\n{\n\
        \tcall.uni (retval0), CALLEE, (param0);\n}\n.func other()\n{\n\tcall.uni walk, ();\n}\n";

    #[test]
    fn a_call_of_itself_passes_every_byte_through_a_relay() {
        let ptx = relay(&PTX.replace("CALLEE", "walk"));
        let signature = ".func (.param .b64 out) walk_relay(\n.param .align 1 .b8 pair[2]\n)";
        assert!(ptx.starts_with(&format!("{signature};\n")), "{ptx}");
        for part in [
            &format!("call.uni (retval0), walk_relay, (param0);\n}}\n{signature}\n{{\n"),
            "[pair+1]; st.param.b8 [argument0+1]",
            "call.uni (returned), walk, (argument0);",
            "[returned+0]; st.param.b64 [out+0]",
            "\tret;\n}\n.func other()\n{\n\tcall.uni walk, ();\n}\n",
        ] {
            assert!(ptx.contains(part), "{part} is not in {ptx}");
        }
    }

    #[test]
    fn other_calls_stay() {
        let ptx = PTX.replace("CALLEE", "walker");
        assert_eq!(relay(&ptx), ptx);
    }
}
