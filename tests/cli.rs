//! The command line, as a user runs it.

use std::fmt::Write;
use std::process::Stdio;

use assert_cmd::Command;
use tempfile::TempDir;
use vmforecast::api::Status;
use vmforecast::api::status::{FindingReason, Source};
use vmforecast::history::Span;
use vmforecast::history::example;

/// A folder with `fleet.csv`: two days of two VMs, one of them with an awkward name.
struct Desk(TempDir);

const AWKWARD: &str = "=<b>,\"2\"";

impl Desk {
    fn new() -> Self {
        let history = example::fleet(2, Span::from_minutes(5), Span::from_days(2), example::END);
        let mut text = "timestamp,vm,cpu,memory\n".to_owned();
        for (name, vm) in ["web-1", "\"=<b>,\"\"2\"\"\""].iter().zip(history.vms.values()) {
            for ((tick, cpu), memory) in vm[0].samples().zip(vm[1].values()) {
                writeln!(text, "{},{name},{cpu},{memory}", history.grid.time(tick)).unwrap();
            }
        }
        let desk = Self(tempfile::tempdir().unwrap());
        desk.write("fleet.csv", &text);
        desk
    }

    fn write(&self, file: &str, text: &str) {
        std::fs::write(self.0.path().join(file), text).unwrap();
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.0.path().join(file)).unwrap()
    }

    /// Returns the exit status, standard output and standard error.
    fn run(&self, line: &str) -> (i32, String, String) {
        let output =
            Command::new(env!("CARGO_BIN_EXE_vmforecast")).current_dir(&self.0).args(line.split(' ')).output().unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8(output.stdout).unwrap(),
            String::from_utf8(output.stderr).unwrap(),
        )
    }

    #[track_caller]
    fn output(&self, line: &str) -> String {
        let (code, output, errors) = self.run(line);
        assert_eq!(code, 0, "{errors}");
        output
    }

    #[track_caller]
    fn status(&self, line: &str) -> Status {
        serde_json::from_str(&self.output(&format!("{line} -o json"))).unwrap()
    }
}

#[test]
fn the_readmes_first_command_trains_both_networks_and_draws_the_forecast() {
    let readme = std::fs::read_to_string("README.md").unwrap();
    let line = readme.lines().find_map(|line| line.strip_prefix("cargo run --release -- ")).unwrap();
    let output = Desk::new().output(line.split(" #").next().unwrap().trim());
    for part in ["plain network", "enhanced network", "web-1", "Trained", "cpu: total of the VMs", "08:00"] {
        assert!(output.contains(part), "{part} is not in {output}");
    }
}

#[test]
fn a_saved_model_forecasts_as_training_on_the_spot_does() {
    let desk = Desk::new();
    for method in ["fleet", "per-vm"] {
        let settings =
            format!("fleet.csv --method {method} --steps 20 --horizon 30m --window-size 5 --loads memory,cpu --seed 3");
        desk.output(&format!("train {settings} --out model.safetensors --threads 1"));
        let status = desk.status("forecast fleet.csv --model model.safetensors");
        assert_eq!(status, desk.status(&format!("forecast {settings}")));
        assert_eq!(status.forecast.unwrap().total["cpu"].p90.len(), 6);
        let (code, _, errors) = desk.run("forecast fleet.csv --model model.safetensors --loads cpu");
        assert!(code == 1 && errors.contains("trained with loads memory,cpu, not cpu"), "{errors}");
    }
}

#[test]
fn every_format_has_the_same_numbers_and_keeps_names_as_text() {
    let desk = Desk::new();
    desk.write("odd.csv", &desk.read("fleet.csv").replace("memory", "<script>"));
    let line = "forecast odd.csv --method pretrained";
    let status = desk.status(&format!("{line} --plot plot.svg"));
    assert_eq!(serde_yaml::from_str::<Status>(&desk.output(&format!("{line} -o yaml"))).unwrap(), status);
    assert!(desk.read("plot.svg").contains("&lt;script&gt;: total") && !desk.read("plot.svg").contains("<script"));

    let (forecast, text) = (status.forecast.unwrap(), desk.output(&format!("{line} -o csv")));
    assert!(text.starts_with("vm,load,origin,step,mean,p10,p50,p90,"));
    let rows: Vec<_> = csv::Reader::from_reader(text.as_bytes()).into_records().map(Result::unwrap).collect();
    assert_eq!((rows.len(), forecast.vms[0].name.as_str()), (2 * 2 * 12, AWKWARD));
    let expected =
        [&format!("'{AWKWARD}"), "cpu", "2024-01-15T07:30:00Z", "1", &forecast.vms[0].loads["cpu"].mean[0].to_string()];
    assert_eq!(rows[12].iter().take(5).collect::<Vec<_>>(), expected);
}

#[test]
fn flags_override_a_manifest() {
    let desk = Desk::new();
    let manifest = "kind: Namespace\n---\nkind: VmLoadForecaster\nspec: {horizon: 2h, step: 10m, targets: {names: [web-1, web-9]}}";
    desk.write("vlf.yaml", manifest);
    let status = desk.status("forecast fleet.csv -f vlf.yaml --method last-value --horizon 30m");
    let forecast = status.forecast.unwrap();
    assert_eq!((forecast.step.as_str(), forecast.vms.len(), forecast.total["cpu"].mean.len()), ("10m", 1, 3));
    assert_eq!((status.skipped[0].name.as_str(), status.skipped[0].reason), ("web-9", FindingReason::NoSamples));
}

#[test]
fn a_bad_vm_and_a_short_history_are_reported_and_still_forecast() {
    let desk = Desk::new();
    desk.write("more.csv", "timestamp,vm,cpu,memory\n2024-01-15T07:30:00Z,broken,NaN,inf\n");
    let (code, output, errors) = desk.run("forecast fleet.csv more.csv --history 1h -o json");
    assert!(code == 0 && errors.contains("skipped broken") && errors.contains("using --method pretrained"), "{errors}");
    let vms = serde_json::from_str::<Status>(&output).unwrap().forecast.unwrap().vms;
    assert_eq!(vms.iter().map(|vm| vm.source).collect::<Vec<_>>(), [Source::Pretrained; 2]);
    assert!(desk.output("forecast fleet.csv --history 1h --method per-vm -o csv").ends_with(",Baseline,last-value\n"));
}

#[test]
fn the_total_of_one_vm_is_that_vm() {
    let desk = Desk::new();
    desk.write("one.csv", &desk.read("fleet.csv").lines().take(400).collect::<Vec<_>>().join("\n"));
    let forecast = desk.status("forecast one.csv --method pretrained").forecast.unwrap();
    assert_eq!(forecast.total["cpu"].p90, forecast.vms[0].loads["cpu"].p90);
}

#[test]
fn a_backtest_starts_at_the_end_of_training_and_ignores_what_follows_an_origin() {
    let desk = Desk::new();
    let line =
        "backtest fleet.csv --train 36h --stride 60 --steps 10 --method fleet,per-vm,seasonal --forecasts out.csv";
    assert_eq!(desk.output(line).lines().filter(|row| row.ends_with(" of 4")).count(), 3);
    let before = desk.read("out.csv");
    let origins: std::collections::BTreeSet<_> =
        before.lines().filter(|row| row.starts_with("web-1")).map(|row| row.split(',').nth(2).unwrap()).collect();
    assert_eq!(Vec::from_iter(origins), ["2024-01-14T19:30:00Z", "2024-01-15T00:30:00Z", "2024-01-15T05:30:00Z"]);

    let later = |row: &str| row.starts_with("2024") && row > "2024-01-14T19:31";
    let changed = desk
        .read("fleet.csv")
        .lines()
        .map(|row| if later(row) { row.replace(",0.", ",0.9") } else { row.into() })
        .collect::<Vec<_>>();
    desk.write("fleet.csv", &changed.join("\n"));
    desk.output(line);
    let first = |text: &str| {
        text.lines().filter(|row| row.contains(",2024-01-14T19:30:00Z,")).map(String::from).collect::<Vec<_>>()
    };
    assert_eq!(first(&before), first(&desk.read("out.csv")));
    assert_ne!(before, desk.read("out.csv"));
}

#[test]
fn bad_input_names_its_cause_and_harms_no_file() {
    let desk = Desk::new();
    desk.write("kept", "precious");
    desk.write("typo.yaml", "kind: VmLoadForecaster\nspec: {windowsize: 4}");
    for (line, words) in [
        ("forecast absent.csv", "absent.csv: No such file"),
        ("forecast fleet.csv --delta 1.5", "at least 0 and below 1"),
        ("forecast fleet.csv --step 1h --horizon 5m", "horizon must be at least one step"),
        ("forecast fleet.csv --plot plot.png", "writes SVG"),
        ("forecast", "--example"),
        ("forecast fleet.csv --horizon 90", "not a duration"),
        ("forecast fleet.csv --loads cpu,disk", "no column for the load disk"),
        ("forecast fleet.csv -f typo.yaml", "there is no field spec.windowsize"),
        ("forecast fleet.csv --model kept", "not a whole vmforecast model"),
        ("train fleet.csv --history 2h --out kept", "training needs"),
        ("backtest fleet.csv --train 1d --forecasts ./fleet.csv", "is also being read"),
        ("backtest fleet.csv --train 1d --scale-on disk", "not among the loads"),
        ("train fleet.csv --out absent/model", "can't write absent/model"),
        ("backtest fleet.csv --train 14d --forecasts kept", "the data covers 2d"),
    ] {
        let (code, output, errors) = desk.run(line);
        assert!(code != 0 && output.is_empty() && errors.contains(words), "{line}: {errors}");
    }
    assert_eq!((desk.read("kept").as_str(), std::fs::read_dir(&desk.0).unwrap().count()), ("precious", 3));
}

#[test]
fn no_result_depends_on_the_machines_zone_or_its_zone_files() {
    let desk = Desk::new();
    desk.write("local.csv", &desk.read("fleet.csv").replace("Z,", ","));
    let [utc, tokyo] = ["UTC", "Asia/Tokyo"].map(|zone| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_vmforecast"));
        command.current_dir(&desk.0).env("TZ", zone).env("TZDIR", desk.0.path());
        command.args("forecast local.csv --time-zone Europe/Berlin --method seasonal -o csv".split(' ')).unwrap().stdout
    });
    assert!(utc == tokyo && String::from_utf8(utc).unwrap().contains(",2024-01-15T06:30:00Z,1,"));
}

#[test]
fn a_closed_pipe_is_no_error() {
    for format in ["table", "json", "csv"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_vmforecast"));
        command
            .args(["forecast", "--example", "--method", "seasonal", "-o", format])
            .stdout(writer)
            .stderr(Stdio::null());
        assert!(command.status().unwrap().success(), "{format}");
    }
}

#[test]
fn the_manuals_commands_on_the_generated_fleet_run() {
    let pages =
        ["docs/command-line.md", "docs/autoscaling.md"].map(|page| std::fs::read_to_string(page).unwrap()).concat();
    let lines: Vec<_> = pages
        .lines()
        .filter_map(|line| line.strip_prefix("vmforecast "))
        .filter(|line| line.contains("--example"))
        .collect();
    assert!(lines.len() >= 2);
    for line in lines {
        assert!(Desk::new().output(line).contains("At equal VM-hours"), "{line}");
    }
}

#[test]
fn the_report_is_one_page_in_which_names_stay_text() {
    let desk = Desk::new();
    desk.write("odd.csv", &desk.read("fleet.csv").replace("memory", "<script>"));
    desk.output("backtest odd.csv --train 1d --method pretrained,arima --scale-on <script> --report page.html");
    let page = desk.read("page.html");
    let places = [
        "<h1>pretrained has",
        "over the real load",
        "Error by method",
        "Error by horizon",
        "The worst VMs",
        "Would it have paid",
    ];
    assert!(places.map(|words| page.find(words).unwrap()).is_sorted());
    assert!(
        page.contains("=&lt;b&gt;,&quot;2&quot;")
            && !["<script", "<b>", "src=", "href="].iter().any(|tag| page.contains(tag))
    );
}

#[test]
fn inspect_reads_standard_input_as_it_does_the_file() {
    let desk = Desk::new();
    let of_file = desk.output("inspect fleet.csv -o json --plot mic.svg");
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut gzip, desk.read("fleet.csv").as_bytes()).unwrap();
    let piped = Command::new(env!("CARGO_BIN_EXE_vmforecast"))
        .args(["inspect", "-", "-o", "json"])
        .write_stdin(gzip.finish().unwrap())
        .unwrap();
    assert_eq!(piped.stdout, of_file.as_bytes());
    let found: serde_json::Value = serde_json::from_str(&of_file).unwrap();
    assert_eq!([&found["loads"]["cpu"]["samples"], &found["mic"]["pairs"][0]["windows"]], [2 * 576, 2 * (576 - 227)]);
    assert!(desk.read("mic.svg").contains("Distribution"));
}

#[test]
fn an_interrupted_run_leaves_no_file() {
    let desk = Desk::new();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_vmforecast"));
    command
        .current_dir(&desk.0)
        .args("train fleet.csv --steps 1000000 --threads 1 --out model".split(' '))
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    std::io::Read::read_exact(child.stderr.as_mut().unwrap(), &mut [0; 4]).unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(std::fs::read_dir(&desk.0).unwrap().count(), 1);
}

#[cfg(not(feature = "cuda"))]
#[test]
fn the_cpu_build_refuses_a_gpu_and_names_the_build_to_use() {
    let (code, _, errors) = Desk::new().run("forecast fleet.csv --device cuda");
    assert!(code == 1 && errors.contains("--features cuda"), "{errors}");
}
