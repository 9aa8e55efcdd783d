//! The rows of a results file: the yardstick's columns, and then the card.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use csv::StringRecord;
use serde::{Deserialize, Serialize};

/// The metric of a row that records a crash or a time-out.
pub const FAILED: &str = "failed";
/// The metric of a row for a case that could not be started.
pub const SKIPPED: &str = "skipped";

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Row {
    pub label: String,
    pub workload: String,
    pub size: u64,
    pub metric: String,
    pub cold: Option<f64>,
    pub warm: Option<f64>,
    pub warm_rounds: Option<u64>,
    pub nulls: Option<u64>,
    pub misaligned: Option<u64>,
    pub corrupt: Option<u64>,
    pub note: String,
    #[serde(default)]
    pub card: String,
}

impl Row {
    /// The rows in a program's output. An allocator may print other lines between them.
    pub fn printed_in(output: &str) -> impl Iterator<Item = Self> {
        let mut reader = csv::ReaderBuilder::new();
        reader.has_headers(false).quoting(false);
        output
            .lines()
            .filter_map(move |line| reader.from_reader(line.as_bytes()).deserialize().next()?.ok())
    }

    /// Why its figures cannot be trusted.
    pub fn fault(&self) -> Option<&'static str> {
        let any = |count: Option<u64>| count.unwrap_or(0) > 0;
        match self.metric.as_str() {
            FAILED => Some("failed"),
            _ if any(self.corrupt) => Some("corrupt"),
            _ if any(self.misaligned) => Some("misaligned"),
            metric if any(self.nulls) && metric != "refuse_us" => Some("nulls"),
            _ => None,
        }
    }

    /// The warm figure, or the only one, unless there was a fault.
    pub fn value(&self) -> Option<f64> {
        self.warm.or(self.cold).filter(|value| value.is_finite() && self.fault().is_none())
    }
}

#[derive(Default)]
pub struct Results {
    pub rows: Vec<Row>,
}

impl Results {
    /// Where files repeat a figure, the last counts.
    pub fn read(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let mut rows = Vec::new();
        for path in paths {
            let read =
                read_rows(path).with_context(|| format!("cannot read {}", path.display()))?;
            ensure!(!read.is_empty(), "{} has no results", path.display());
            rows.extend(read);
        }
        let results = Self { rows };
        if let [first, second, ..] = results.cards()[..] {
            bail!("figures from different cards cannot be compared: {first} and {second}");
        }
        Ok(results)
    }

    pub fn write(&self, path: &Path) -> anyhow::Result<()> {
        let write = || {
            let mut file = csv::Writer::from_path(path)?;
            self.rows.iter().try_for_each(|row| file.serialize(row))?;
            csv::Result::Ok(file.flush()?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn card(&self) -> &str {
        self.cards().first().unwrap_or(&"an unnamed card")
    }

    /// In order of appearance.
    pub fn labels(&self) -> Vec<&str> {
        distinct(self.rows.iter().map(|row| row.label.as_str()))
    }

    pub fn row(&self, label: &str, (workload, size): (&str, u64), metric: &str) -> Option<&Row> {
        self.of(label, workload).rfind(|row| row.size == size && row.metric == metric)
    }

    /// A workload's sound figures, by size.
    pub fn curve(&self, label: &str, workload: &str) -> Vec<(u64, f64)> {
        let mut points = distinct(self.of(label, workload).map(|row| (row.size, &row.metric)));
        points.sort();
        (points.into_iter())
            .filter_map(|(size, metric)| {
                Some((size, self.row(label, (workload, size), metric)?.value()?))
            })
            .collect()
    }

    /// A cell's warm time, in a unit that only ratios within the workload cancel.
    pub fn cost(&self, label: &str, cell: (&str, u64)) -> Option<f64> {
        self.cost_by(label, cell, Row::value)
    }

    /// The same for the first round on a fresh heap.
    pub fn cold_cost(&self, label: &str, cell: (&str, u64)) -> Option<f64> {
        self.cost_by(label, cell, |row| row.value().and(row.warm).and(row.cold))
    }

    fn cost_by(
        &self,
        label: &str,
        cell: (&str, u64),
        figure: fn(&Row) -> Option<f64>,
    ) -> Option<f64> {
        let get = |metric| figure(self.row(label, cell, metric)?);
        (get("malloc_us").zip(get("free_us")).map(|(malloc, free)| malloc + free))
            .or_else(|| get("Mpairs_per_s").map(f64::recip))
            .or_else(|| ["ns_per_pair", "total_us", "refuse_us"].into_iter().find_map(get))
            .filter(|cost| cost.is_normal() && *cost > 0.0)
    }

    fn of(&self, label: &str, workload: &str) -> impl DoubleEndedIterator<Item = &Row> {
        self.rows.iter().filter(move |row| row.label == label && row.workload == workload)
    }

    fn cards(&self) -> Vec<&str> {
        distinct(self.rows.iter().map(|row| row.card.as_str()).filter(|card| !card.is_empty()))
    }
}

/// Also takes a file as a spreadsheet saves it: with another case in the header, spaces or blank rows.
fn read_rows(path: &Path) -> anyhow::Result<Vec<Row>> {
    let mut reader = csv::ReaderBuilder::new();
    let mut file = reader.has_headers(false).trim(csv::Trim::All).flexible(true).from_path(path)?;
    let is_blank = |record: &StringRecord| record.iter().all(str::is_empty);
    let mut records = file.records().filter(|record| !record.as_ref().is_ok_and(is_blank));
    let header = records.next().transpose()?.unwrap_or_default();
    let header: StringRecord = header.iter().map(str::to_lowercase).collect();
    if header.len() == 1
        && let Some(separator) = header[0].chars().find(|mark| ";\t|".contains(*mark))
    {
        bail!("its columns are separated by {separator:?}, and must be by commas");
    }
    let read = |record: csv::Result<StringRecord>| {
        let record = record?;
        let line = record.position().map_or(0, csv::Position::line);
        let (fields, columns) = (record.len(), header.len());
        ensure!(fields == columns, "line {line} has {fields} fields, and the header {columns}");
        Ok(record.deserialize(Some(&header))?)
    };
    records.map(read).collect()
}

/// Each item once, in order of appearance.
pub fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for item in items {
        if !seen.contains(&item) {
            seen.push(item);
        }
    }
    seen
}
