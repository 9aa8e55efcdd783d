//! The results as Markdown, aligned so that a terminal shows them well too.

use super::{
    cases::{SERVICE_CELLS, STANDARD_CELLS, SWEPT_HEAPS, Variant},
    program::OURS,
    results::{FAILED, Results, Row, distinct},
};

type Cell<'a> = (&'a str, u64);

/// The tables after the standard cells', each with its workloads.
const SECTIONS: [(&str, &[&str]); 9] = [
    ("Large chunks", &["large"]),
    ("Full heaps", &["utilization", "survivors", "exhausted", "churn_empty", "churn_crowded"]),
    ("Applications", &["tape", "graph", "strings"]),
    ("Features turned off", &["small_chunks", "few_slabs", "reuse"]),
    (
        "Linked and inlined",
        &["form_fixed", "form_mixed", "form_sparse", "form_churn", "form_latency"],
    ),
    ("Registers", &["registers"]),
    ("Heap size, in MiB", &["heap_fixed", "heap_mixed", "heap_churn"]),
    ("Chunk size", &["size_sweep"]),
    ("Thread count", &["thread_sweep"]),
];

pub fn summary(results: &Results, peer: Option<&str>) -> String {
    let mut text = format!("# Benchmarks on {}\n", plain(results.card()));
    text += &figures("Standard cells", results, peer, &STANDARD_CELLS);
    if let Some(peer) = peer {
        text +=
            &headline(results, peer).map_or(String::new(), |line| format!("\n{}.\n", plain(&line)));
        let growing = format!("{OURS}{}", Variant::Growing.suffix());
        if let Some(line) = headline_of(results, &growing, peer) {
            text += &format!("\nOn a heap that grows: {}.\n", plain(&line.replacen('A', "a", 1)));
        }
    }
    text += &figures("In service", results, peer, &SERVICE_CELLS);
    text += &ratios(results);
    for (title, workloads) in SECTIONS {
        let rows = results.rows.iter().filter(|row| workloads.contains(&row.workload.as_str()));
        let cells = distinct(rows.map(|row| (row.workload.as_str(), row.size)));
        text += &figures(title, results, peer, &cells);
    }
    text + &remarks(results)
}

/// How many times as fast as `peer` warpslab is.
pub fn speedup(results: &Results, peer: &str, cell: Cell) -> Option<f64> {
    Some(results.cost(peer, cell)? / results.cost(OURS, cell)?)
}

/// The geometric mean over the standard cells that both allocators ran without a fault.
pub fn headline(results: &Results, peer: &str) -> Option<String> {
    headline_of(results, OURS, peer)
}

fn headline_of(results: &Results, label: &str, peer: &str) -> Option<String> {
    let ratio = |&cell: &Cell| Some(results.cost(peer, cell)? / results.cost(label, cell)?);
    let ratios: Vec<_> = STANDARD_CELLS.iter().filter_map(ratio).collect();
    let worst = ratios.iter().copied().reduce(f64::min)?;
    let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    let (counted, all) = (ratios.len(), STANDARD_CELLS.len());
    let cells =
        if counted < all { format!("only {counted} of {all}") } else { format!("all {all}") };
    Some(format!("Against {peer} on {cells} cells: geometric mean {mean:.2}x, worst {worst:.2}x"))
}

/// At least three significant digits, and no exponent.
pub fn number(value: f64) -> String {
    let decimals = match value.abs() {
        _ if value.fract() == 0.0 => 0,
        100.0.. => 0,
        10.0.. => 1,
        1.0.. => 2,
        small => (2 - small.log10().floor() as i32).min(9) as usize,
    };
    format!("{value:.decimals$}")
}

/// A line for each cell and a column for each allocator that ran any of them.
fn figures(title: &str, results: &Results, peer: Option<&str>, cells: &[Cell]) -> String {
    let rows_of = |cell: Cell| {
        let (workload, size) = (cell.0.to_owned(), cell.1);
        (results.rows.iter()).filter(move |row| {
            row.workload == workload && row.size == size && row.metric != "init_ms"
        })
    };
    let mut labels = results.labels();
    labels.retain(|&label| cells.iter().any(|&cell| rows_of(cell).any(|row| row.label == label)));
    let peer =
        peer.filter(|&peer| cells.iter().any(|&cell| speedup(results, peer, cell).is_some()));

    let mut header = vec!["Workload".into(), "Figures".into()];
    header.extend(labels.iter().map(|&label| label.to_owned()));
    header.extend(peer.map(|peer| format!("Speed over {peer}")));
    let line = |&cell: &Cell| {
        let metrics =
            distinct(rows_of(cell).filter(|row| row.cold.is_some()).map(|row| row.metric.as_str()));
        let shown = |&label: &&str| {
            let rows = metrics.iter().map(|metric| results.row(label, cell, metric));
            match rows.clone().any(|row| row.is_some()) {
                true => rows.map(figure).collect::<Vec<_>>().join(" / "),
                false => figure(results.row(label, cell, FAILED)),
            }
        };
        let mut line = vec![name(cell), metrics.join(" / ")];
        line.extend(labels.iter().map(shown));
        line.extend(peer.map(|peer| times(speedup(results, peer, cell))));
        line
    };
    let measured = cells.iter().filter(|&&cell| rows_of(cell).next().is_some());
    table(title, header, measured.map(line).collect())
}

/// How each allocator's time changes with its circumstances, and its worst fill.
fn ratios(results: &Results) -> String {
    let labels = results.labels();
    let mut lines: Vec<Vec<String>> = Vec::new();
    let mut add = |name: &str, value: &dyn Fn(&str) -> String| {
        lines.push(
            [name.into()].into_iter().chain(labels.iter().map(|label| value(label))).collect(),
        );
    };
    add("First round over warm, worst standard cell", &|label| {
        let ratio =
            |cell| Some((results.cold_cost(label, cell)? / results.cost(label, cell)?, cell));
        let worst = STANDARD_CELLS.into_iter().filter_map(ratio).max_by(|a, b| a.0.total_cmp(&b.0));
        worst
            .map_or(times(None), |(ratio, cell)| format!("{} ({})", times(Some(ratio)), name(cell)))
    });
    add("Refusing over granting 2^20 requests", &|label| {
        let granting = results.row(label, ("fixed", 4096), "malloc_us").and_then(Row::value);
        times(results.cost(label, ("exhausted", 4096)).zip(granting).map(|(no, yes)| no / yes))
    });
    let [small, large] = SWEPT_HEAPS;
    for (name, cell, base) in [
        ("Churn of 64 B, 90% full over empty", ("churn_crowded", 64), ("churn_empty", 64)),
        ("Churn of 256 B, 90% full over empty", ("churn_crowded", 256), ("churn_empty", 256)),
        ("10^6 threads over 10^5", ("thread_sweep", 1_000_000), ("thread_sweep", 100_000)),
        ("10^7 threads over 10^6", ("thread_sweep", 10_000_000), ("thread_sweep", 1_000_000)),
        ("Ten times the heap, fixed", ("heap_fixed", large), ("heap_fixed", small)),
        ("Ten times the heap, mixed", ("heap_mixed", large), ("heap_mixed", small)),
        ("Ten times the heap, churn", ("heap_churn", large), ("heap_churn", small)),
    ] {
        add(name, &|label| {
            times(results.cost(label, cell).zip(results.cost(label, base)).map(|(a, b)| a / b))
        });
    }
    add("Worst fill from 256 B to 64 KiB", &|label| {
        let fills = results.curve(label, "fill_sizes");
        let worst = fills.iter().min_by(|a, b| a.1.total_cmp(&b.1));
        worst.map_or(times(None), |(size, share)| {
            format!("{share:.1}% ({size} B, of {} sizes)", fills.len())
        })
    });

    let is_blank = |text: &String| *text == times(None);
    lines.retain(|line| !line[1..].iter().all(is_blank));
    let kept: Vec<_> =
        (0..=labels.len()).filter(|&i| !lines.iter().all(|line| is_blank(&line[i]))).collect();
    let trim = |line: Vec<String>| kept.iter().map(|&i| line[i].clone()).collect();
    let header = ["Measure"].iter().chain(&labels).map(|&text| text.into()).collect();
    table(
        "Time per operation under stress, and density",
        trim(header),
        lines.into_iter().map(trim).collect(),
    )
}

/// Every fault, failure, retry and skip.
fn remarks(results: &Results) -> String {
    let line = |row: &Row| {
        let what = match (row.fault(), row.nulls, row.misaligned, row.corrupt) {
            (Some(_), Some(nulls), Some(misaligned), Some(corrupt)) => {
                format!("{nulls} nulls, {misaligned} misaligned, {corrupt} corrupt")
            }
            _ if row.note.is_empty() => return None,
            _ => format!("{}: {}", row.metric, row.note),
        };
        Some(vec![row.label.clone(), name((&row.workload, row.size)), what])
    };
    let header = ["Allocator", "Workload", "What happened"].map(String::from).into();
    table("Faults and notes", header, distinct(results.rows.iter().filter_map(line)))
}

pub fn name((workload, size): Cell) -> String {
    if size == 0 { workload.into() } else { format!("{workload} {size}") }
}

fn figure(row: Option<&Row>) -> String {
    let Some(row) = row else { return "-".into() };
    match row.value() {
        Some(value) if row.note == "out of time" => format!("{} or more", number(value)),
        Some(value) => number(value),
        None => row.fault().unwrap_or("-").into(),
    }
}

fn times(ratio: Option<f64>) -> String {
    ratio.map_or("-".into(), |ratio| format!("{ratio:.2}x"))
}

/// Nothing, if there are no lines.
fn table(title: &str, header: Vec<String>, mut lines: Vec<Vec<String>>) -> String {
    if lines.is_empty() {
        return String::new();
    }
    lines.insert(0, header);
    lines.iter_mut().flatten().for_each(|text| *text = plain(text));
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
    let widths: Vec<_> = (0..lines[0].len()).filter_map(width).collect();
    lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
    let padded = |line: &Vec<String>| {
        let cells: String =
            line.iter().zip(&widths).map(|(text, width)| format!("| {text:width$} ")).collect();
        cells + "|\n"
    };
    format!("\n## {title}\n\n{}", lines.iter().map(padded).collect::<String>())
}

/// Keeps labels and a peer's last words from acting as Markdown, HTML or terminal codes.
fn plain(text: &str) -> String {
    let escaped = |c: char| match c {
        '|' | '<' | '[' | '`' | '*' | '\\' | '&' => format!("\\{c}"),
        _ if c.is_control() => " ".into(),
        _ => c.into(),
    };
    text.chars().map(escaped).collect()
}
