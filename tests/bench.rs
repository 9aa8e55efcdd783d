//! `warpslab bench` with neither a GPU nor nvcc.

use std::{fs, process::Command};

use tempfile::TempDir;

const HEADER: &str =
    "label,workload,size,metric,cold,warm,warm_rounds,nulls,misaligned,corrupt,note,card\n";

/// Runs beside a file `in.csv` of these rows. Gives the folder, and the output or the error.
fn bench(arguments: &str, rows: &str) -> (TempDir, Result<String, String>) {
    bench_beside(arguments, &(HEADER.to_owned() + rows))
}

fn bench_beside(arguments: &str, file: &str) -> (TempDir, Result<String, String>) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in.csv"), file).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_warpslab"))
        .args(["bench", "--out", "."].into_iter().chain(arguments.split_whitespace()))
        .envs([("CUDA_VISIBLE_DEVICES", ""), ("PATH", ""), ("CUDA_HOME", "absent")])
        .current_dir(&folder)
        .output()
        .unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
    (folder, if output.status.success() { Ok(stdout) } else { Err(stderr) })
}

/// The cells of the table line that starts with `name`.
fn line<'a>(summary: &'a str, name: &str) -> Vec<&'a str> {
    let cells = |line: &'a str| line.split('|').map(str::trim).filter(|c| !c.is_empty()).collect();
    let found = summary.lines().map(cells).find(|cells: &Vec<_>| cells.first() == Some(&name));
    found.unwrap_or_else(|| panic!("no {name} in {summary}"))
}

#[test]
fn ratios_use_warm_times_and_leave_out_cells_with_faults() {
    let rows = "\
        warpslab,fixed,64,malloc_us,90,30,9,0,0,0,,Card
warpslab,fixed,64,free_us,10,10,9,0,0,0,,Card
warpslab,churn,64,Mpairs_per_s,800,800,9,0,0,0,,Card
warpslab,latency,64,ns_per_pair,1,1,9,0,0,1,,Card
warpslab,churn_mixed,1024,Mpairs_per_s,5,5,9,0,0,0,,Card
warpslab,fill_sizes,256,fill_pct,99,,0,0,0,0,,Card
warpslab,fill_sizes,257,fill_pct,88.5,,0,0,0,0,,Card
builtin,latency,64,ns_per_pair,9,9,1,0,0,0,,Card
rival,fixed,64,malloc_us,1,60,9,0,0,0,,Card
rival,fixed,64,free_us,1,20,9,0,0,0,,Card
rival,churn,64,Mpairs_per_s,1,100,9,0,0,0,,Card
rival,latency,64,ns_per_pair,9,9,9,0,0,0,,Card
rival,churn_mixed,1024,failed,,,,,,,a time-out,Card
";
    let (folder, summary) = bench("--from-csv in.csv", rows);
    let summary = summary.unwrap();
    let headline = "Against rival on only 2 of 12 cells: geometric mean 4.00x, worst 2.00x";
    assert!(summary.contains("on Card") && summary.contains(headline), "{summary}");
    assert_eq!(line(&summary, "fixed 64")[2..], ["30 / 10", "-", "60 / 20", "2.00x"]);
    assert_eq!(line(&summary, "latency 64")[2..], ["corrupt", "9", "9", "-"]);
    assert_eq!(line(&summary, "churn_mixed 1024")[2..], ["5", "-", "failed", "-"]);
    assert_eq!(line(&summary, "First round over warm, worst standard cell")[1], "2.50x (fixed 64)");
    assert!(line(&summary, "Worst fill from 256 B to 64 KiB")[1].starts_with("88.5% (257 B"));
    assert!(fs::read_to_string(folder.path().join("standard.svg")).unwrap().contains(headline));
    assert!(folder.path().join("fill.svg").exists() && !folder.path().join("sizes.svg").exists());
}

#[test]
fn a_file_that_a_spreadsheet_saved_gives_the_same_or_names_its_separator() {
    let row = "warpslab,latency,64,ns_per_pair,9,7,9,0,0,0,,Card\n";
    let read = |file: &str| bench_beside("--from-csv in.csv", file).1;
    let clean = HEADER.to_owned() + row;
    assert_eq!(line(&read(&clean).unwrap(), "latency 64")[2], "7");
    for file in [
        HEADER.to_uppercase() + row,
        clean.replace(',', " , "),
        format!(",,,\n{HEADER}  \n{row},,,,,,,,,,,\n"),
    ] {
        assert_eq!(read(&file), read(&clean), "{file}");
    }
    for separator in [';', '\t'] {
        let error = read(&clean.replace(',', &separator.to_string())).unwrap_err();
        assert!(error.contains(&format!("separated by {separator:?}")), "{error}");
    }
    assert!(read(&clean.replace(",,Card", "")).unwrap_err().contains("line 2 has 10 fields"));
}

#[test]
fn text_from_results_stays_text() {
    let rows = "<b>|,size_sweep,16,Mpairs_per_s,1,1,9,0,0,0,<b>,<b>\n";
    let (folder, summary) = bench("--from-csv in.csv", rows);
    assert!(!summary.unwrap().replace("\\<", "").contains('<'));
    let plot = fs::read_to_string(folder.path().join("sizes.svg")).unwrap();
    assert!(plot.contains("&lt;b&gt;") && !plot.contains("<b>"));
}

#[test]
fn what_cannot_be_done_is_refused_with_the_cause() {
    let row = |card| format!("rival,latency,64,ns_per_pair,9,9,9,0,0,0,,{card}\n");
    for (arguments, rows, cause) in [
        ("", String::new(), "no GPU"),
        ("--build-only sm_90", String::new(), "no nvcc"),
        ("--build-only sm_52", String::new(), "sm_75 or later"),
        ("--build-only sm_90 absent.cuh", String::new(), "absent.cuh is not"),
        ("a,b.cuh", String::new(), "its label"),
        ("a/heap.cuh b/heap.cuh", String::new(), "the same label"),
        ("--only fixed:65", String::new(), "fixed:64"),
        ("--from-csv absent.csv", String::new(), "cannot read absent.csv"),
        ("--from-csv in.csv", String::new(), "no results"),
        ("--from-csv in.csv", row("A").replace("64", "many"), "line: 2"),
        ("--from-csv in.csv", row("A") + &row("B"), "different cards"),
        ("--from-csv in.csv --peer other", row("A"), "the labels are rival"),
    ] {
        let error = bench(arguments, &rows).1.unwrap_err();
        assert!(error.contains(cause), "{arguments}: {error}");
    }
}
