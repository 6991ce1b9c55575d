use std::io::Write;

use super::*;

const CLEAN: &str = "timestamp,vm,cpu,disk
1704096000,é-1,0.25,1500.5
1704096300,é-1,0.5,0
1704096900,é-1,0.125,20
1704096000,b,1,3
1704096300,b,,4
";

fn read_files(files: &[(&str, &[u8])], step: Option<&str>) -> Result<Reading, Error> {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    read(&[folder.path().to_owned()], None, step.map(|step| step.parse().unwrap()))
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
            times(CLEAN, |time| time.strftime("%d/%m/%Y %H:%M").to_string()),
            "line 2: 01/01/2024 08:00 does not say whether the day",
        ),
        (format!("Title\n{CLEAN}yesterday,b,0.5,1\n"), "line 8: yesterday is not a time"),
        (format!("{CLEAN}45292,b,0.5,1\n"), "line 7: 45292 is not a Unix time"),
        (format!("{CLEAN}2704096000,b,0.5,1\n"), "lines 6 and 7 are over a year apart"),
        (format!("{CLEAN}1704096900,b,0,5,1\n"), "line 7: there are more cells"),
        (format!("{CLEAN}1704096900,,0.5,1\n"), "line 7: the row names no VM"),
        ("time;disk\n1704096000;1,500\n1704096300;2\n".into(), "may mark decimals or thousands"),
        (
            "time,cpu\n1704096000,45\n1704096300,0.5\n1704096600,50\n1704096900,55\n".into(),
            "divide a percentage by 100",
        ),
        ("time,cpu,CPU\n".into(), "two columns are named cpu"),
        ("1704096000,0.5\n".into(), "no header was found"),
        (String::new(), "no header was found"),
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
