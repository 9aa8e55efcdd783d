//! Unmodified regex-automata.

use alloc::vec::Vec;

use regex_automata::nfa::thompson::pikevm::PikeVM;

use crate::Random;

jobs! { regex_search }

fn regex_search(random: &mut Random) -> Vec<u8> {
    let pattern = ["[a-z]+[0-9]+", "(slab|chunk)+ ?", "\"[a-p]*\""][random.below(3) as usize];
    let (regex, text) = (PikeVM::new(pattern).unwrap(), random.sentence());
    let mut cache = regex.create_cache();
    regex.find_iter(&mut cache, &text).flat_map(|found| text[found.range()].bytes()).collect()
}
