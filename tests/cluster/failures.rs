//! Each failure gives a condition that names its cause, and costs no model.

use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use vmforecast::api::status::{Source, Trigger};
use vmforecast::history::example;
use vmforecast::history::{Series, Span};

use crate::support::{SYSTEM, eventually, series};
use crate::{alone_in_cluster, holds, in_cluster, needs_testbed};

fn changed(spec: &Value, field: &str, value: Value) -> Value {
    let mut spec = spec.clone();
    spec[field] = value;
    spec
}

#[test]
fn a_source_that_fails_is_named_and_the_model_is_kept() {
    in_cluster("source", |namespace| {
        let spec = namespace.with_small_fleet();
        namespace.apply(&spec);
        let (_, good) = namespace.wait_for("Training", "JobSucceeded");
        let stored = namespace.made("configmaps");

        let load = |query: &str| json!([{"name": "cpu", "query": query}]);
        for (field, value, kind, reason, words) in [
            (
                "prometheus",
                json!({"url": "http://absent.monitoring.svc:9090"}),
                "SourceReady",
                "PrometheusUnreachable",
                "absent.monitoring.svc",
            ),
            (
                "targets",
                json!({"vmLabel": "vm", "matchLabels": {"fleet": "no\"ne"}}),
                "Ready",
                "NoSeriesMatched",
                r#"fleet="no\"ne""#,
            ),
            ("targets", json!({"vmLabel": "host"}), "Ready", "NoVmLabel", "no label host"),
            ("loads", load("rate(vm_cpu"), "Ready", "InvalidQuery", "parse error at 1:"),
            (
                "prometheus",
                json!({"url": "http://127.0.0.1:8080"}),
                "Stalled",
                "UrlNotAllowed",
                "prometheus.allowedUrls",
            ),
        ] {
            namespace.apply(&changed(&spec, field, value));
            let (message, status) = namespace.wait_for(kind, reason);
            assert!(message.contains(words), "{message}");
            assert_eq!((&status.model, &namespace.made("configmaps")), (&good.model, &stored), "{reason}");
            // Only a forecast for the same queries is still this forecaster's.
            assert_eq!(
                [status.forecast.is_some(), holds(&status, "Ready")],
                [reason == "PrometheusUnreachable"; 2],
                "{reason}"
            );
        }
        assert_eq!(
            namespace
                .cluster
                .call_operator(&format!("/v1/namespaces/{}/forecasters/web/total", namespace.name), None)
                .0,
            503
        );
        assert!(namespace.kubectl("events --for vlf/web --types Warning").contains("PrometheusUnreachable"));

        namespace.apply(&spec);
        let back =
            namespace.wait(|status| holds(status, "Ready") && holds(status, "Trained") && !holds(status, "Stalled"));
        assert_eq!(
            (back.model, back.training),
            (good.model, good.training),
            "the stored model serves again, with no new Job"
        );
    });
}

#[test]
fn a_job_that_fails_is_named_and_the_model_keeps_serving() {
    in_cluster("job", |namespace| {
        let spec = namespace.with_small_fleet();
        namespace.apply(&spec);
        let (_, good) = namespace.wait_for("Training", "JobSucceeded");

        let nowhere = json!({"seed": 2, "timeout": "25s", "nodeSelector": {"absent": "true"}});
        for (training, reason, words) in [
            (
                json!({"seed": 1, "resources": {"limits": {"memory": "16Mi", "cpu": 1}}}),
                "OutOfMemory",
                "training.resources.limits.memory",
            ),
            (nowhere.clone(), "JobPending", "Unschedulable"),
            (nowhere, "DeadlineExceeded", "Unschedulable"),
            (json!({"seed": 3, "labels": {"not a label": "x"}}), "JobRefused", "not a label"),
        ] {
            namespace.apply(&changed(&spec, "training", training));
            let (message, status) = namespace.wait_for("Training", reason);
            assert!(message.contains(words), "{message}");
            assert!(holds(&status, "Ready") && holds(&status, "Trained"), "{reason}");
            assert_eq!(status.model, good.model, "{reason}");
        }
        assert_eq!(namespace.status().training.unwrap().number, 3, "a failure is not retried at once");

        // Mending where a Job may run does not wait for its timeout.
        namespace.apply(&changed(&spec, "training", json!({"seed": 4, "nodeSelector": {"absent": "true"}})));
        namespace.wait_for("Training", "JobPending");
        namespace.apply(&changed(&spec, "training", json!({"seed": 4})));
        assert_eq!(namespace.wait_for("Training", "JobSucceeded").1.training.unwrap().number, 5);

        let pod = namespace.kubectl("get pods -o jsonpath={.items[0].metadata.name}");
        let bound = format!("--audience vmforecast.io/training --bound-object-kind Pod --bound-object-name {pod}");
        let token = namespace.kubectl(&format!("create token default {bound}"));
        assert_eq!(namespace.cluster.call_operator("/v1/training/model", Some(&token)).0, 403, "its Job is over");
    });
}

#[test]
fn an_expired_forecast_leaves_every_output() {
    in_cluster("expiry", |namespace| {
        namespace.apply(&namespace.with_fleet_that_expires_soon());
        let valid_until = namespace.wait_for("Ready", "ForecastAvailable").1.forecast.unwrap().valid_until;

        let (_, status) = namespace.wait_for("Ready", "NoRecentSamples");
        assert!(Timestamp::now() >= valid_until && status.forecast.is_none() && status.overview.is_none());
        let (cluster, name) = (namespace.cluster, &namespace.name);
        assert_eq!(cluster.call_operator(&format!("/v1/namespaces/{name}/forecasters/web/total"), None).0, 503);
        assert!(!cluster.call_operator("/metrics", None).1.contains(&format!(r#"total_peak{{namespace="{name}""#)));
    });
}

#[test]
fn a_restart_adopts_the_running_job_and_a_damaged_model_is_replaced() {
    alone_in_cluster("restart", |namespace| {
        let restart = || namespace.cluster.sh(&format!("kubectl -n {SYSTEM} delete pods --all"));
        let mut spec = namespace.with_fleet(&series::generated(3, 3));
        (spec["method"], spec["training"]) = ("PerVm".into(), json!({"resources": {"limits": {"cpu": "500m"}}}));
        namespace.apply(&spec);
        namespace.wait_for("Training", "JobRunning");
        restart();
        let (_, trained) = namespace.wait_for("Training", "JobSucceeded");
        assert_eq!(trained.training.as_ref().unwrap().number, 1);
        assert!(namespace.kubectl("logs -l app.kubernetes.io/component=training --tail=50").contains("threads=1"));

        // A newer model of which only the first part was written.
        let mut half = namespace.get(&namespace.made("configmaps")[0]);
        let (name, provenance) = ("half", &mut half["metadata"]["annotations"]["vmforecast.io/model"]);
        let mut part: Value = serde_json::from_str(provenance.as_str().unwrap()).unwrap();
        (part["model"], part["parts"], part["attempt"]) = (name.into(), 2.into(), 2.into());
        *provenance = part.to_string().into();
        half["metadata"]["name"] = format!("{name}-0").into();
        half["metadata"]["resourceVersion"].take();
        namespace.cluster.try_sh("kubectl create -f -", &half.to_string()).unwrap();

        restart();
        spec["quantile"] = 0.95.into();
        namespace.apply(&spec);
        let (_, restarted) = namespace.wait_for("SourceReady", "HistoryRead");
        assert!(holds(&restarted, "Ready") && holds(&restarted, "Trained"));
        assert_eq!((&restarted.model, &restarted.training), (&trained.model, &trained.training));
        namespace.kubectl("wait --for=delete configmap/half-0");

        let mut part = namespace.get(&namespace.made("configmaps")[0]);
        let text = part["binaryData"]["model.safetensors"].as_str().unwrap();
        part["binaryData"]["model.safetensors"] = format!("{}AAAAAAAA{}", &text[..40_000], &text[40_008..]).into();
        part["metadata"]["resourceVersion"].take();
        namespace.cluster.try_sh("kubectl replace --force -f -", &part.to_string()).unwrap();
        restart();
        let (message, damaged) = namespace.wait_for("Trained", "ModelUnreadable");
        assert!(message.contains("checksum") && holds(&damaged, "Ready"), "{message}");
        let retrained = namespace.wait_for("Trained", "ModelInUse").1.training.unwrap();
        assert_eq!((retrained.number, retrained.trigger), (2, Trigger::NoModel));
    });
}

#[test]
fn a_history_that_would_not_fit_is_refused_at_once_and_the_operator_lives() {
    in_cluster("memory", |namespace| {
        let (minute, now) = (Span::from_minutes(1), Timestamp::now().as_second());
        let mut spec = namespace.with_fleet(&example::fleet(300, minute, minute.times(60), now));
        (spec["step"], spec["history"]) = ("1m".into(), "400d".into());
        namespace.apply(&spec);
        let (message, _) = namespace.wait_for("Ready", "TooMuchHistory");
        assert!(message.contains("shorten history") && message.contains("resources.limits.memory"), "{message}");
        namespace.apply(&changed(&spec, "history", "1h".into()));
        assert_eq!(namespace.wait_for("Ready", "ForecastAvailable").1.overview.unwrap().vms, 300);
    });
}

#[test]
fn a_hanging_source_delays_no_other_forecaster_and_a_cut_off_answer_is_named() {
    in_cluster(
        "hanging",
        needs_testbed("hanging", |namespace| {
            let (cluster, spec) = (namespace.cluster, namespace.with_small_fleet());
            let folder = tempfile::tempdir().unwrap();
            let script = folder.path().join("answer");
            let answer_with = |command: &str| std::fs::write(&script, command).unwrap();
            answer_with("sleep 60");
            let _server = cluster.serve(&format!("busybox nc -ll -p 9998 -e sh {}", script.display()));
            let faulty = cluster.restricted_namespace(&format!("{}-faulty", namespace.name));
            faulty.lead_to_the_node("faulty", 80, 9998);
            faulty.apply(&changed(&spec, "prometheus", json!({"url": format!("http://faulty.{}.svc", faulty.name)})));
            namespace.apply(&changed(&spec, "training", json!({"nodeSelector": {"absent": "true"}})));
            namespace.wait_for("SourceReady", "HistoryRead");
            assert!(faulty.status().forecast.is_none());

            let whole = r#"{"data": {"result": []}, "warnings": ["a store is down"]}"#;
            for (status, body, reason) in [
                (503, "", "PrometheusUnavailable"),
                (200, &whole[..12], "MalformedReply"),
                (200, whole, "PartialReply"),
            ] {
                let head =
                    format!(r"HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
                answer_with(&format!("read -r _; printf '{head}{body}'; timeout 1 cat >/dev/null"));
                assert!(faulty.wait_for("Ready", reason).1.forecast.is_none());
            }
            cluster.sh(&format!("kubectl delete namespace {} --wait=false", faulty.name));
        }),
    );
}

#[test]
fn zeros_small_fractions_and_large_values_survive_the_status_and_the_gauges() {
    in_cluster("magnitudes", |namespace| {
        let mut spec = namespace.with_small_fleet();
        let values = [("none", 0.0), ("small", 0.004), ("large", 1e10)];
        let query = spec["loads"][0]["query"].as_str().unwrap().to_owned();
        spec["loads"] =
            values.map(|(name, value)| json!({"name": name, "query": format!("{query} * 0 + {value}")})).into();
        spec["training"] = json!({"nodeSelector": {"absent": "true"}});
        namespace.apply(&spec);
        let forecast = namespace.wait_for("SourceReady", "HistoryRead").1.forecast.unwrap();
        let gauges = namespace.cluster.call_operator("/metrics", None).1;
        for (load, value) in values {
            let name =
                format!(r#"vmforecast_total_peak{{namespace="{}",forecaster="web",load="{load}"}} "#, namespace.name);
            let gauge = gauges.lines().find_map(|line| line.strip_prefix(&name)?.parse().ok());
            assert_eq!((forecast.vms[0].loads[load].peak, forecast.total[load].peak), (value, 2.0 * value));
            assert_eq!(gauge, Some(2.0 * value));
        }
    });
}

#[test]
fn vms_and_loads_that_are_gone_leave_every_output_and_a_deleted_namespace_leaves_nothing() {
    in_cluster("leftovers", |namespace| {
        let mut history = series::generated(2, 2);
        let ticks = history.ticks().unwrap();
        for short in 0..200 {
            let life = Series::new(ticks.start + 2 * short, vec![0.5; 20]);
            history.vms.insert(format!("short-{short}"), vec![life; 2]);
        }
        history.vm_mut("web-2").iter_mut().for_each(|series| series.keep(0..ticks.end - 10));
        let mut spec = namespace.with_fleet(&history);
        namespace.apply(&spec);
        let (_, status) = namespace.wait_for("Training", "JobSucceeded");
        assert_eq!(status.forecast.as_ref().unwrap().vms.iter().map(|vm| &vm.name).collect::<Vec<_>>(), ["web-1"]);
        assert!(status.omitted_findings > Some(0) && json!(status).to_string().len() < 32 << 10);

        spec["loads"].as_array_mut().unwrap().pop();
        spec["training"] = json!({"nodeSelector": {"absent": "true"}});
        namespace.apply(&spec);
        let forecast = namespace.wait_for("Trained", "ModelOutdated").1.forecast.unwrap();
        assert_eq!((forecast.total.len(), forecast.vms[0].source), (1, Source::Pretrained));
        let gauges = || {
            namespace
                .cluster
                .call_operator("/metrics", None)
                .1
                .lines()
                .filter(|line| line.contains(&namespace.name))
                .collect::<String>()
        };
        assert!(gauges().contains(r#"load="cpu""#) && !gauges().contains(r#"load="memory""#));

        namespace.cluster.sh(&format!("kubectl delete namespace {} --timeout=3m", namespace.name));
        eventually(|| Some(gauges()).filter(|left| !left.is_empty()).map_or(Ok(()), Err));
    });
}

#[test]
fn an_object_of_someone_elses_with_a_jobs_name_is_left_alone() {
    in_cluster("squatter", |namespace| {
        let mut spec = namespace.with_small_fleet();
        spec["suspend"] = true.into();
        namespace.apply(&spec);
        let key = json!([namespace.get("vlf/web")["metadata"]["uid"], 1]).to_string();
        let name = format!("web-train-{}", hex::encode(&Sha256::digest(key)[..5]));
        namespace.kubectl(&format!("create job {name} --image absent"));
        namespace.apply(&changed(&spec, "suspend", false.into()));
        assert!(namespace.wait_for("Training", "JobRefused").0.contains("already exists"));
        assert_eq!(
            namespace.get(&format!("job/{name}"))["spec"]["template"]["spec"]["containers"][0]["image"],
            "absent"
        );
    });
}
