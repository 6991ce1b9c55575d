//! `make scale`: the operator's time and memory in a real cluster. Arguments pick parts by name.

#[expect(dead_code, unused_imports, reason = "the tests use more of it")]
mod support;

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};
use support::series::{self, TimeSeries};
use support::{CHART, Cluster, Namespace, eventually};
use vmforecast::history::example;
use vmforecast::history::{History, Span};

const STEP: Span = Span::from_minutes(5);

/// A Job would take the cores that are being measured, so none can be scheduled.
fn untrained(mut spec: Value) -> Value {
    spec["training"] = json!({"nodeSelector": {"absent": "true"}});
    spec
}

fn gauges(fleet: &str) -> Value {
    let load =
        |name| json!({"name": name, "max": 1, "query": format!(r#"last_over_time(vm_{name}{{fleet="{fleet}"}}[1m])"#)});
    untrained(json!({"targets": {"vmLabel": "vm"}, "loads": [load("cpu"), load("memory")]}))
}

/// It runs an hour into the future, so that new steps keep arriving.
fn generated(vms: usize, step: Span, span: Span) -> History {
    example::fleet(vms, step, Span::from_seconds(span.seconds() + 3_600), Timestamp::now().as_second() + 3_600)
}

fn write(cluster: &Cluster, series: Vec<TimeSeries>, at_once: usize) {
    series.chunks(at_once).for_each(|part| cluster.write(part.to_vec()));
}

/// `copies` of a fleet, each with other names.
fn write_gauges(cluster: &Cluster, history: &History, fleet: &str, copies: usize) {
    for copy in 0..copies {
        let vms = history.vms.iter().map(|(name, vm)| (format!("{name}-{copy}"), vm.clone())).collect();
        write(
            cluster,
            series::gauges(&History { vms, ..history.clone() }, fleet),
            1_000_000 * history.vms.len() / history.size(),
        );
    }
}

/// A fresh operator's process, as the node sees it.
struct Operator(String);

impl Operator {
    fn restart(cluster: &Cluster, values: &[&str]) -> Self {
        cluster.sh("kubectl delete vlf --all --all-namespaces --wait=false");
        let anew = format!("podAnnotations.started=at-{}", Timestamp::now().as_second());
        cluster.install(CHART, &[values, &[&anew]].concat());
        eventually(|| {
            cluster
                .call_operator("/metrics", None)
                .1
                .contains("vmforecast_leader 1")
                .then_some(())
                .ok_or("no leader".into())
        });
        Self(cluster.sh("pgrep --newest --full ^/usr/local/bin/vmforecast.operator"))
    }

    fn mib(&self, field: &str) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0)).unwrap();
        status.split_once(field).unwrap().1.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1_024.0
    }

    fn cpu_seconds(&self) -> f64 {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.0)).unwrap();
        stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
    }
}

/// One of Prometheus's own figures, summed over the series that start so.
fn of_prometheus(cluster: &Cluster, series: &str) -> f64 {
    let text = cluster.sh(&format!("curl -fsS {}/metrics", cluster.prometheus));
    text.lines()
        .filter(|line| line.starts_with(series))
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum()
}

/// Prints the times to the first forecast and to the whole history, and what that cost Prometheus.
fn cold_start(namespace: &Namespace, spec: &Value) {
    let busy = || of_prometheus(namespace.cluster, "process_cpu_seconds_total");
    let (start, before) = (Instant::now(), busy());
    namespace.apply(spec);
    namespace.kubectl("wait --for=condition=Ready vlf/web --timeout=5m");
    let first = start.elapsed();
    namespace.kubectl(r#"wait --for=jsonpath={.status.conditions[?(@.type=="SourceReady")].reason}=HistoryRead vlf/web --timeout=20m"#);
    println!(
        "  first forecast after {first:.1?}, whole history after {:.1?}, for {:.1} CPU s of Prometheus",
        start.elapsed(),
        busy() - before
    );
}

fn small(namespace: &Namespace) {
    let operator = Operator::restart(namespace.cluster, &[]);
    write_gauges(namespace.cluster, &generated(5, STEP, Span::from_days(14)), "small", 1);
    let mut spec = gauges("small");
    spec["training"] = json!({});
    namespace.apply(&spec);
    namespace.wait_for("Training", "JobSucceeded");
    let (writes, origin) = eventually(|| {
        let look = || {
            (
                namespace.get("vlf/web")["metadata"]["resourceVersion"].take(),
                namespace.status().forecast.unwrap().origin,
            )
        };
        let before = look();
        std::thread::sleep(Duration::from_secs(30));
        let after = look();
        (before.1 == after.1).then_some((before.0 != after.0, after.1)).ok_or("a step passed".into())
    });
    println!("5 VMs, trained: {:.0} MiB resident; a write within 30 s at {origin}: {writes}", operator.mib("VmRSS"));
}

fn counters(namespace: &Namespace) {
    for (vms, days) in [(100, 14), (1_000, 1)] {
        let (job, fleet) = (format!("raw-{vms}"), generated(1, Span::from_seconds(30), Span::from_days(days)));
        for vm in 0..vms {
            namespace.cluster.write(series::node_exporter(&fleet, &fleet.vms["web-1"], &job, &format!("vm-{vm}")));
        }
        let _operator = Operator::restart(namespace.cluster, &[]);
        println!("{vms} VMs of node_exporter, scraped every 30 s for {days} days:");
        let (targets, prometheus) = (json!({"matchLabels": {"job": job}}), json!({"scrapeInterval": "30s"}));
        cold_start(
            namespace,
            &untrained(json!({"targets": targets, "prometheus": prometheus, "history": format!("{days}d")})),
        );
    }
}

fn large(namespace: &Namespace) {
    let cluster = namespace.cluster;
    write_gauges(cluster, &generated(500, STEP, Span::from_days(14)), "large", 20);
    let operator = Operator::restart(cluster, &[]);
    println!("10,000 VMs, 2 loads and 14 days:");
    cold_start(namespace, &gauges("large"));
    let queries =
        || of_prometheus(cluster, r#"prometheus_http_requests_total{code="200",handler="/api/v1/query_range"}"#);
    let url = format!("http://{}{}", cluster.service_address(), namespace.total_path());
    let origin = || serde_json::from_str::<Value>(&cluster.sh(&format!("curl -fsS {url}"))).unwrap()["origin"].take();
    let (before, cpu, asked) = (origin(), operator.cpu_seconds(), queries());
    while origin() == before {
        std::thread::sleep(Duration::from_secs(2));
    }
    std::thread::sleep(Duration::from_secs(3));
    println!("  one step: {:.1} CPU s and {} queries", operator.cpu_seconds() - cpu, queries() - asked);
    for (quantile, doing) in [(0.9, "idle"), (0.8, "forecasting")] {
        namespace.kubectl(&format!(r#"patch vlf/web --type merge -p {{"spec":{{"quantile":{quantile}}}}}"#));
        let report = cluster.sh(&format!("wrk --latency -t1 -c8 -d5s {url}"));
        let lines = report
            .lines()
            .filter(|line| ["99%", "Requests/sec", "Non-2xx"].iter().any(|word| line.trim().starts_with(word)));
        println!("  the total while {doing}: {}", lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" "));
    }
    println!("  {:.0} MiB resident, {:.0} MiB at the peak", operator.mib("VmRSS"), operator.mib("VmHWM"));

    write_gauges(cluster, &generated(500, STEP, Span::from_hours(5)), "huge", 200);
    let (other, start) = (cluster.restricted_namespace("huge"), Instant::now());
    other.apply(&gauges("huge"));
    let (message, _) = other.wait_for("Ready", "TooMuchHistory");
    println!(
        "100,000 VMs beside them, after {:.1?} and {:.0} MiB at the peak: {message}",
        start.elapsed(),
        operator.mib("VmHWM")
    );
}

/// The longest horizon for many series, and then a Job on a long history, under the default limits.
fn wide(namespace: &Namespace) {
    let cluster = namespace.cluster;
    write_gauges(cluster, &generated(500, STEP, Span::from_hours(4)), "wide", 10);
    write_gauges(cluster, &generated(500, STEP, Span::from_days(30)), "long", 4);
    let (operator, mut spec) = (Operator::restart(cluster, &[]), gauges("wide"));
    let again = |(name, load): (&str, usize)| json!({"name": name, "query": spec["loads"][load]["query"]});
    spec["loads"] = [("cpu", 0), ("memory", 1), ("disk", 0), ("network", 1)].map(again).into();
    (spec["horizon"], spec["history"]) = ("1d".into(), "3h".into());
    println!("5,000 VMs, 4 loads and 288 steps:");
    cold_start(namespace, &spec);
    let bytes = namespace.get("vlf/web")["status"].to_string().len();
    namespace.kubectl("annotate vlf/web edited=yes");
    println!("  a status of {} KiB, and {:.0} MiB at the peak", bytes >> 10, operator.mib("VmHWM"));

    let (operator, mut spec) = (Operator::restart(cluster, &[]), gauges("long"));
    (spec["history"], spec["training"]) = ("30d".into(), json!({}));
    println!("2,000 VMs, 2 loads and 30 days:");
    cold_start(namespace, &spec);
    let start = Instant::now();
    namespace.wait_for("Training", "JobSucceeded");
    println!("  trained in {:.0?}, and {:.0} MiB at the peak", start.elapsed(), operator.mib("VmHWM"));
}

/// Their histories are too short to train on. A tenth more have a source that never answers.
fn many(namespace: &Namespace) {
    let (cluster, minute) = (namespace.cluster, Span::from_minutes(1));
    write_gauges(cluster, &generated(5, minute, Span::from_hours(4)), "many", 1);
    let _silent = cluster.serve("busybox nc -ll -p 9999 -e sleep 999");
    for (count, step, memory) in
        [(500, minute, "resources.limits.memory=1Gi"), (5_000, STEP, "resources.limits.memory=6Gi")]
    {
        let operator = Operator::restart(cluster, &["prometheus.allowedUrls={http://10.244.0.1:9999}", memory]);
        let forecaster = |number: usize| {
            let mut spec = gauges("many");
            (spec["step"], spec["horizon"], spec["history"]) =
                (step.to_string().into(), step.times(12).to_string().into(), "3h".into());
            spec["prometheus"] = json!({"url": (number >= count).then_some("http://10.244.0.1:9999")});
            json!({"apiVersion": "vmforecast.io/v1alpha1", "kind": "VmLoadForecaster", "metadata": {"name": format!("f{number}")}, "spec": spec})
        };
        let list = json!({"apiVersion": "v1", "kind": "List", "items": (0..count + count / 10).map(forecaster).collect::<Vec<_>>()});
        cluster.try_sh(&format!("kubectl -n {} create -f -", namespace.name), &list.to_string()).unwrap();

        let due = ((Timestamp::now().as_second() - 90) / step.seconds() + 2) * step.seconds() + 90;
        std::thread::sleep(Duration::from_secs((due - Timestamp::now().as_second()) as u64));
        let (cpu, fresh) = (operator.cpu_seconds(), format!(" {}.0", due + step.times(3).max(STEP).seconds()));
        eventually(|| {
            let gauges = cluster.sh(&format!("curl -fsS {}/metrics", cluster.service_address()));
            let done = gauges
                .lines()
                .filter(|line| line.starts_with("vmforecast_valid_until") && line.ends_with(&fresh))
                .count();
            std::thread::sleep(Duration::from_secs(1));
            (done == count).then_some(()).ok_or(format!("{done} of {count}"))
        });
        let (late, cpu) = (Timestamp::now().as_second() - due, operator.cpu_seconds() - cpu);
        println!(
            "{count} forecasters at {step} steps: all refreshed within {late} s, for {cpu:.1} CPU s, in {:.0} MiB",
            operator.mib("VmHWM")
        );
    }
}

fn main() -> Result<(), String> {
    let (cluster, chosen) = (Cluster::start()?, std::env::args().skip(1).collect::<Vec<_>>());
    let parts =
        [("small", small as fn(&Namespace)), ("counters", counters), ("large", large), ("wide", wide), ("many", many)];
    for (name, part) in parts.into_iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|own| own == name))
    {
        part(&cluster.restricted_namespace(name));
    }
    Ok(())
}
