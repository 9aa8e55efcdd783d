//! A picture of a heap's slabs.

use std::{collections::BTreeMap, fmt};

use warpslab_device::internals::{metadata::Control, slab::Role};

use super::{reporter::Reporter, snapshot::Snapshot, statistics::Statistics};
use crate::{error::Result, units::Bytes};

/// Lengths are in pixels.
const MARGIN: u32 = 24;
const GRID_WIDTH: u32 = 896;
const GRID_TOP: u32 = 92;
const LEGEND_COLUMNS: u32 = 4;
const LEGEND_LINE: u32 = 20;

/// What a slab is drawn as, in the legend's order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    /// With the size of its chunks.
    Chunks(u32),
    Run,
    Unused,
    Absent,
}

#[derive(Clone, Copy, Default)]
struct Fill {
    slabs: u64,
    live: u64,
    capacity: u64,
}

struct Map<'a> {
    title: &'a str,
    statistics: Statistics,
    /// Up to the last that was ever committed.
    slabs: Vec<(Use, Fill)>,
}

impl Reporter<'_> {
    /// [`Heap::map_svg`](crate::Heap::map_svg).
    pub fn map_svg(&self, title: &str) -> Result<String> {
        let (statistics, snapshot) = (self.statistics()?, self.snapshot()?);
        let drawn = snapshot.slabs().take(snapshot.control(Control::Extent) as usize);
        let slabs = drawn.map(|(slab, _)| describe(&snapshot, slab)).collect();
        Ok(Map { title, statistics, slabs }.to_string())
    }
}

fn describe(snapshot: &Snapshot, slab: u32) -> (Use, Fill) {
    let (state, descriptor) = (snapshot.state(slab), snapshot.descriptor(slab));
    let (used_for, live, capacity) = match (state.role(), descriptor.class()) {
        _ if state.needs_grant() && (state.is(Role::Absent) || snapshot.is_hollow(slab)) => {
            (Use::Absent, 0, 0)
        }
        (Role::Run, _) => (Use::Run, 1, 1),
        (Role::Chunks(_), Some(class)) => {
            let capacity = descriptor.shape().capacity;
            (Use::Chunks(class.chunk_bytes()), snapshot.live_chunks(slab).min(capacity), capacity)
        }
        _ => (Use::Unused, 0, 0),
    };
    (used_for, Fill { slabs: 1, live: live.into(), capacity: capacity.into() })
}

impl Use {
    /// The colours of the full and the empty part. The hue runs from violet at 16 B to red at 1 MiB.
    fn colours(self) -> [String; 2] {
        match self {
            Self::Chunks(bytes) => {
                let hue = (260.0 - 16.25 * (f64::from(bytes).log2() - 4.0)).max(0.0) as u32;
                ["70%,42%", "60%,86%"].map(|shade| format!("hsl({hue},{shade})"))
            }
            Self::Run => ["#3d3d46"; 2].map(String::from),
            Self::Unused => ["#dcdce0"; 2].map(String::from),
            Self::Absent => ["#f8f8f9"; 2].map(String::from),
        }
    }

    fn name(self) -> String {
        match self {
            Self::Chunks(bytes) if bytes < 16 << 10 => format!("{bytes} B"),
            Self::Chunks(bytes) => Bytes(bytes.into()).to_string(),
            Self::Run => "large chunks".into(),
            Self::Unused => "unused".into(),
            Self::Absent => "not committed".into(),
        }
    }
}

impl Map<'_> {
    /// The side of a slab's square: the largest that keeps the grid wider than it is high.
    fn pitch(&self) -> u32 {
        let fits = |pitch: &u32| (GRID_WIDTH / pitch).pow(2) / 2 >= self.slabs.len() as u32;
        [28, 14, 7].into_iter().find(fits).unwrap_or(4)
    }

    fn legend(&self) -> BTreeMap<Use, Fill> {
        let mut legend = BTreeMap::<Use, Fill>::new();
        for &(used_for, Fill { slabs, live, capacity }) in &self.slabs {
            let sum = legend.entry(used_for).or_default();
            (sum.slabs, sum.live, sum.capacity) =
                (sum.slabs + slabs, sum.live + live, sum.capacity + capacity);
        }
        legend
    }

    fn write_heading(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Statistics { live_chunks, failures, .. } = self.statistics;
        let [live, used] = [self.statistics.live_bytes, self.statistics.used_slab_bytes].map(Bytes);
        let [committed, limit, slab] = [
            self.statistics.committed_bytes,
            self.statistics.limit_bytes,
            self.statistics.slab_bytes,
        ]
        .map(Bytes);
        let title = escape(self.title);
        writeln!(
            f,
            r##"<title>{title}</title>
<rect width="100%" height="100%" fill="#fff"/>
<text x="{MARGIN}" y="36" font-size="18" font-weight="bold">{title}</text>
<text x="{MARGIN}" y="58">{live_chunks} live chunks ({live}) in {used} of slabs; {committed} committed of {limit}; {failures} failures</text>
<text x="{MARGIN}" y="77" fill="#666">Each square is a slab of {slab}, in order of address. Its colour is its size class, and its dark part is in use.</text>"##
        )
    }

    fn write_slabs(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let pitch = self.pitch();
        let (columns, side) = (GRID_WIDTH / pitch, pitch - pitch.div_ceil(14));
        for (index, &(used_for, Fill { live, capacity, .. })) in (0..).zip(&self.slabs) {
            let (x, y) = (MARGIN + index % columns * pitch, GRID_TOP + index / columns * pitch);
            let [full, empty] = used_for.colours();
            write!(f, "<g><title>slab {index}: {}", used_for.name())?;
            if let Use::Chunks(_) = used_for {
                write!(f, ", {live} of {capacity}")?;
            }
            write!(
                f,
                r#"</title><rect x="{x}" y="{y}" width="{side}" height="{side}" fill="{empty}"/>"#
            )?;
            if live != 0 {
                // One live chunk pins its slab, so it must show.
                let height = (u64::from(side) * live / capacity).max(1) as u32;
                let y = y + side - height;
                write!(
                    f,
                    r#"<rect x="{x}" y="{y}" width="{side}" height="{height}" fill="{full}"/>"#
                )?;
            }
            writeln!(f, "</g>")?;
        }
        Ok(())
    }
}

impl fmt::Display for Map<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (pitch, legend) = (self.pitch(), self.legend());
        let grid_height = (self.slabs.len() as u32).div_ceil(GRID_WIDTH / pitch) * pitch;
        let legend_top = GRID_TOP + grid_height + MARGIN / 2;
        let lines = (legend.len() as u32).div_ceil(LEGEND_COLUMNS);
        let (width, height) =
            (GRID_WIDTH + 2 * MARGIN, legend_top + lines * LEGEND_LINE + MARGIN / 2);
        writeln!(
            f,
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#222">"##
        )?;
        self.write_heading(f)?;
        self.write_slabs(f)?;
        for (index, (used_for, Fill { slabs, live, capacity })) in (0..).zip(legend) {
            let x = MARGIN + index / lines * (GRID_WIDTH / LEGEND_COLUMNS);
            let y = legend_top + index % lines * LEGEND_LINE;
            let ([colour, _], name) = (used_for.colours(), used_for.name());
            let plural = if slabs == 1 { "" } else { "s" };
            write!(f, r#"<rect x="{x}" y="{y}" width="12" height="12" fill="{colour}"/>"#)?;
            write!(f, r#"<text x="{}" y="{}">{name}: {slabs} slab{plural}"#, x + 18, y + 11)?;
            if let Use::Chunks(_) = used_for {
                write!(f, ", {}% full", 100 * live / capacity.max(1))?;
            }
            writeln!(f, "</text>")?;
        }
        writeln!(f, "</svg>")
    }
}

/// The text as the content of an element. XML has no way to write most control characters.
fn escape(text: &str) -> String {
    let unwritable = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    let text = text.replace(unwritable, "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
