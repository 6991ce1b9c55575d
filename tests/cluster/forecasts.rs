//! From `kubectl apply` to a trained forecast.

use std::fmt::Write;
use std::path::PathBuf;

use jiff::Timestamp;
use serde_json::{Value, json};
use vmforecast::api::status::{Source, Trigger};
use vmforecast::history::example;
use vmforecast::history::{History, Series, Span};
use vmforecast::source::files::{Files, Hints};

use crate::in_cluster;
use crate::support::{PROJECT, eventually, series};

/// Fourteen days of real VMs, moved to end now, or generated ones where the traces are absent.
fn traces(vms: usize) -> History {
    let folder =
        std::env::var_os("VMFORECAST_TRACES").map_or(PathBuf::from(PROJECT).join("../shared/data"), PathBuf::from);
    let file = folder.join("bitbrains.csv.gz");
    if !file.exists() {
        println!("{} is absent, so the VMs are generated", file.display());
        return series::generated(vms, 14);
    }
    let mut history = Files::open(&[file]).unwrap().read(&Hints::default(), None).unwrap().history;
    history.keep_loads(|load| load.max.is_some());
    history.keep_last(Span::from_days(14));
    let shift = history.grid.floor(Timestamp::now().as_second()) - history.origin().unwrap();
    let moved = |vm: &Vec<Series>| {
        vm.iter().map(|series| Series::new(series.ticks().start + shift, series.values().to_vec())).collect()
    };
    history.vms = history.vms.iter().take(vms).map(|(name, vm)| (name.clone(), moved(vm))).collect();
    history
}

fn to_csv(history: &History) -> String {
    let mut text = "timestamp,vm,cpu,memory\n".to_owned();
    for (name, vm) in &history.vms {
        for ((tick, cpu), memory) in vm[0].samples().zip(vm[1].values()) {
            writeln!(text, "{},{name},{cpu},{memory}", history.grid.second(tick)).unwrap();
        }
    }
    text
}

fn a_job_and_the_command_line_agree(method: &str, vms: usize) {
    in_cluster(&method.to_lowercase(), |namespace| {
        // The data ends at the last step that the operator may read, so time can't add to it.
        let mut history = traces(vms);
        history.keep(0..history.grid.floor(Timestamp::now().as_second() - 90) + 1);
        let mut spec = namespace.with_fleet(&history);
        (spec["method"], spec["training"]) = (method.into(), json!({"seed": 7}));
        namespace.apply(&spec);

        namespace.kubectl("wait --for=condition=Ready vlf/web");
        let early = namespace.status();
        let stand_in = if method == "Fleet" { Source::Pretrained } else { Source::Baseline };
        assert!(early.model.is_none() && early.forecast.unwrap().vms.iter().all(|vm| vm.source == stand_in));

        let (_, mut status) = namespace.wait_for("Training", "JobSucceeded");
        let model = status.model.as_mut().unwrap();
        assert!(model.trained_at.take().is_some());
        assert_ne!(model.validation.enhanced.unwrap(), model.validation.plain, "two networks were trained");
        assert!(model.validation.plain < model.validation.last_value);
        let pods = namespace.get("pods");
        assert_eq!(pods["items"].as_array().unwrap().len(), 1);
        assert_eq!(pods["items"][0]["status"]["phase"], "Succeeded");
        assert_eq!(pods["items"][0]["spec"]["automountServiceAccountToken"], false);

        let file = tempfile::Builder::new().suffix(".csv").tempfile().unwrap();
        std::fs::write(&file, to_csv(&history)).unwrap();
        for source in [&["--prometheus", &namespace.cluster.prometheus][..], &[file.path().to_str().unwrap()]] {
            let terminal = namespace.forecast_in_terminal(&spec, source).unwrap();
            assert_eq!((&terminal.model, &terminal.forecast), (&status.model, &status.forecast), "{source:?}");
        }
        let (forecast, overview) = (status.forecast.unwrap(), status.overview.unwrap());
        assert_eq!(
            (forecast.vms.len(), status.history.unwrap().from),
            (vms, history.grid.time(history.ticks().unwrap().start))
        );
        let row = namespace.kubectl("get vlf --no-headers");
        let expected = [
            "web",
            "True",
            "ForecastAvailable",
            &vms.to_string(),
            &overview.model,
            &format!("cpu={}", forecast.total["cpu"].peak),
        ];
        assert_eq!(row.split_whitespace().take(6).collect::<Vec<_>>(), expected);

        assert!(!namespace.made("configmaps").is_empty());
        namespace.kubectl("delete vlf/web");
        eventually(|| {
            Some(namespace.made("jobs,pods,configmaps"))
                .filter(|left| !left.is_empty())
                .map_or(Ok(()), |left| Err(left.join(" ")))
        });
        assert!(!namespace.cluster.call_operator("/metrics", None).1.contains(&namespace.name));
    });
}

#[test]
fn a_fleet_job_and_the_command_line_agree() {
    a_job_and_the_command_line_agree("Fleet", 5);
}

#[test]
fn a_per_vm_job_and_the_command_line_agree() {
    // Its model needs more than one ConfigMap.
    a_job_and_the_command_line_agree("PerVm", 8);
}

#[test]
fn the_example_forecasts_a_real_node_exporter() {
    in_cluster("example", |namespace| {
        let cluster = namespace.cluster;
        let query = format!(
            "curl -fsS {}/api/v1/query --data-urlencode query=timestamp(node_memory_MemTotal_bytes{{job=\"web\"}})",
            cluster.prometheus
        );
        let instance = eventually(|| {
            let answer: Value = serde_json::from_str(&cluster.sh(&query)).unwrap();
            answer["data"]["result"][0]["metric"]["instance"].as_str().map(str::to_owned).ok_or(answer.to_string())
        });
        // The past ends before the exporter was started, and meets its counters as a reboot would.
        let query = query.replace("timestamp(", "min_over_time(timestamp(") + "[1h:5s])";
        let answer: Value = serde_json::from_str(&cluster.sh(&query)).unwrap();
        let first_scrape: f64 =
            answer["data"]["result"][0]["value"][1].as_str().and_then(|time| time.parse().ok()).unwrap_or(f64::MAX);
        let end = Timestamp::now().as_second().min(first_scrape as i64) - 10;
        let past = example::fleet(1, Span::from_minutes(1), Span::from_days(14), end);
        cluster.write(series::node_exporter(&past, &past.vms["web-1"], "web", &instance));

        namespace.kubectl("apply -f examples/forecaster.yaml");
        namespace.kubectl("wait --for=condition=Ready vlf/web");
        let (_, status) = namespace.wait_for("Training", "JobSucceeded");
        assert!(status.history.unwrap().span.parse::<Span>().unwrap() > Span::from_days(13));
        assert!(status.model.unwrap().validation.plain < 1.0);
        let vm = &status.forecast.unwrap().vms[0];
        assert_eq!((&vm.name, vm.loads.len()), (&instance, 2));
        for load in vm.loads.values() {
            assert!(
                (0..12).all(|step| [0.0, load.p10[step], load.p50[step], load.p90[step], 1.0].is_sorted())
                    && load.peak > 0.0
            );
        }

        // At a step this short, all the samples are the exporter's own.
        let loads = ["cpu", "memory", "disk"].map(|name| json!({"name": name}));
        let targets = json!({"matchLabels": {"job": "web"}, "names": [instance]});
        namespace.apply(&json!({"targets": targets, "loads": loads, "step": "15s", "history": "5m", "prometheus": {"scrapeInterval": "5s"}}));
        let live = |status: &vmforecast::api::Status| {
            status.forecast.as_ref().is_some_and(|forecast| forecast.total.len() == 3)
        };
        let origin = namespace.wait(live).forecast.unwrap().origin;
        let next = namespace.wait(|status| status.forecast.as_ref().is_some_and(|forecast| forecast.origin > origin));
        assert_eq!(next.training.map(|attempt| attempt.number), Some(1), "a refresh needs no Job");
        let accuracy = namespace.wait(|status| status.accuracy.len() == 3).accuracy["memory"];
        assert!(accuracy.error < 0.2 && accuracy.last_value_error < 0.2, "{accuracy:?}");
        assert!(
            namespace
                .wait_for("Trained", "ModelOutdated")
                .0
                .contains("trained with loads cpu,memory, not cpu,memory,disk")
        );
        namespace.wait_for("Training", "TooLittleHistory");
    });
}

#[test]
fn an_idle_pass_writes_nothing_and_run_now_trains_again() {
    in_cluster("run-now", |namespace| {
        let mut history = series::generated(2, 2);
        history.keep(0..history.grid.floor(Timestamp::now().as_second() - 90) + 1);
        namespace.apply(&namespace.with_fleet(&history));
        let (_, first) = namespace.wait_for("Training", "JobSucceeded");

        // Each of these wakes the operator.
        namespace.kubectl("delete jobs --all");
        let version = namespace.kubectl("annotate vlf/web note=idle -o jsonpath={.metadata.resourceVersion}");
        std::thread::sleep(std::time::Duration::from_secs(3));
        assert_eq!(namespace.get("vlf/web")["metadata"]["resourceVersion"], version);
        assert_eq!(namespace.made("jobs"), [""; 0]);

        namespace.kubectl("annotate vlf/web vmforecast.io/run-now=1");
        let second = namespace
            .wait(|status| status.training.as_ref().is_some_and(|last| last.number == 2 && last.finished_at.is_some()));
        assert_eq!(second.training.unwrap().trigger, Trigger::Requested);
        assert!(second.model.unwrap().trained_at > first.model.unwrap().trained_at);
        assert_eq!((namespace.made("jobs").len(), namespace.made("configmaps").len()), (1, 1));
        let events = namespace.kubectl("events --for vlf/web");
        assert!(
            ["ForecastAvailable", "JobRunning", "JobSucceeded", "ModelInUse"]
                .iter()
                .all(|reason| events.contains(reason)),
            "{events}"
        );
    });
}

#[test]
fn a_large_fleet_is_cut_in_the_status_and_whole_behind_a_token() {
    in_cluster("large", |namespace| {
        let (cluster, name) = (namespace.cluster, &namespace.name);
        let mut spec = namespace.with_fleet(&series::generated(400, 1));
        spec["method"] = "PerVm".into();
        namespace.apply(&spec);
        let (message, status) = namespace.wait_for("Training", "TooManyVms");
        assert!(message.contains("set method: Fleet"), "{message}");
        assert!(json!(status).to_string().len() < 256 << 10);
        let forecast = status.forecast.unwrap();
        assert!(forecast.omitted_vms > Some(0));
        assert_eq!(forecast.vms.len() as i64 + forecast.omitted_vms.unwrap(), 400);

        let path = format!("/v1/namespaces/{name}/forecasters/web");
        eventually(|| {
            let forecast = namespace.status().forecast.unwrap();
            let gauge = format!(
                r#"vmforecast_total_peak{{namespace="{name}",forecaster="web",load="cpu"}} {:?}"#,
                forecast.total["cpu"].peak
            );
            let (total, metrics) =
                (cluster.call_operator(&format!("{path}/total"), None).1, cluster.call_operator("/metrics", None).1);
            (serde_json::from_str(&total).ok() == Some(forecast.without_vms()) && metrics.contains(&gauge))
                .then_some(())
                .ok_or(total + &metrics)
        });
        assert_eq!(cluster.call_operator(&format!("{path}-absent/total"), None).0, 503);

        let token = namespace.kubectl("create token default");
        assert_eq!([None, Some(&*token)].map(|token| cluster.call_operator(&path, token).0), [401, 403]);
        namespace.kubectl(&format!(
            "create rolebinding reader --clusterrole vmforecast-view --serviceaccount {name}:default"
        ));
        let whole = eventually(|| {
            serde_json::from_str::<Value>(&cluster.call_operator(&path, Some(&token)).1)
                .map_err(|error| error.to_string())
        });
        assert_eq!(whole["vms"].as_array().unwrap().len(), 400);

        // Neither a token for the API nor one that no Job's pod holds gets a history.
        let unbound = namespace.kubectl("create token default --audience vmforecast.io/training");
        assert_eq!(
            [token, unbound].map(|token| cluster.call_operator("/v1/training/model", Some(&token)).0),
            [401, 403]
        );

        // With the longest horizon it can still be edited and deleted.
        spec["horizon"] = "1d".into();
        namespace.apply(&spec);
        let status = namespace.wait(|status| status.forecast.iter().any(|it| it.total["cpu"].mean.len() == 288));
        assert!(json!(status).to_string().len() < 256 << 10);
        namespace.kubectl("annotate vlf/web edited=yes");
        namespace.kubectl("delete vlf/web");
    });
}
