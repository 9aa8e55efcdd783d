//! Unmodified crates for hashing, mathematics and compression.

use alloc::vec::Vec;

use num_bigint::BigUint;

use crate::Random;

jobs! { hash_map, small_vec, elementary_functions, big_integers, compression }

fn hash_map(random: &mut Random) -> Vec<u8> {
    let mut counts = hashbrown::HashMap::<u8, u8>::new();
    for byte in random.bytes(400) {
        *counts.entry(byte).or_default() += 1;
        counts.remove(&(byte / 3));
    }
    (0..=255).map(|byte| counts.get(&byte).copied().unwrap_or(0)).collect()
}

fn small_vec(random: &mut Random) -> Vec<u8> {
    let odd = random.bytes(64).into_iter().filter(|byte| byte % 2 == 1);
    odd.collect::<smallvec::SmallVec<[u8; 16]>>().into_vec()
}

fn elementary_functions(random: &mut Random) -> Vec<u8> {
    let (any, x) = (random.float(), random.modest_float().abs());
    [libm::sin(any), libm::sqrt(x), libm::exp(x / 100.0), libm::log(x), libm::pow(x, 0.3)]
        .map(f64::to_le_bytes)
        .concat()
}

fn big_integers(random: &mut Random) -> Vec<u8> {
    let [a, b] = [(); 2].map(|()| BigUint::from_bytes_le(&random.bytes(300)));
    (&a * &a / (b + 1u8)).to_str_radix(10).into()
}

fn compression(random: &mut Random) -> Vec<u8> {
    let packed = miniz_oxide::deflate::compress_to_vec(random.sentence().as_bytes(), 6);
    [miniz_oxide::inflate::decompress_to_vec(&packed).unwrap(), packed].concat()
}
