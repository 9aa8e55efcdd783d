//! The records in which Rust kernels leave their panics, for the driver's error to quote.
//! A record has room for 2 KiB of file name and message.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{
            AtomicU64,
            Ordering::{Acquire, Relaxed},
        },
    },
};

use warpslab_device::internals::panic_record::{CALLER, END, PLACE, TEXT, WORDS};

use crate::{
    driver::{Device, fault_notes},
    error::Result,
    memory::shared_page::SharedPage,
};

/// The module's variable that holds its record's address.
pub(crate) const SYMBOL: &str = "warpslab_panic_record";

fn records() -> MutexGuard<'static, Vec<Weak<SharedPage>>> {
    static RECORDS: Mutex<Vec<Weak<SharedPage>>> = Mutex::new(Vec::new());
    RECORDS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A record that errors quote while it lives.
pub(crate) fn new_record(device: &Device) -> Result<Arc<SharedPage>> {
    fault_notes::quote_panics_from(reports);
    let record = Arc::new(SharedPage::new(device, WORDS)?);
    let mut records = records();
    records.retain(|record| record.strong_count() > 0);
    records.push(Arc::downgrade(&record));
    Ok(record)
}

/// The device's address of the record of its borrowed modules. We never learn that one of those is
/// gone, so the record is never freed.
pub(crate) fn lasting_record(device: &Device) -> Result<u64> {
    static BY_ORDINAL: Mutex<BTreeMap<Option<u32>, Arc<SharedPage>>> = Mutex::new(BTreeMap::new());

    let mut records = BY_ORDINAL.lock().unwrap_or_else(PoisonError::into_inner);
    let record = match records.entry(device.ordinal()) {
        Entry::Occupied(known) => known.into_mut(),
        // The GPU's own would keep its context alive, even after a fault.
        Entry::Vacant(new) => new.insert(new_record(&Device::cpu())?),
    };
    // SAFETY: the map never drops it.
    unsafe { record.lend_while_context_lives(device) }
}

/// A line for each kernel of this process that has panicked.
fn reports() -> Vec<String> {
    // Not under the lock: dropping a record calls the driver, whose errors come here.
    let records = records().clone();
    records.iter().filter_map(|record| report(record.upgrade()?.words())).collect()
}

fn report(words: &[AtomicU64]) -> Option<String> {
    // Acquire: pairs with the kernel's fence before it writes the end.
    let end = words[END].load(Acquire) as usize;
    let words: Vec<_> = words.iter().map(|word| word.load(Relaxed)).collect();
    let text = String::from_utf8_lossy(bytemuck::cast_slice(&words[TEXT..]).get(..end)?);
    let (file, message) = text.split_once('\0')?;
    let (line, column) = (words[PLACE], words[PLACE + 1]);
    let [block, thread] = [CALLER, CALLER + 3].map(|x| (words[x], words[x + 1], words[x + 2]));
    Some(format!(
        "thread {thread:?} of block {block:?} panicked at {file}:{line}:{column}: {message}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_quoted_once_it_is_written_and_while_it_lives() {
        let record = new_record(&Device::cpu()).unwrap();
        let text = [*b"a.rs\0bad", *b" row????"].map(u64::from_le_bytes);
        for (first, values) in [(CALLER, &[1, 2, 3, 4, 5, 6][..]), (PLACE, &[70, 9]), (TEXT, &text)]
        {
            record.words()[first..].iter().zip(values).for_each(|(w, &v)| w.store(v, Relaxed));
        }
        assert!(fault_notes::panics().is_empty());
        record.words()[END].store(12, Relaxed);
        assert_eq!(
            fault_notes::panics(),
            ["thread (4, 5, 6) of block (1, 2, 3) panicked at a.rs:70:9: bad row"]
        );
        drop(record);
        assert!(fault_notes::panics().is_empty());
    }
}
