//! Supplies the C functions that `core` calls. LLVM expands those that copy and fill in place.

const MEMCMP: &str = "
.func (.param .b32 order) memcmp(.param .b64 left, .param .b64 right, .param .b64 bytes)
{
	.reg .b64 %left, %right, %bytes;
	.reg .b32 %order, %other;
	.reg .pred %done;
	ld.param.b64 %left, [left];
	ld.param.b64 %right, [right];
	ld.param.b64 %bytes, [bytes];
	mov.b32 %order, 0;
$next:
	setp.eq.u64 %done, %bytes, 0;
	@%done bra $end;
	ld.u8 %order, [%left];
	ld.u8 %other, [%right];
	sub.s32 %order, %order, %other;
	add.u64 %left, %left, 1;
	add.u64 %right, %right, 1;
	sub.u64 %bytes, %bytes, 1;
	setp.ne.s32 %done, %order, 0;
	@!%done bra $next;
$end:
	st.param.b32 [order], %order;
	ret;
}
";

const STRLEN: &str = "
.func (.param .b64 length) strlen(.param .b64 text)
{
	.reg .b64 %text, %at;
	.reg .b32 %byte;
	.reg .pred %more;
	ld.param.b64 %text, [text];
	mov.b64 %at, %text;
$next:
	ld.u8 %byte, [%at];
	setp.ne.u32 %more, %byte, 0;
	@%more add.u64 %at, %at, 1;
	@%more bra $next;
	sub.u64 %at, %at, %text;
	st.param.b64 [length], %at;
	ret;
}
";

/// Turns each import of one into an internal function.
pub(super) fn define(mut ptx: String) -> String {
    for (name, result, definition) in [("memcmp", "b32", MEMCMP), ("strlen", "b64", STRLEN)] {
        let declaration = format!(".func  (.param .{result} func_retval0) {name}\n");
        let import = format!(".extern {declaration}");
        if ptx.contains(&import) {
            ptx = ptx.replace(&import, &declaration) + definition;
        }
    }
    ptx
}

#[cfg(test)]
mod tests {
    use super::{STRLEN, define};

    #[test]
    fn only_an_imported_function_is_defined() {
        let declaration = ".func  (.param .b64 func_retval0) strlen\n();\n";
        assert_eq!(define(format!(".extern {declaration}")), format!("{declaration}{STRLEN}"));
        assert_eq!(define(declaration.into()), declaration);
    }
}
