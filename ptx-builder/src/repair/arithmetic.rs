//! The functions that stand in for [`operations`](super::operations). This file is compiled for the
//! GPU as a crate of its own, and for the CPU only to be tested.
//!
//! Their prefix keeps them from a linker's sight.

const TWO_TO_THE_64: f64 = (1u128 << 64) as f64;

/// The power of two with this exponent, which is that of a normal number.
#[inline(always)]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

/// A finite magnitude is `mantissa * 2^(exponent - 1074)`.
#[inline(always)]
fn mantissa_and_exponent(value: f64) -> (u64, u32) {
    let bits = value.abs().to_bits();
    let exponent = ((bits >> 52) as u32).saturating_sub(1);
    (bits - (u64::from(exponent) << 52), exponent)
}

#[unsafe(no_mangle)]
fn __rust_frem_double(dividend: f64, divisor: f64) -> f64 {
    let (modulus, scale) = mantissa_and_exponent(divisor);
    if !dividend.is_finite() || divisor.is_nan() || modulus == 0 {
        return f64::NAN;
    }
    if dividend.abs() < divisor.abs() {
        return dividend;
    }
    let (mantissa, exponent) = mantissa_and_exponent(dividend);
    let (mut rest, mut doublings) = (mantissa % modulus, exponent - scale);
    while doublings != 0 {
        // A mantissa leaves 11 bits of a word free.
        let step = doublings.min(11);
        (rest, doublings) = ((rest << step) % modulus, doublings - step);
    }
    let unit = f64::from_bits(if scale < 52 { 1 << scale } else { u64::from(scale - 51) << 52 });
    (rest as f64 * unit).copysign(dividend)
}

#[unsafe(no_mangle)]
fn __rust_frem_float(dividend: f32, divisor: f32) -> f32 {
    __rust_frem_double(dividend.into(), divisor.into()) as f32
}

/// The top 64 bits, the last of them set if any below is, and their weight. That bit rounds as all
/// the lost ones would.
#[inline(always)]
fn top_bits(value: u128) -> (u64, f64) {
    let shift = 64 - ((value >> 64) as u64).leading_zeros();
    let is_inexact = value >> shift << shift != value;
    ((value >> shift) as u64 | u64::from(is_inexact), power_of_two(shift as i32))
}

#[unsafe(no_mangle)]
fn __rust_uitofp_double(value: u128) -> f64 {
    let (bits, weight) = top_bits(value);
    bits as f64 * weight
}

#[unsafe(no_mangle)]
fn __rust_uitofp_float(value: u128) -> f32 {
    let (bits, weight) = top_bits(value);
    bits as f32 * weight as f32
}

#[unsafe(no_mangle)]
fn __rust_sitofp_double(value: i128) -> f64 {
    let magnitude = __rust_uitofp_double(value.unsigned_abs());
    if value < 0 { -magnitude } else { magnitude }
}

#[unsafe(no_mangle)]
fn __rust_sitofp_float(value: i128) -> f32 {
    let magnitude = __rust_uitofp_float(value.unsigned_abs());
    if value < 0 { -magnitude } else { magnitude }
}

#[unsafe(no_mangle)]
fn __rust_fptoui_double(value: f64) -> u128 {
    if value >= TWO_TO_THE_64 * TWO_TO_THE_64 {
        return u128::MAX;
    }
    let high = (value / TWO_TO_THE_64) as u64;
    u128::from(high) << 64 | u128::from((value - high as f64 * TWO_TO_THE_64) as u64)
}

#[unsafe(no_mangle)]
fn __rust_fptoui_float(value: f32) -> u128 {
    __rust_fptoui_double(value.into())
}

#[unsafe(no_mangle)]
fn __rust_fptosi_double(value: f64) -> i128 {
    let magnitude = __rust_fptoui_double(value.abs());
    if value < 0.0 {
        0i128.saturating_sub_unsigned(magnitude)
    } else {
        0i128.saturating_add_unsigned(magnitude)
    }
}

#[unsafe(no_mangle)]
fn __rust_fptosi_float(value: f32) -> i128 {
    __rust_fptosi_double(value.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every seventh exponent and both extreme ones, with mantissas at the edges and between.
    fn floats() -> Vec<f64> {
        let exponents = (0..2047u64).step_by(7).chain([1, 52, 53, 1150, 1151, 2046, 2047]);
        let mantissas = [0, 1, 0x9_e377_9b97_f4a7, (1 << 52) - 1];
        let positive = exponents.flat_map(|e| mantissas.map(|m| f64::from_bits(e << 52 | m)));
        positive.flat_map(|value| [value, -value]).collect()
    }

    fn same(a: f64, b: f64) -> bool {
        a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan()
    }

    #[test]
    fn remainders_are_the_cpus() {
        let floats = floats();
        for &x in &floats {
            for &y in floats.iter().step_by(37).chain(&[f64::INFINITY, f64::NAN, 5e-324, x]) {
                assert!(same(__rust_frem_double(x, y), x % y), "{x:e} % {y:e}");
                let (x, y) = (x as f32, y as f32);
                assert!(same(__rust_frem_float(x, y).into(), (x % y).into()), "{x:e} % {y:e}");
            }
        }
    }

    #[test]
    fn casts_to_integers_are_the_cpus() {
        for x in floats() {
            assert_eq!((__rust_fptoui_double(x), __rust_fptosi_double(x)), (x as u128, x as i128));
            let x = x as f32;
            assert_eq!((__rust_fptoui_float(x), __rust_fptosi_float(x)), (x as u128, x as i128));
        }
    }

    #[test]
    fn casts_to_floats_round_as_the_cpus() {
        let pairs = (0..128).flat_map(|high| (0..=high).map(move |low| 1u128 << high | 1 << low));
        for n in pairs.flat_map(|n| [n - 1, n, n + 1, !n]) {
            assert_eq!((__rust_uitofp_double(n), __rust_uitofp_float(n)), (n as f64, n as f32));
            let n = n as i128;
            assert_eq!((__rust_sitofp_double(n), __rust_sitofp_float(n)), (n as f64, n as f32));
        }
    }
}
