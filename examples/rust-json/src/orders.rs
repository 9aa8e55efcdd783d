//! The documents, and what the CPU makes of them.

use std::{io::Write, thread};

use warpslab_json_example_kernels::list_items;

/// Byte strings in Arrow's layout: row `i` is `bytes[offsets[i]..offsets[i + 1]]`.
#[derive(PartialEq)]
pub struct Rows {
    pub offsets: Vec<i64>,
    pub bytes: Vec<u8>,
}

impl Rows {
    fn from_fn(rows: impl Iterator<Item = usize>, write: impl Fn(usize, &mut Vec<u8>)) -> Self {
        let (mut offsets, mut bytes) = (vec![0], Vec::new());
        for row in rows {
            write(row, &mut bytes);
            offsets.push(bytes.len() as i64);
        }
        Self { offsets, bytes }
    }

    pub fn count(&self) -> usize {
        self.offsets.len() - 1
    }

    fn row(&self, row: usize) -> &[u8] {
        &self.bytes[self.offsets[row] as usize..self.offsets[row + 1] as usize]
    }
}

/// Orders of up to four items. One in a thousand is cut short.
pub fn generate(count: usize) -> Rows {
    const NAMES: [&str; 5] = ["tea", r"cr\u00e8me", "rye bread", r#"7\" pie"#, "salt"];

    Rows::from_fn(0..count, |id, text| {
        let bits = id.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        let item = |index: usize| {
            let bits = bits >> (4 * index + 3);
            let (name, count, cents) = (NAMES[bits % 5], bits % 4, bits % 100);
            format!(r#"{{"name":"{name}","count":{count},"price":3.{cents:02}}}"#)
        };
        let items = Vec::from_iter((0..bits % 5).map(item)).join(",");
        let end = if id % 1000 == 999 { "" } else { "}" };
        write!(text, r#"{{"id":{id},"items":[{items}]{end}"#).expect("a Vec takes any write");
    })
}

/// Does the kernel's work on this many threads.
pub fn parse(orders: &Rows, threads: usize) -> Rows {
    let (count, share) = (orders.count(), orders.count().div_ceil(threads));
    let part = |first: usize| {
        let rows = first..count.min(first + share);
        Rows::from_fn(rows, |row, names| list_items(orders.row(row), names))
    };
    thread::scope(|scope| {
        let start = |thread| scope.spawn(move || part(thread * share));
        let mut all = Rows { offsets: vec![0], bytes: Vec::new() };
        for worker in Vec::from_iter((0..threads).map(start)) {
            let (part, before) = (worker.join().expect("parsing never panics"), all.bytes.len());
            all.offsets.extend(part.offsets[1..].iter().map(|end| before as i64 + end));
            all.bytes.extend(part.bytes);
        }
        all
    })
}

#[test]
fn only_the_orders_that_are_cut_short_fail_to_parse() {
    let orders = generate(2000);
    let names = parse(&orders, 3);
    assert!(names == parse(&orders, 1));
    assert!((0..2000).filter(|&row| names.row(row) == b"?").eq([999, 1999]));
    let text = String::from_utf8(names.bytes).unwrap();
    assert!(text.contains("crème;") && text.contains("7\" pie;"));
}
