//! The client against the real Prometheus.

use jiff::Timestamp;
use serde_json::json;
use vmforecast::api::status::FindingReason;
use vmforecast::history::Span;
use vmforecast::history::example;

use crate::in_cluster;
use crate::support::series::TimeSeries;

#[test]
fn a_history_longer_than_one_query_may_be_arrives_whole() {
    in_cluster("chunks", |namespace| {
        // 12,960 steps, where Prometheus allows 11,000.
        let end = Timestamp::now().as_second() / 60 * 60;
        let history = example::fleet(1, Span::from_minutes(1), Span::from_days(9), end);
        let mut spec = namespace.with_fleet(&history);
        spec["step"] = "1m".into();
        let until = Timestamp::from_second(end + 59).unwrap().to_string();
        let arguments = ["--prometheus", &namespace.cluster.prometheus, "--method", "seasonal", "--until", &until];
        let status = namespace.forecast_in_terminal(&spec, &arguments).unwrap();
        assert_eq!(status.history.unwrap().span, "9d");
        let forecast = status.forecast.unwrap();
        assert_eq!(forecast.origin.as_second(), end);
        let last_week = &history.vms["web-1"][0].values()[2 * 1_440..][..60];
        assert!(
            forecast.vms[0].loads["cpu"]
                .mean
                .iter()
                .zip(last_week)
                .all(|(ours, real)| (ours - f64::from(*real)).abs() < 1e-4)
        );
    });
}

#[test]
fn gaps_doubles_and_counters_are_reported_and_stop_no_other_vm() {
    in_cluster("faults", |namespace| {
        let fleet = &namespace.name;
        let end = (Timestamp::now().as_second() / 300 - 1) * 300;
        let steps = |last: i64| (0..=last).map(move |step| (end - 300 * (100 - step), step as f64));
        let gauge = |vm, core, last| {
            TimeSeries::new(
                "load",
                &[("fleet", fleet), ("vm", vm), ("core", core)],
                steps(last).map(|(at, _)| (at, 0.5)),
            )
        };
        let counter = TimeSeries::new("work_total", &[("fleet", fleet), ("vm", "counting")], steps(100));
        namespace.cluster.write(vec![
            gauge("good", "0", 100),
            gauge("late", "0", 98),
            gauge("gone", "0", 50),
            gauge("twice", "0", 100),
            gauge("twice", "1", 100),
            counter,
        ]);

        let query = format!(r#"last_over_time({{__name__=~"load|work_total",fleet="{fleet}"}}[1m])"#);
        let spec = json!({"targets": {"vmLabel": "vm"}, "loads": [{"name": "load", "query": query}], "history": "1d"});
        let status = namespace
            .forecast_in_terminal(&spec, &["--prometheus", &namespace.cluster.prometheus, "--method", "last-value"])
            .unwrap();
        let means: Vec<_> = status
            .forecast
            .as_ref()
            .unwrap()
            .vms
            .iter()
            .map(|vm| (vm.name.as_str(), vm.loads["load"].mean[0]))
            .collect();
        assert_eq!(means, [("counting", 100.0), ("good", 0.5), ("late", 0.5)]);
        let found: Vec<_> = status
            .skipped
            .iter()
            .chain(&status.warnings)
            .map(|finding| (finding.name.as_str(), finding.reason))
            .collect();
        let expected = [
            ("twice", FindingReason::AmbiguousSeries),
            ("gone", FindingReason::NoRecentSamples),
            ("counting", FindingReason::BareCounter),
        ];
        assert_eq!(found, expected);
        assert!(status.skipped[0].message.contains("2 series differ in core"));
    });
}
