//! Formatting, parsing and strings.

use alloc::{ffi::CString, format, string::ToString, vec, vec::Vec};
use core::{ffi::CStr, hint::black_box};

use crate::Random;

jobs! { format_integers, format_floats, format_nested, parse_floats, change_case, c_strings }

fn format_integers(random: &mut Random) -> Vec<u8> {
    format!("{:>+24} {:#018x} {}", random.bits() as i64, random.bits(), random.wide()).into()
}

fn format_floats(random: &mut Random) -> Vec<u8> {
    let (any, modest) = (random.float(), random.modest_float());
    format!("{any:e} {any:.40e} {modest} {modest:10.3} {:?}", modest as f32).into()
}

fn format_nested(random: &mut Random) -> Vec<u8> {
    format!("{:#?}", vec![Some((random.bytes(5), [random.sentence()])), None]).into()
}

fn parse_floats(random: &mut Random) -> Vec<u8> {
    let text = format!("{}.{}e{}", random.bits(), random.bits(), random.below(600) as i32 - 330);
    text.parse::<f64>().map_or_else(|error| error.to_string().into(), |x| x.to_le_bytes().into())
}

fn change_case(random: &mut Random) -> Vec<u8> {
    let sentence = random.sentence().replace("slab", "Größe");
    (sentence.to_uppercase() + &sentence.to_lowercase()).into()
}

fn c_strings(random: &mut Random) -> Vec<u8> {
    let owned = CString::new(random.sentence()).unwrap();
    // SAFETY: the pointer is that of a live C string.
    unsafe { CStr::from_ptr(black_box(owned.as_ptr())) }.to_bytes().into()
}
