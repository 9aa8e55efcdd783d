//! Results whose length is known only once they are computed.

use alloc::string::String;

/// The prime factors in rising order. 0 and 1 have none.
pub fn factors(mut number: u32) -> impl Iterator<Item = u32> {
    let mut candidate = 2;
    core::iter::from_fn(move || {
        while number > 1 && !number.is_multiple_of(candidate) {
            candidate = if candidate > number / candidate { number } else { candidate + 1 };
        }
        (number > 1).then(|| {
            number /= candidate;
            candidate
        })
    })
}

/// In Roman numerals, with an M for every thousand.
pub fn roman(mut number: u32) -> String {
    const VALUES: [u32; 13] = [1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1];
    const DIGITS: [&str; 13] =
        ["M", "CM", "D", "CD", "C", "XC", "L", "XL", "X", "IX", "V", "IV", "I"];
    let mut text = String::new();
    for (value, digits) in VALUES.into_iter().zip(DIGITS) {
        (0..number / value).for_each(|_| text.push_str(digits));
        number %= value;
    }
    text
}
