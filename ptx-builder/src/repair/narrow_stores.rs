//! LLVM stores the low bits of a value straight from its wider register. If a float operation wrote
//! that register, ptxas converts the number instead. An integer `cvt` in between prevents it.

use std::fmt::Write;

/// Gives every store, of scalars, vectors or parameters, sources no wider than it needs.
pub(super) fn truncate_first(ptx: &str) -> String {
    // ptxas inlines, so a float anywhere in the module may reach any store.
    if ![".f16", ".bf16", ".f32", ".f64"].iter().any(|float| ptx.contains(float)) {
        return ptx.into();
    }
    ptx.split_inclusive('\n').map(|line| mend_store(line).unwrap_or_else(|| line.into())).collect()
}

/// `None` for any line but a store with a source that is too wide.
fn mend_store(line: &str) -> Option<String> {
    let (store, rest) = line.split_once("],")?;
    // The data is one register or a vector of them. A cache policy may follow, and keeps its width.
    let data_end = match rest.trim_start().starts_with('{') {
        true => rest.find('}')? + 1,
        false => rest.find([',', ';'])?,
    };
    let (sources, (others, tail)) = (&rest[..data_end], rest[data_end..].split_once(';')?);
    let opcode = store.split_whitespace().find(|word| !word.starts_with('@'))?;
    let element = opcode.strip_prefix("st.")?.rsplit('.').next()?;
    let bits: u32 = element.strip_prefix(['b', 'u', 's'])?.parse().ok()?;
    // There are no 8-bit registers.
    let narrow_bits = bits.max(16);

    let (mut truncations, mut narrow_sources) = (String::new(), String::new());
    for (index, piece) in sources.split_inclusive(',').enumerate() {
        let source = piece.trim_matches([' ', '\t', '{', '}', ',']);
        match register_bits(source).filter(|&wide_bits| wide_bits > narrow_bits) {
            Some(wide_bits) => {
                let narrow = format!("%narrow{index}");
                let convert = format!("cvt.u{narrow_bits}.u{wide_bits} {narrow}, {source};");
                write!(truncations, " .reg .b{narrow_bits} {narrow}; {convert}").ok()?;
                narrow_sources += &piece.replace(source, &narrow);
            }
            None => narrow_sources += piece,
        }
    }
    let store = store.trim();
    (!truncations.is_empty())
        .then(|| format!("\t{{{truncations} {store}],{narrow_sources}{others}; }}{tail}"))
}

/// By the names that LLVM gives.
fn register_bits(operand: &str) -> Option<u32> {
    match operand.trim_end_matches(|c: char| c.is_ascii_digit()) {
        "%r" => Some(32),
        "%rd" => Some(64),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::{mend_store, truncate_first};

    #[test]
    fn scalars_vectors_and_parameters_are_truncated() {
        for (store, mended) in [
            (
                "\tst.b8 \t[%rd1+1], %rd3;\n",
                "\t{ .reg .b16 %narrow0; cvt.u16.u64 %narrow0, %rd3; st.b8 \t[%rd1+1], %narrow0; }\n",
            ),
            (
                "@%p1 st.param.b32 [param0], %rd3;",
                "\t{ .reg .b32 %narrow0; cvt.u32.u64 %narrow0, %rd3; @%p1 st.param.b32 [param0], %narrow0; }",
            ),
            (
                "st.local.v2.b16 [%rd1], {%rs1, %r2};",
                "\t{ .reg .b16 %narrow1; cvt.u16.u32 %narrow1, %r2; st.local.v2.b16 [%rd1], {%rs1, %narrow1}; }",
            ),
        ] {
            assert_eq!(mend_store(store).as_deref(), Some(mended));
        }
    }

    #[test]
    fn a_cache_policy_keeps_its_width() {
        for data in ["%r1", "{%r1, %r2}"] {
            assert_eq!(mend_store(&format!("st.L2::cache_hint.b32 [%rd1], {data}, %rd2;")), None);
        }
        assert_eq!(
            mend_store("st.L2::cache_hint.b8 [%rd1], %r1, %rd2;").unwrap(),
            "\t{ .reg .b16 %narrow0; cvt.u16.u32 %narrow0, %r1; st.L2::cache_hint.b8 [%rd1], %narrow0, %rd2; }"
        );
    }

    #[test]
    fn other_lines_and_modules_without_floats_stay() {
        let whole = "add.f32 %r1, %r1, %r1;\nst.b32 [%rd1], %r1;\nst.b8 [%rd1], %rs1;\n\
                     st.b8 [%rd1], 7;\natom.add.u32 %r1, [%rd1], %rd2;\n";
        for ptx in [whole, "st.b8 [%rd1], %rd3;\n"] {
            assert_eq!(truncate_first(ptx), ptx);
        }
    }
}
