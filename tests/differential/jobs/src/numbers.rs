//! Floats, their bits, and 128-bit integers.

use alloc::{vec, vec::Vec};
use core::hint::black_box;

use crate::Random;

jobs! {
    float_bytes, float_halves, float_bits_as_arguments, floats_from_narrow_bits, float_arithmetic,
    float_casts, remainders, constant_remainders, wide_products, wide_quotients, wide_floats,
    bit_counts,
}

/// The sign and payload of a NaN are the machine's choice.
fn canonical(value: f64) -> [u8; 8] {
    if value.is_nan() { [0xff; 8] } else { value.to_le_bytes() }
}

fn float_bytes(random: &mut Random) -> Vec<u8> {
    let mut bytes = (random.modest_float() / 3.0).to_le_bytes().to_vec();
    bytes.extend((random.modest_float() as f32 * 0.3).to_le_bytes());
    bytes.extend((random.modest_float() * 1.7).to_be_bytes());
    bytes
}

/// Neighbouring narrow stores, which LLVM joins into vector stores.
fn float_halves(random: &mut Random) -> Vec<u8> {
    #[repr(C, align(16))]
    struct Lows([u32; 4], [u16; 2], [u8; 2]);

    let doubles = [(); 4].map(|()| (random.modest_float() * 0.7).to_bits());
    let singles = [(); 2].map(|()| (random.modest_float() as f32 * 0.7).to_bits());
    let lows = Lows(doubles.map(|x| x as u32), singles.map(|x| x as u16), singles.map(|x| x as u8));
    let Lows(words, halves, bytes) = black_box(&lows);
    let words = words.iter().flat_map(|word| word.to_le_bytes());
    words.chain(halves.iter().flat_map(|half| half.to_le_bytes())).chain(*bytes).collect()
}

fn float_bits_as_arguments(random: &mut Random) -> Vec<u8> {
    #[inline(never)]
    fn low_bits(value: f64) -> (u32, u8) {
        ((value * 0.9).to_bits() as u32, (value + 0.9).to_bits() as u8)
    }
    #[inline(never)]
    fn join(word: u32, half: u16, byte: u8) -> Vec<u8> {
        [&word.to_le_bytes()[..], &half.to_le_bytes(), &[byte]].concat()
    }
    let (bits, (word, byte)) = ((random.modest_float() * 0.3).to_bits(), low_bits(random.float()));
    [join(bits as u32, bits as u16, bits as u8), join(word, word as u16, byte)].concat()
}

fn floats_from_narrow_bits(random: &mut Random) -> Vec<u8> {
    let stored = (random.bits() as u32, random.bits() as u16, random.bits() as u8);
    let (word, half, byte) = *black_box(&stored);
    let singles = [half.into(), byte.into()].map(|bits| f64::from(f32::from_bits(bits) * 1e30));
    [f64::from_bits(word.into()) * 1e300, singles[0], singles[1]].map(canonical).concat()
}

fn float_arithmetic(random: &mut Random) -> Vec<u8> {
    let [x, y, z] = [random.modest_float(), random.modest_float(), random.float()];
    let [a, b] = [x as f32, y as f32];
    [x * y + x, z / y, z * z, x.min(z), z.clamp(-1.0, 1.0), (a * b - a).into(), (a / b).into()]
        .map(canonical)
        .concat()
}

fn float_casts(random: &mut Random) -> Vec<u8> {
    let values = [random.float(), random.modest_float(), black_box(f64::NAN)];
    let casts = |x: f64| [x as u64, x as i64 as u64, x as i32 as u64, (x as f32 as u8).into()];
    let back = [random.bits() as f64, (random.bits() as i64 as f32).into()].map(f64::to_bits);
    values.into_iter().flat_map(casts).chain(back).flat_map(u64::to_le_bytes).collect()
}

fn remainders(random: &mut Random) -> Vec<u8> {
    let [x, y, z] = [random.float(), random.float(), random.modest_float()];
    let [zero, infinity] = black_box([0.0, f64::INFINITY]);
    let single = (z * 1e20) as f32 % random.modest_float() as f32;
    [x % y, x % z, z % zero, z % infinity, infinity % z, z % z, single.into()]
        .map(canonical)
        .concat()
}

fn constant_remainders(random: &mut Random) -> Vec<u8> {
    let (x, z) = (random.float(), random.modest_float());
    let singles = [(); 4].map(|()| random.bits() as i64 as f32).map(|x| f64::from(x % 360.0));
    [[x % 7.0, x % 1.0, x % 0.25, 1.0 % z], singles]
        .as_flattened()
        .iter()
        .flat_map(|&x| canonical(x))
        .collect()
}

fn wide_products(random: &mut Random) -> Vec<u8> {
    let (a, b, shift) = (random.wide(), random.wide(), random.below(128));
    let signed = (a as i128).wrapping_neg().saturating_mul(b as i128) >> shift;
    [a.wrapping_mul(b), a.checked_mul(b).unwrap_or(1), a.rotate_left(shift), signed as u128]
        .map(u128::to_le_bytes)
        .concat()
}

fn wide_quotients(random: &mut Random) -> Vec<u8> {
    let (a, b) = (random.wide(), random.wide() | 1);
    let signed = (a as i128).wrapping_neg().wrapping_div(b as i128);
    [a / b, a % b, signed as u128].map(u128::to_le_bytes).concat()
}

fn wide_floats(random: &mut Random) -> Vec<u8> {
    let (wide, any) = (random.wide(), random.float());
    let negative = (wide as i128).wrapping_neg();
    let floats = [wide as f64, negative as f64, (wide as f32).into(), (negative as f32).into()];
    let (third, single) = (floats[1] / 3.0, floats[0] as f32 * 0.3);
    let integers =
        [-third as u128, third as i128 as u128, single as u128, any as u128, any as i128 as u128];
    [floats.map(canonical).concat(), integers.map(u128::to_le_bytes).concat()].concat()
}

fn bit_counts(random: &mut Random) -> Vec<u8> {
    let wide = random.wide();
    let word = wide as u64;
    let mut bytes = vec![word.count_ones() as u8, word.leading_zeros() as u8];
    bytes.extend([wide.trailing_zeros() as u8, (wide | 1).ilog2() as u8]);
    bytes.extend(
        [word.reverse_bits(), word.swap_bytes(), word.isqrt()].map(u64::to_le_bytes).concat(),
    );
    bytes
}
