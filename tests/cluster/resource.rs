//! The CRD, as the API server enforces and explains it.

use serde_json::{Value, json};
use vmforecast::api::Spec;

use crate::in_cluster;

#[test]
fn a_bad_spec_is_refused_with_the_same_sentence_as_on_the_command_line() {
    in_cluster("rules", |namespace| {
        for (spec, sentence) in [
            (json!({"delta": 1.5}), "so it must be at least 0 and below 1"),
            (json!({"delta": -1}), "so it must be at least 0 and below 1"),
            (json!({"step": "10m", "horizon": "5m"}), "horizon must be at least one step long"),
            (json!({"step": "5m", "horizon": "1d5m"}), "horizon must be at most 288 steps long"),
            (json!({"step": "5s"}), "step must be a duration from 15s to 1h"),
            (json!({"step": "soon", "horizon": "1h"}), "step must be a duration from 15s to 1h"),
            (json!({"history": "1.5d"}), "history must be a duration"),
            (json!({"windowSize": 1}), "windowSize must be from 2 to 64"),
            (json!({"windowSize": 65}), "windowSize must be from 2 to 64"),
            (json!({"quantile": 1}), "quantile must be from 0.5 to 0.99"),
            (json!({"loads": []}), "loads must name at least one load"),
            (json!({"loads": [{"name": "requests"}]}), "a load needs a query"),
            (json!({"loads": [{"name": "a", "query": "a", "min": 2, "max": 1}]}), "max must be above its min"),
            (json!({"targets": {"matchLabels": {"a\"}": "b"}}}), "must be a Prometheus label name"),
            (json!({"prometheus": {"url": "http://user:secret@prometheus.monitoring.svc"}}), "hold no credentials"),
            (json!({"prometheus": {"headers": {"X-Scope-OrgID": "other"}}}), "need a url beside them"),
            (
                json!({"prometheus": {"url": "http://a.b.svc", "credentialsSecret": "../b/secrets/c"}}),
                "in the forecaster's namespace",
            ),
            (json!({"targets": {"nameLabels": ["a) or (b"]}}), "must be a Prometheus label name"),
            (json!({"training": {"shards": 0}}), "shards must be from 1 to 64"),
            (json!({"training": {"interval": "1s"}}), "interval must be a duration from 1m"),
        ] {
            let from_server = namespace.try_apply(&spec, "--dry-run=server").unwrap_err();
            let from_terminal = namespace.forecast_in_terminal(&spec, &["--example"]).unwrap_err();
            assert!(
                from_server.contains(sentence) && from_terminal.contains(sentence),
                "{spec}: {from_server}\n{from_terminal}"
            );
        }
    });
}

#[test]
fn the_server_fills_in_the_defaults_and_takes_every_example() {
    in_cluster("defaults", |namespace| {
        for spec in [
            json!({}),
            json!({"step": "1h"}),
            json!({"horizon": "5m"}),
            json!({"step": "5m", "horizon": "1d", "delta": 0}),
        ] {
            let stored: Value =
                serde_json::from_str(&namespace.try_apply(&spec, "--dry-run=server -o json").unwrap()).unwrap();
            assert_eq!(
                (&stored["spec"]["windowSize"], &stored["spec"]["training"]["interval"]),
                (&json!(8), &json!("24h"))
            );
            let read = |spec: &Value| serde_json::from_value::<Spec>(spec.clone()).unwrap();
            assert_eq!(read(&stored["spec"]), read(&spec));
        }
        assert_eq!(
            namespace.kubectl("apply --dry-run=server -f examples").lines().count(),
            std::fs::read_dir("examples").unwrap().filter(|file| file.as_ref().unwrap().path().is_file()).count()
        );
        assert!(namespace.kubectl("explain vlf.spec.leadTime").contains("How long new capacity takes to arrive"));
    });
}
