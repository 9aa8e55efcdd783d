//! Linked machine code: an ELF file, with sections of NVIDIA's that `cuobjdump -elf` prints.

use std::collections::{HashMap, HashSet};

use object::{
    LittleEndian, Object, ObjectSection, ObjectSymbol, SymbolIndex, read::elf::ElfFile64,
};

use super::DEVICE_CRATE;

/// What nvcc compiles every form of device allocation to.
const CUDAS_FUNCTIONS: [&str; 3] = ["malloc", "free", "__cuda_syscall_aligned_malloc"];

pub(crate) struct Cubin<'data>(ElfFile64<'data, LittleEndian>);

impl<'data> Cubin<'data> {
    pub fn parse(bytes: &'data [u8]) -> Option<Self> {
        ElfFile64::parse(bytes).ok().map(Self)
    }

    /// Whether a kernel whose stack the linker could not size may call the allocator.
    pub fn allocates_on_an_unsized_stack(&self) -> bool {
        const KERNEL: u8 = 0x10;

        let sized = self.sized_functions();
        let kernels = self.0.symbols().filter(|f| f.elf_symbol().st_other.0 & KERNEL != 0);
        let mut pending: Vec<_> =
            kernels.map(|f| f.index().0 as u32).filter(|f| !sized.contains(f)).collect();
        let Some(mut callees) = self.callees() else { return !pending.is_empty() };
        while let Some(function) = pending.pop() {
            if is_the_allocators(self.defined_name(function)) {
                return true;
            }
            pending.extend(callees.remove(&function).into_iter().flatten());
        }
        false
    }

    /// Empty for a function that is not defined here.
    fn defined_name(&self, function: u32) -> &'data str {
        let symbol = self.0.symbol_by_index(SymbolIndex(function as usize)).ok();
        symbol.filter(|symbol| !symbol.is_undefined()).and_then(|f| f.name().ok()).unwrap_or("")
    }

    fn section(&self, name: &str) -> Option<&'data [u8]> {
        self.0.section_by_name(name)?.data().ok()
    }

    /// `.nv.info` is records of a format byte, an attribute byte and a 16-bit value or length.
    fn sized_functions(&self) -> HashSet<u32> {
        const HAS_PAYLOAD: u8 = 4;
        const MIN_STACK_SIZE: u8 = 0x12;

        let (mut records, mut sized) =
            (self.section(".nv.info").unwrap_or_default(), HashSet::new());
        while let Some((&[format, attribute, low, high], rest)) = records.split_first_chunk() {
            let length = if format == HAS_PAYLOAD { u16::from_le_bytes([low, high]) } else { 0 };
            let Some((payload, rest)) = rest.split_at_checked(length.into()) else { break };
            if attribute == MIN_STACK_SIZE {
                sized
                    .extend(pairs(payload).filter(|&(_, bytes)| bytes != u32::MAX).map(|(f, _)| f));
            }
            records = rest;
        }
        sized
    }

    /// `.nv.callgraph` is lists of pairs, each list opened by 0 and its kind.
    fn callees(&self) -> Option<HashMap<u32, Vec<u32>>> {
        const CALLS: i32 = -1;
        const ADDRESS_TAKEN: i32 = -2;
        const CALLS_A_POINTER: i32 = -3;
        /// No function has this index, so it stands for the target of any pointer.
        const POINTER: u32 = 0;

        let (mut kind, mut callees) = (CALLS, HashMap::<_, Vec<_>>::new());
        for (function, other) in pairs(self.section(".nv.callgraph")?) {
            match kind {
                _ if function == 0 => kind = other as i32,
                CALLS => callees.entry(function).or_default().push(other),
                ADDRESS_TAKEN => callees.entry(POINTER).or_default().push(function),
                CALLS_A_POINTER => callees.entry(function).or_default().push(POINTER),
                _ => {}
            }
        }
        Some(callees)
    }
}

#[cfg(feature = "c-api")]
impl Cubin<'_> {
    pub fn defines(&self, name: &str) -> bool {
        self.0.symbol_by_name(name).is_some_and(|symbol| !symbol.is_undefined())
    }

    /// Whether it leaves an allocation function for the driver to supply.
    pub fn calls_cudas_heap(&self) -> bool {
        let mut undefined = self.0.symbols().filter(|symbol| symbol.is_undefined());
        undefined.any(|symbol| symbol.name().is_ok_and(|name| CUDAS_FUNCTIONS.contains(&name)))
    }

    /// Whether the program's own code may call a function of `warpslab.h`. That one is there shows
    /// nothing, since `-G` keeps unused functions.
    pub fn calls_the_explicit_interface(&self) -> bool {
        let Some(callees) = self.callees() else { return true };
        let theirs = callees.iter().filter(|&(&f, _)| !is_the_allocators(self.defined_name(f)));
        theirs.flat_map(|(_, callees)| callees).any(|&f| is_explicit(self.defined_name(f)))
    }
}

fn is_explicit(function: &str) -> bool {
    function.starts_with("warpslab_") || function.contains(DEVICE_CRATE)
}

fn is_the_allocators(function: &str) -> bool {
    is_explicit(function) || CUDAS_FUNCTIONS.contains(&function)
}

fn pairs(bytes: &[u8]) -> impl Iterator<Item = (u32, u32)> {
    let words = bytes.as_chunks().0.iter().map(|&pair| u64::from_le_bytes(pair));
    words.map(|pair| (pair as u32, (pair >> 32) as u32))
}
