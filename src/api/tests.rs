use serde_json::{Value, json};

use super::*;

fn plan(spec: Value) -> Plan {
    Plan::new(&serde_json::from_value(spec).unwrap()).unwrap()
}

#[test]
fn the_committed_crds_match_the_types() {
    let generated = serde_yaml::to_string(&crd()).unwrap();
    for file in ["crds/vmloadforecasters.yaml", "charts/vmforecast/files/vmloadforecasters.yaml"] {
        assert!(std::fs::read_to_string(file).unwrap() == generated, "{file} is out of date; run `make generate`");
    }
    assert!(crd().to_string().len() < 128 << 10, "a client-side apply copies it into an annotation");
}

#[test]
fn every_field_is_explained() {
    fn check(schema: &Value, path: &str) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            assert!(field["description"].as_str().is_some_and(|text| text.len() > 10), "{path}.{name}");
            [field, &field["items"], &field["additionalProperties"]]
                .iter()
                .for_each(|inner| check(inner, &format!("{path}.{name}")));
        }
    }
    check(crd().pointer(crd::SCHEMA).unwrap(), "");
}

#[test]
fn defaults_bend_to_what_is_set() {
    for (spec, step, horizon) in [
        (json!({}), "5m", 12),
        (json!({"step": "1h"}), "1h", 1),
        (json!({"step": "15s"}), "15s", 240),
        (json!({"step": "7m"}), "7m", 9),
        (json!({"horizon": "5m"}), "5m", 1),
        (json!({"horizon": "1m"}), "1m", 1),
        (json!({"horizon": "24h"}), "5m", 288),
        (json!({"horizon": "2d"}), "10m", 288),
        (json!({"horizon": "12d"}), "1h", 288),
    ] {
        let plan = plan(spec.clone());
        assert_eq!((plan.step.to_string().as_str(), plan.settings.horizon), (step, horizon), "{spec}");
    }
}

#[test]
fn the_peak_reaches_the_lead_time_past_the_next_refresh() {
    // The next refresh is 5m + 1m30s after the origin, and 15m more is 21m30s.
    assert_eq!((plan(json!({})).peak_steps(), plan(json!({})).validity().to_string()), (5, "16m30s".into()));
    let fine = plan(json!({"step": "15s", "leadTime": "0s", "prometheus": {"scrapeInterval": "15s"}}));
    assert_eq!((fine.peak_steps(), fine.validity().to_string()), (4, "5m45s".into()));
}

#[test]
fn a_load_with_its_own_query_is_no_ratio() {
    let loads = plan(json!({"loads": [{"name": "cpu", "query": "cores"}, {"name": "memory"}]})).selection.loads();
    assert_eq!((loads[0].max, loads[1].max), (None, Some(1.0)));
}

#[test]
fn a_query_does_not_grow_with_the_list_of_names() {
    let names: Vec<String> = (0..5_000).map(|vm| format!("vm-{vm}")).collect();
    assert!(
        plan(json!({"targets": {"names": names}})).selection.queries.iter().all(|query| query.promql.len() < 1_000)
    );
}

#[test]
fn every_example_is_a_valid_forecaster() {
    for file in std::fs::read_dir("examples").unwrap().map(|file| file.unwrap().path()).filter(|file| file.is_file()) {
        let text = std::fs::read_to_string(file).unwrap();
        Plan::new(&serde_yaml::from_str::<VmLoadForecaster>(&text).unwrap().spec).unwrap();
    }
}
