//! The chunks that slabs count as taken, but that are still in a slot.

use std::{collections::BTreeMap, ops::Range};

use warpslab_device::internals::{
    class::{CLASS_COUNT, Class},
    metadata::{Address, Layout},
    slot::Lease,
};

/// What slots hold of one slab.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Leased {
    /// The indices of the chunks in a fresh lease, whose bits say taken.
    pub fresh: Range<u32>,
    /// How many chunks, fresh ones included.
    pub chunks: u32,
}

/// What slots hold of each slab.
#[derive(Clone, Debug, Default)]
pub struct Leases(BTreeMap<u32, Leased>);

impl Leases {
    /// Sums up leases, each with its class. `table_bitmap_words` is the platform's constant.
    pub fn new(
        layout: Layout,
        table_bitmap_words: u32,
        leases: impl IntoIterator<Item = (Class, Lease)>,
    ) -> Self {
        let mut slabs = BTreeMap::<u32, Leased>::new();
        for (class, lease) in leases.into_iter().filter(|(_, lease)| lease.has_chunks()) {
            let capacity = class.shape(layout.slab_shift(), table_bitmap_words).capacity;
            // A stray write can make a lease of any length.
            for (slab, indices) in lease.parts(capacity).take(64) {
                let leased = slabs.entry(slab).or_default();
                leased.chunks = leased.chunks.saturating_add(indices.len() as u32);
                if !lease.is_recycled() {
                    leased.fresh = indices;
                }
            }
        }
        Self(slabs)
    }

    /// Reads every slot of a heap through `word`.
    pub fn read(layout: Layout, table_bitmap_words: u32, word: impl Fn(Address) -> u64) -> Self {
        let leases = slots(layout).map(|(class, _, address)| (class, Lease(word(address))));
        Self::new(layout, table_bitmap_words, leases)
    }

    /// What slots hold of `slab`.
    pub fn of(&self, slab: u32) -> Leased {
        self.0.get(&slab).cloned().unwrap_or_default()
    }
}

/// Every slot of a heap, with its class and level.
pub fn slots(layout: Layout) -> impl Iterator<Item = (Class, u32, Address)> {
    let places = (0..layout.slot_rows())
        .flat_map(move |row| (0..layout.slot_levels()).map(move |level| (row, level)));
    places.flat_map(move |(row, level)| {
        (0..CLASS_COUNT).map(Class).map(move |class| (class, level, layout.slot(class, row, level)))
    })
}
