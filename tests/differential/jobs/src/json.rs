//! Unmodified serde_json.

use alloc::{format, string::ToString, vec::Vec};

use crate::Random;

jobs! { json_round_trip }

/// One document in eight is cut short, and gives the parser's error.
fn json_round_trip(random: &mut Random) -> Vec<u8> {
    let depth = random.below(12) as usize;
    let (id, text) = (random.bits(), random.sentence());
    let inner = format!(r#"{{"text":{text:?},"id":{id},"x":[{}.25e-3,null]}}"#, id % 9999);
    let document = "[".repeat(depth) + &inner + &"]".repeat(depth);
    let end = if id % 8 == 0 { document.len() / 2 } else { document.len() };
    match serde_json::from_slice::<serde_json::Value>(&document.as_bytes()[..end]) {
        Ok(value) => serde_json::to_vec(&value).unwrap(),
        Err(error) => error.to_string().into(),
    }
}
