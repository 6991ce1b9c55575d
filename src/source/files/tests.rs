use std::io::Write;

use super::*;
use crate::history::{Grid, History, Load};

const CLEAN: &str = "timestamp,vm,cpu,disk
1704096000,é-1,0.25,1500.5
1704096300,é-1,0.5,0
1704096900,é-1,0.125,20
1704096000,b,1,3
1704096300,b,,4
";

fn read_files(files: &[(&str, &[u8])], step: Option<&str>) -> Result<Reading, Error> {
    read_hinted(files, step, &Hints::default())
}

fn read_hinted(files: &[(&str, &[u8])], step: Option<&str>, hints: &Hints) -> Result<Reading, Error> {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    Files::open(&[folder.path().to_owned()])?.read(hints, step.map(|step| step.parse().unwrap()))
}

fn read_text(text: &str) -> Result<Reading, Error> {
    read_files(&[("vm.csv", text.as_bytes())], None)
}

fn values(reading: &Reading, vm: &str) -> Vec<Option<f32>> {
    let series = &reading.history.vms[vm][0];
    series.ticks().map(|tick| series.get(tick)).collect()
}

fn times(text: &str, spell: fn(jiff::Timestamp) -> String) -> String {
    let seconds = [1_704_096_000, 1_704_096_300, 1_704_096_900];
    seconds.iter().fold(text.to_owned(), |text, &second| {
        text.replace(&second.to_string(), &spell(jiff::Timestamp::from_second(second).unwrap()))
    })
}

#[test]
fn missing_rows_and_blank_cells_are_gaps() {
    let reading = read_text(CLEAN).unwrap();
    assert_eq!(values(&reading, "é-1"), [Some(0.25), Some(0.5), None, Some(0.125)]);
    assert_eq!(values(&reading, "b"), [Some(1.0)]);
    assert_eq!((reading.history.grid, reading.faults.len()), (Grid::aligned(Span::from_minutes(5)), 0));
}

#[test]
fn a_file_as_people_save_it_gives_the_clean_files_history() {
    let mut lines: Vec<&str> = CLEAN.lines().collect();
    lines[1..].reverse();
    let texts = [
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace(',', ";").replace('.', ",").replace("1500", "1.500"),
        CLEAN.replace("1500.5", "\"1,500.5\""),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " | "),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', ",,\n\n,,,\n"),
        format!("\u{feff}{CLEAN}"),
        format!("Loads, by time\n\n{CLEAN}Exported on Monday\n"),
        format!("{CLEAN}{CLEAN}"),
        lines.join("\n"),
        CLEAN.replace("timestamp,vm,cpu,disk", "Time, VM Name ,CPU,Disk [KB/s]"),
        CLEAN.replace("0.25", "25%").replace("b,,", "b,N/A,"),
        CLEAN
            .replace("cpu", "CPU (%)")
            .replace("0.25", "25")
            .replace(",0.5", ",50")
            .replace("0.125", "12.5")
            .replace("b,1", "b,100"),
        CLEAN.replace("1704096300,b", "1704096302,b"),
        times(CLEAN, |time| time.as_millisecond().to_string()),
        times(CLEAN, |time| time.to_string()),
        times(CLEAN, |time| time.strftime("%Y%m%d%H%M").to_string()),
        times(CLEAN, |time| time.strftime("%F %T +0000 UTC").to_string()),
        times(CLEAN, |time| time.strftime("\"%a, %d %b %Y %T GMT\"").to_string()),
        times(CLEAN, |time| time.strftime("\"%b %d, %Y @ %T.000\"").to_string()),
        times(CLEAN, |time| time.strftime("%F,%I:%M\u{202f}%p").to_string()).replace("timestamp", "Date,Time"),
        times(CLEAN, |time| time.strftime("%d.%m.%Y,%R").to_string()).replace("timestamp", "Datum,Uhrzeit"),
        times(CLEAN, |time| time.to_string()).replace("timestamp", ""),
        CLEAN.replace("timestamp,vm", "_time,InstanceId"),
        times(CLEAN, |time| time.display_with_offset(jiff::tz::offset(2)).to_string()),
        times(CLEAN, |time| time.strftime("%Y-%m-%d %H:%M").to_string()),
        times(CLEAN, |time| time.strftime("%d.%m.%Y %H:%M:%S").to_string()),
    ];
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(CLEAN.as_bytes()).unwrap();
    let encoded = [
        ("vm.csv", format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("vm.CSV", encoding_rs::WINDOWS_1252.encode(CLEAN).0.into_owned()),
        ("vm.csv.gz", gzip.finish().unwrap()),
    ];
    let clean = read_text(CLEAN).unwrap().history;
    for (name, bytes) in texts.map(|text| ("vm.csv", text.into_bytes())).into_iter().chain(encoded) {
        let shown = String::from_utf8_lossy(&bytes);
        let reading = read_files(&[(name, &bytes)], None).unwrap_or_else(|error| panic!("{error}\n{shown}"));
        assert_eq!((&reading.history, reading.faults.len()), (&clean, 0), "{shown}");
    }
}

#[test]
fn what_is_ambiguous_or_wrong_is_refused_with_its_line_and_cause() {
    for (text, words) in [
        (
            times(CLEAN, |time| time.strftime("%d/02/%Y %H:%M").to_string()),
            "line 2: 01/02/2024 08:00 does not say whether the day or the month comes first; pass --date-order",
        ),
        (format!("Title\n{CLEAN}yesterday,b,0.5,1\n"), "line 8: \"yesterday\" is not a time"),
        (format!("{CLEAN}45292,b,0.5,1\n"), "line 7: 45292 is not a Unix time"),
        (format!("{CLEAN}2704096000,b,0.5,1\n"), "lines 6 and 7 are over a year apart"),
        (format!("{CLEAN}1704096900,b,0,5,1\n"), "line 7: there are more cells"),
        (format!("{CLEAN}1704096900,,0.5,1\n"), "line 7: the row names no VM"),
        ("time;disk\n1704096000;1,500\n1704096300;2\n".into(), "for decimals or thousands; pass --decimal-mark"),
        ("time,cpu\n1704096000,45\n1704096300,0.5\n1704096600,50\n1704096900,55\n".into(), "on line 5 of"),
        (format!("{CLEAN}timestamp,vm,disk,cpu\n"), "line 7: a second header differs"),
        ("Time (CET),cpu\n2024-07-01 08:00,0.5\n".into(), "line 2: the header's CET does not settle the zone"),
        (
            "time,box,cpu\n1704096005,x,0.8\n1704096305,x,0.8\n1704096007,y,0.1\n1704096307,y,0.1\n".into(),
            r#""box" takes turns between "x" and "y" within one series; pass --vm-column "box""#,
        ),
        ("time,cpu,CPU\n".into(), "two columns are named cpu"),
        ("1704096000,0.5\n".into(), "no header was found"),
        (String::new(), "it is empty"),
        ("time,cpu\n".into(), "there is no row"),
        (CLEAN.replace(",0.5,", ",\"0.5,"), "line 3: a quote is not closed"),
        ("time;disk\n1704096000;950\n1704096300;1.234\n".into(), "line 3: the mark in"),
        (format!("{CLEAN}2704096000,c,0.5,1\n"), "lines 4 and 7 are over a year apart"),
        (format!("{CLEAN}9999-12-30T21:50:00Z,b,0.5,1\n"), "line 7: \"9999-12-30T21:50:00Z\" is not between"),
        ("time,vm,cpu\n1704096000,a,45\n1704096300,a,45\n1704096000,b,0.8\n".into(), "--unit cpu=percent"),
    ] {
        let message = read_text(&text).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn conflicting_rows_and_stray_values_become_reported_gaps() {
    let rows = [(0, "0.5"), (1, "0.1"), (1, "0.2"), (2, "1.04"), (3, "9000"), (4, "inf"), (5, "0.5"), (5, "0.5")];
    let text: String = rows.iter().map(|(step, value)| format!("{},{value}\n", 1_704_096_000 + 300 * step)).collect();
    let reading = read_text(&format!("timestamp,cpu\n{text}")).unwrap();
    assert_eq!(values(&reading, "vm"), [Some(0.5), None, Some(1.0), None, None, Some(0.5)]);
    let details: Vec<&String> = reading.faults.values().collect();
    assert!(details[0].starts_with("lines 3 and 4 of") && details[1].contains("9000"), "{details:?}");
}

#[test]
fn a_stray_value_in_the_first_row_makes_no_column_of_text() {
    let text = format!("vm,paid\na,#DIV/0!{}", "\na,1\na,2".repeat(5));
    assert_eq!(values(&read_timed(&[&text], &Hints::default()).unwrap(), "a"), [Some(1.0), Some(2.0)].repeat(5));
}

#[test]
fn a_longer_step_averages_and_leaves_out_a_step_that_is_not_over() {
    let text: String = (1..=7).map(|minute| format!("{},{minute}\n", 1_704_096_000 + 60 * minute)).collect();
    let files = [("a.csv", format!("timestamp,load\n{text}"))];
    let files = files.each_ref().map(|(name, text)| (*name, text.as_bytes()));
    let reading = read_files(&files, Some("3m")).unwrap();
    assert_eq!(values(&reading, "a"), [Some(2.0), Some(5.0)]);
    assert_eq!(reading.history.grid.second(reading.history.origin().unwrap()), 1_704_096_360);
    assert!(read_files(&files, Some("30s")).unwrap_err().to_string().contains("the samples are 1m apart"));
}

#[test]
fn files_add_up_and_keep_their_own_times() {
    let files: [(&str, &[u8]); 3] = [
        ("monday.csv", b"time,vm,cpu\n1704096137,a,0.1\n1704096437,a,0.2\n"),
        ("tuesday.csv", b"vm,time,cpu\na,1704096437,0.9\na,1704096737,0.3\n"),
        ("notes.txt", b"not data"),
    ];
    let reading = read_files(&files, None).unwrap();
    assert_eq!((values(&reading, "a"), reading.faults.len()), (vec![Some(0.1), None, Some(0.3)], 1));
    assert_eq!(reading.history.grid.second(reading.history.origin().unwrap()), 1_704_096_737);
}

fn wanting(loads: &[&str]) -> Hints {
    Hints { loads: Some(loads.iter().map(|load| Load::named(load)).collect()), ..Hints::default() }
}

fn gzipped(parts: impl Iterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    parts.for_each(|part| gzip.write_all(part.as_ref()).unwrap());
    gzip.finish().unwrap()
}

#[test]
fn every_layout_gives_the_plain_tables_history() {
    let plain = "timestamp,vm,cpu\n1704096000,web-1,0.25\n1704096300,web-1,0.5\n1704096300,web-2,0.75\n";
    let wide = "\"Time\",\"web-1\",\"web-2\"\n2024-01-01 08:00:00,25%,\n2024-01-01 08:05:00,50%,75%\n";
    let long =
        "timestamp,vm,metric,value\n1704096000,web-1,cpu,0.25\n1704096300,web-1,CPU,0.5\n1704096300,web-2,cpu,0.75\n";
    let reply = r#"{"status": "success", "data": {"resultType": "matrix", "result": [
        {"metric": {"instance": "web-1", "job": "a"}, "values": [[1704096000, "0.25"], [1704096300.2, "0.5"]]},
        {"metric": {"instance": "web-2", "job": "b"}, "values": [[1704096000, "NaN"], [1704096300, "0.75"]]}]}}"#;
    let labelled =
        wide.replace("web-1", r#"{instance=""web-1"", job=""a""}"#).replace("web-2", r#"up{instance=""web-2""}"#);
    let (none, cpu) = (Hints::default(), wanting(&["cpu"]));
    let explained = Hints {
        time_column: Some("when".into()),
        vm_column: Some("Guest".into()),
        columns: ["User", "System"].map(|name| ("cpu".into(), name.into())).into(),
        units: vec![("cpu".into(), Unit::Percent)],
        ..Hints::default()
    };
    for (name, text, hints) in [
        ("CPU Usage-data-as-joinbyfield-2024-01-01 09_00_00.csv", wide, &none),
        ("cpu.csv", &format!("sep=,\n{wide}"), &none),
        ("export.csv", wide, &cpu),
        ("cpu.csv", "time,web-1 (%),web-2 [%],Total\n1704096000,25,,25\n1704096300,50,75,125\n", &none),
        ("cpu.csv", "time,web-1,web-2,unit\n1704096000,25,,%\n1704096300,50,75,%\n", &none),
        ("long.csv", &long.replace("timestamp,vm,metric,value", "_time,Computer,_field,_value"), &none),
        ("moved.csv", "time,vm,cpu,host\n1704096000,web-1,.25,a\n1704096300,web-1,.5,b\n1704096300,web-2,.75,b", &cpu),
        ("export.csv", &labelled, &cpu),
        ("CPU-data-2024-01-01 09_00_00.csv", &plain.replace("timestamp,vm,cpu", "Time,Metric,Value"), &none),
        ("long.csv", long, &none),
        ("long.csv", &long.replace("metric", "__name__"), &none),
        ("export.csv", &plain.replace("timestamp,vm,cpu", "Time,Series,Value"), &cpu),
        (
            "export.csv",
            &wide.replace("\"web", "\"{instance=h,domain=web").replace("-1\"", "-1}\"").replace("-2\"", "-2}\""),
            &cpu,
        ),
        ("cpu.json", &reply.replace("instance", "domain").replace("job", "instance"), &none),
        ("long.csv", &format!("{long}1704096300,web-2,disk,7\n"), &cpu),
        ("cpu.json", reply, &none),
        ("answer.json", reply, &cpu),
        ("answer.json", &reply.replace(r#""job": "#, r#""__name__": "cpu", "job": "#), &none),
        ("alias.csv", &plain.replace("cpu", "cpu_usage"), &cpu),
        ("alias.csv", &plain.replace("cpu", "CPU Utilization (%)").replace("0.5", "50").replace(",0.", ","), &none),
        (
            "own.csv",
            "When,Guest,User,System,Note\n1704096000,web-1,12.5,12.5,x\n1704096300,web-1,25,25,\n1704096300,web-2,75,0,",
            &explained,
        ),
    ] {
        let reading =
            read_hinted(&[(name, text.as_bytes())], None, hints).unwrap_or_else(|error| panic!("{error}\n{text}"));
        assert_eq!((reading.history, reading.faults.len()), (read_text(plain).unwrap().history, 0), "{name}\n{text}");
    }
}

#[test]
fn a_folder_of_grafana_panels_gives_each_vm_all_its_loads_in_one_unit() {
    let files: [(&str, &[u8]); 2] = [
        (
            "Disk-data-2024-01-01 09_00_00.csv",
            b"Time,a,b\n1704096000000,1.5 KiB/s,2 MB/s\n1704096300000,12 B/s,3 furlongs\n",
        ),
        ("Memory used-data-2024-01-01 09_00_00.csv", b"Time,a,b\n1704096000000,50%,1%\n1704096300000,25%,1%\n"),
    ];
    let reading = read_files(&files, None).unwrap();
    assert_eq!(reading.history.loads, ["disk", "memory"].map(Load::named));
    assert_eq!([values(&reading, "a"), values(&reading, "b")], [vec![Some(1_536.0), Some(12.0)], vec![Some(2e6)]]);
    assert_eq!(reading.faults.len(), 1);
}

#[test]
fn the_archives_columns_give_ratios_and_a_vm_that_is_off_gives_gaps() {
    let header = "Timestamp [ms];CPU usage [MHZ];CPU usage [%];Memory capacity provisioned [KB];Memory usage [KB];\
                  Disk read throughput [KB/s];Disk write throughput [KB/s];Disk size [GB]";
    let text = format!(
        "{header}\n1704096000;900;104.0;1.6E7;4E6;1.5;2;9\n1704096301;0;0;0;0;0;0;9\n1704096600;9;0.5;8;4;0;0;9\n"
    );
    let quoted = format!("\"{}\"", text.trim().replace('.', ",").replace(';', "\";\"").replace('\n', "\"\r\n\""));
    for text in [text.replace(';', ";\t"), quoted] {
        let History { loads, vms, .. } = read_text(&text).unwrap().history;
        assert_eq!(loads, ["cpu", "memory", "disk"].map(Load::named));
        let first = vms["vm"][0].ticks().start;
        let expected = [[1.0, 0.005], [0.25, 0.5], [3.5, 0.0]]
            .map(|[a, b]| crate::history::Series::new(first, vec![a, f32::NAN, b]));
        assert_eq!(vms["vm"], expected);
    }
}

#[test]
fn one_date_that_shows_the_order_settles_all_and_so_does_the_hint() {
    let table = |format: &str, days: i64| {
        let time = |hour: i64| {
            jiff::Timestamp::from_second(1_709_510_400 + 3_600 * hour).unwrap().strftime(format).to_string()
        };
        (0..24 * days).fold("time,load\n".to_owned(), |text, hour| format!("{text}{},{hour}\n", time(hour)))
    };
    for format in ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M", "%-m/%-d/%y %-I:%M %p", "%d-%m-%Y %H:%M:%S", "%d/%m/%y %R"] {
        assert_eq!(
            read_text(&table(format, 12)).unwrap().history,
            read_text(&table("%s", 12)).unwrap().history,
            "{format}"
        );
        assert!(read_text(&table(format, 2)).unwrap_err().to_string().contains("line 2"));
    }
    // Days that are taken for years, or years for days, lie a year apart.
    for format in ["%y/%m/%d %R", "%y-%m-%d %R", "%y.%m.%d %R", "%d.%m.%y %R"] {
        assert_eq!(read_text(&table(format, 2)).unwrap().history, read_text(&table("%s", 2)).unwrap().history);
    }
    assert_eq!(read_text(&table("%d.%m.%y %R", 1)).unwrap().history, read_text(&table("%s", 1)).unwrap().history);
    let message = read_text(&table("%y/%m/%d %R", 1)).unwrap_err().to_string();
    assert!(message.contains("line 2: 24/03/04 00:00 does not say whether the day or the year"), "{message}");
    let hints = Hints { date_order: Some(DateOrder::MonthFirst), ..Hints::default() };
    let hinted = read_hinted(&[("vm.csv", table("%m/%d/%Y %H:%M", 2).as_bytes())], None, &hints);
    assert_eq!(hinted.unwrap().history, read_text(&table("%s", 2)).unwrap().history);
}

#[test]
fn local_times_keep_their_spacing_through_both_clock_changes_or_are_refused() {
    let berlin = jiff::tz::TimeZone::get("Europe/Berlin").unwrap();
    let hints = Hints { time_zone: Some(berlin.clone()), ..Hints::default() };
    for start in [1_711_839_600, 1_729_983_600] {
        let rows = |format: &str| -> Vec<String> {
            let time = |step: i64| jiff::Timestamp::from_second(start + 1_800 * step).unwrap().to_zoned(berlin.clone());
            (0..10).map(|step| format!("{},{step}\n", time(step).strftime(format))).collect()
        };
        let read = |rows: &[String], hints| {
            read_hinted(&[("vm.csv", format!("time,load\n{}", rows.concat()).as_bytes())], None, hints)
        };
        let (mut local, plain, none) = (rows("%F %R"), read(&rows("%s"), &hints).unwrap().history, Hints::default());
        assert_eq!(read(&local, &hints).unwrap().history, plain);
        assert_eq!(read(&rows("%FT%T%:z"), &none).unwrap().history, plain);
        if start > 1_720_000_000 {
            assert!(read(&local, &none).unwrap_err().to_string().contains("line 6 has the time of line 4 again"));
            local.reverse();
            assert_eq!(read(&local, &hints).unwrap().history, plain);
            local.sort();
            assert!(read(&local, &hints).unwrap_err().to_string().contains("line 7: 2024-10-27 02:30 occurs twice"));
        }
    }
}

#[test]
fn percentages_of_a_vm_that_mostly_idles_are_not_taken_for_ratios() {
    let row = |step: i64| format!("{},{}\n", 1_704_096_000 + 300 * step, if step % 100 == 7 { 35.0 } else { 0.8 });
    let message = read_text(&format!("time,cpu\n{}", (0..400).map(row).collect::<String>())).unwrap_err().to_string();
    assert!(message.contains("--unit cpu=percent"), "{message}");
}

#[test]
fn a_gzip_without_end_is_refused_early() {
    let rows = "1704096000,0.5\n".repeat(1 << 16);
    for (filling, words) in
        [("0".repeat(1 << 20), "16 MiB"), ("\n".repeat(1 << 20), "16 MiB"), (rows, "200 times its size")]
    {
        let bomb = [gzipped(["time,cpu\n"].iter()), gzipped([&filling].iter()).repeat(100)].concat();
        let message = read_files(&[("vm.csv.gz", &bomb)], None).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn copies_of_a_series_in_a_saved_reply_are_not_taken_for_vms() {
    let series = |replica, value| {
        format!(
            r#"{{"metric": {{"instance": "a", "replica": "{replica}"}}, "values": [[1704096000, "{value}"], [1704096300, "1"]]}}"#
        )
    };
    let reply = format!(r#"{{"data": {{"result": [{}, {}]}}}}"#, series(0, 0.25), series(1, 0.5));
    let reading = read_files(&[("cpu.json", reply.as_bytes())], None).unwrap();
    assert_eq!(values(&reading, "a"), [Some(1.0)]);
    assert!(reading.faults.values().all(|detail| detail.contains("differ in replica")) && reading.faults.len() == 1);
}

#[test]
fn a_hint_that_would_change_nothing_is_refused() {
    let long = "time,metric,value\n1704096000,cpu,0.5\n";
    for (text, hints) in [
        (CLEAN, Hints { units: vec![("cpus".into(), Unit::Percent)], ..Hints::default() }),
        (long, Hints { capacities: vec![("cpu".into(), "value".into())], ..Hints::default() }),
    ] {
        assert!(
            read_hinted(&[("vm.csv", text.as_bytes())], None, &hints).unwrap_err().to_string().contains("--capacity")
        );
    }
}

#[test]
fn hourly_rows_of_several_vms_pass_through_the_hour_that_occurs_twice() {
    let berlin = jiff::tz::TimeZone::get("Europe/Berlin").unwrap();
    let table = |header: &str, format: &str, hours: &[i64]| {
        let time =
            |hour: i64| jiff::Timestamp::from_second(1_729_980_000 + 3_600 * hour).unwrap().to_zoned(berlin.clone());
        let rows = |&hour: &i64| ["a", "b"].map(|vm| format!("{},{vm},{hour}\n", time(hour).strftime(format))).concat();
        format!("{header},vm,load\n{}", hours.iter().map(rows).collect::<String>())
    };
    let plain = read_text(&table("time", "%s", &[0, 1, 2, 3, 4, 5])).unwrap().history;
    for hours in [[0, 1, 2, 3, 4, 5], [5, 4, 3, 2, 1, 0]] {
        assert_eq!(read_text(&table("Time (Europe/Berlin)", "%F %R", &hours)).unwrap().history, plain);
    }
}

#[test]
fn a_zone_in_the_header_comes_before_the_hint() {
    let hints = Hints { time_zone: jiff::tz::TimeZone::get("Asia/Tokyo").ok(), ..Hints::default() };
    for (header, clock) in [
        ("Time (UTC)", "08:00"),
        ("timestamp_utc", "08:00"),
        ("Time [GMT+2]", "10:00"),
        ("Time (UTC-03:30)", "04:30"),
        ("Time (Europe/Berlin)", "09:00"),
        ("Time (+01:00)", "09:00"),
        ("Time (UTC+0100 Berlin)", "09:00"),
        ("Time (local)", "17:00"),
        ("Time (JST)", "17:00"),
    ] {
        let text = format!("{header},cpu\n2024-01-01 {clock},0.5\n");
        let history = read_hinted(&[("vm.csv", text.as_bytes())], Some("5m"), &hints).unwrap().history;
        assert_eq!(history.grid.second(history.origin().unwrap()), 1_704_096_000, "{header}");
    }
}

/// Each file's first line is its header, and the others follow at five minutes.
fn read_timed(files: &[&str], hints: &Hints) -> Result<Reading, Error> {
    let mut times = (0..).map(|step| (1_704_096_000 + 300 * step).to_string());
    let mut timed = |text: &&str| {
        let lines = text.lines().enumerate();
        lines
            .map(|(line, cells)| format!("{},{cells}\n", if line == 0 { "time".into() } else { times.next().unwrap() }))
            .collect::<String>()
    };
    let files: Vec<_> = files.iter().map(&mut timed).zip(["1.csv", "2.csv"]).collect();
    read_hinted(&files.iter().map(|(text, name)| (*name, text.as_bytes())).collect::<Vec<_>>(), Some("5m"), hints)
}

#[test]
fn a_load_is_in_one_unit_wherever_its_units_are_named() {
    let none = Hints::default();
    let (summed, divided) = (
        Hints { columns: ["in", "out"].map(|name| ("network".into(), name.into())).into(), ..none.clone() },
        Hints { capacities: vec![("memory".into(), "total".into())], ..wanting(&["memory"]) },
    );
    for (files, hints, expected) in [
        (&["vm,network\na,8 Mb/s\na,2 MB/s"][..], &none, [1e6, 2e6]),
        (&["vm,network [KB/s]\na,1\na,2"], &none, [1.0, 2.0]),
        (&["vm,network [KB/s]\na,1\na,2 MB/s"], &none, [1e3, 2e6]),
        (&["vm,network [KB/s]\na,1", "vm,network (Mbps)\na,8"], &none, [1e3, 1e6]),
        (&["vm,network,unit\na,1,KB/s\na,2,KB/s"], &none, [1.0, 2.0]),
        (&["vm,metric,value,unit\na,network,1,KiB/s\na,network,16,Megabits/Second"], &none, [1_024.0, 2e6]),
        (&["vm,metric,value,UnitName\na,cpu,0.5,Percent\na,cpu,0.75,ratio"], &none, [0.005, 0.75]),
        (&["vm,metric,value,unit\na,CPUUtilization,0.5,%\na,CPUUtilization,1,%"], &wanting(&["cpu"]), [0.005, 0.01]),
        (&["vm,cpu,disk,cpu_unit\na,0.5,1,%\na,1,1,%"], &none, [0.005, 0.01]),
        (&["vm,in [KB/s],out [MB/s]\na,1,1\na,0,2"], &summed, [1.001e6, 2e6]),
        (&["vm,memory (GiB),total (MiB)\na,1,4096\na,2,4096"], &divided, [0.25, 0.5]),
    ] {
        let reading = read_timed(files, hints).unwrap_or_else(|error| panic!("{error}\n{files:?}"));
        assert_eq!((values(&reading, "a"), reading.faults.len()), (expected.map(Some).into(), 0), "{files:?}");
    }
    for (files, words) in [
        (&["vm,metric,value,unit\na,wait,1,ms\na,wait,1,minutes"][..], r#"line 3: wait is given both in "ms" and in"#),
        (&["vm,load [MHz]\na,1", "vm,load [MB]\na,1"], r#"2.csv: load is given both in "MHz" and in "MB""#),
        (&["vm,memory [GB]\na,0.5\na,0.75"], "memory is in GB, and is expected as a ratio; pass --unit memory=amount"),
    ] {
        let message = read_timed(files, &none).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn columns_of_text_and_empty_ones_are_no_loads() {
    let text = "vm,address,region,note,disk\na,192.168.100.101,eu-1,,1.125\na,192.168.100.101,eu-1,,2";
    let reading = read_timed(&[text], &Hints::default()).unwrap();
    assert_eq!((&reading.history.loads[..], reading.faults.len()), (&[Load::named("disk")][..], 0));
    assert_eq!((values(&reading, "a"), reading.notes.len()), (vec![Some(1.125), Some(2.0)], 3));
}

#[test]
fn what_is_idle_or_free_is_not_taken_for_what_is_used() {
    let loads = |name: &str, header: &str, hints: &Hints| {
        let text = format!("Time,{header}\n1704096000,95%,90%\n1704096300,95%,90%\n");
        let loads = read_hinted(&[(name, text.as_bytes())], None, hints).map(|reading| reading.history.loads);
        loads.map(|loads| loads.into_iter().map(|load| load.name).collect::<Vec<_>>().join(" ")).ok()
    };
    let (none, panel) = (Hints::default(), "CPU Idle-data-2024-01-01 09_00_00.csv");
    assert_eq!(loads("vm.csv", "CPU (% idle),Memory (% free)", &none).unwrap(), "cpu_idle memory_free");
    assert_eq!(loads(panel, "a,b", &none).unwrap(), "cpu_idle");
    assert_eq!(loads(&panel.replace("CPU Idle", "Disk Read"), "a,b", &none).unwrap(), "disk_read");
    assert_eq!(loads(panel, "a,b", &wanting(&["cpu"])), None);
}
