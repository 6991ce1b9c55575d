//! The operator, its Jobs, Prometheus and the API server go away, and nothing is lost.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use vmforecast::api::status::Forecast;
use vmforecast::history::Span;
use vmforecast::history::example;

use crate::support::{CHART, Cluster, Namespace, SYSTEM, eventually};
use crate::{alone_in_cluster, holds, needs_testbed};

/// The total from one address, if it gives one.
fn total(namespace: &Namespace, address: &str) -> Option<Forecast> {
    serde_json::from_str(
        &namespace.cluster.try_sh(&format!("curl -fsS -m 3 {address}{}", namespace.total_path()), "").ok()?,
    )
    .ok()
}

fn leader(cluster: &Cluster) -> String {
    cluster.sh(&format!("kubectl -n {SYSTEM} get lease/vmforecast -o jsonpath={{.spec.holderIdentity}}"))
}

#[test]
fn two_replicas_both_serve_one_leads_and_neither_a_failover_nor_an_upgrade_leaves_a_gap() {
    alone_in_cluster(
        "replicas",
        needs_testbed("replicas", |namespace| {
            let cluster = namespace.cluster;
            cluster.install(CHART, &["replicas=2"]);
            namespace.apply(&namespace.with_small_fleet());
            namespace.wait_for("Training", "JobSucceeded");
            let pods = cluster.sh(&format!("kubectl -n {SYSTEM} get pods -o jsonpath={{.items[*].status.podIP}}"));
            let pods: Vec<String> = pods.split(' ').map(|address| format!("{address}:8080")).collect();
            eventually(|| {
                let written = namespace.status().forecast.map(|forecast| forecast.without_vms());
                pods.iter()
                    .all(|pod| total(namespace, pod) == written)
                    .then_some(())
                    .ok_or("the replicas differ".into())
            });
            let leads = |pod: &&String| cluster.sh(&format!("curl -fsS {pod}/metrics")).contains("vmforecast_leader 1");
            assert_eq!((pods.len(), pods.iter().filter(leads).count()), (2, 1));

            let (service, done) = (cluster.service_address(), AtomicBool::new(false));
            let answers = std::thread::scope(|scope| {
                let deadline = Instant::now() + Duration::from_secs(300);
                let (service, done) = (&service, &done);
                let asking = scope.spawn(move || {
                    let mut answers = Vec::new();
                    while !done.load(Ordering::Relaxed) && Instant::now() < deadline {
                        answers.push(total(namespace, service).is_some());
                        std::thread::sleep(Duration::from_millis(100));
                    }
                    answers
                });
                let first = leader(cluster);
                cluster.sh(&format!("kubectl -n {SYSTEM} delete pod {first}"));
                namespace.kubectl("annotate vlf/web vmforecast.io/run-now=1");
                namespace.wait(|status| {
                    status.training.as_ref().is_some_and(|last| last.number == 2 && last.finished_at.is_some())
                });
                assert_ne!(leader(cluster), first);
                cluster.install(CHART, &["replicas=1", "logLevel=warn"]);
                done.store(true, Ordering::Relaxed);
                asking.join().unwrap()
            });
            assert!(answers.len() > 20 && answers.iter().all(|&answered| answered), "{answers:?}");
            assert_eq!(namespace.made("jobs").len(), 1);
        }),
    );
}

#[test]
fn changes_that_the_watch_missed_while_the_api_server_was_down_are_acted_on() {
    alone_in_cluster(
        "api",
        needs_testbed("api", |namespace| {
            let (cluster, mut spec) = (namespace.cluster, namespace.with_small_fleet());
            spec["training"] = json!({"nodeSelector": {"absent": "true"}});
            namespace.apply(&spec);
            namespace.create(&json!({"apiVersion": "vmforecast.io/v1alpha1", "kind": "VmLoadForecaster", "metadata": {"name": "doomed"}, "spec": spec}));
            namespace.kubectl("wait --for=condition=Ready vlf --all");
            let (service, pod) = (cluster.service_address(), leader(cluster));

            cluster.kill("kube-apiserver");
            std::thread::sleep(Duration::from_secs(120));
            assert!(total(namespace, &service).is_some());
            // A server that has just started knows no version from before, and answers such a watch with 410.
            cluster.revive("kube-apiserver");
            namespace.kubectl("delete vlf/doomed");
            spec["horizon"] = "10m".into();
            namespace.apply(&spec);
            namespace
                .wait(|status| status.forecast.as_ref().is_some_and(|forecast| forecast.total["cpu"].mean.len() == 2));
            eventually(|| {
                (!cluster.call_operator("/metrics", None).1.contains("doomed"))
                    .then_some(())
                    .ok_or("it is still served".into())
            });
            assert_eq!(cluster.sh(&format!("kubectl -n {SYSTEM} get pod {pod} -o jsonpath={{..restartCount}}")), "0");
        }),
    );
}

/// `VMFORECAST_SOAK=SEED,SECONDS` sets another run.
#[test]
fn soak() {
    let setting = std::env::var("VMFORECAST_SOAK").unwrap_or("1,60".into());
    let (seed, seconds): (u64, u64) =
        setting.split_once(',').map(|(seed, seconds)| (seed.parse().unwrap(), seconds.parse().unwrap())).unwrap();
    alone_in_cluster(
        "soak",
        needs_testbed("soak", |namespace| {
            // It reaches past the end of the run, so that new steps keep arriving.
            let end = Timestamp::now().as_second() + seconds as i64 + 900;
            let fleet = example::fleet(2, Span::from_minutes(5), Span::from_days(2), end);
            let (cluster, mut spec) = (namespace.cluster, namespace.with_fleet(&fleet));
            cluster.install(CHART, &["replicas=2"]);
            namespace.apply(&spec);
            namespace.wait_for("Training", "JobSucceeded");
            let mortal = cluster.restricted_namespace(&format!("{}-mortal", namespace.name));
            mortal.apply(&mortal.with_fleet_that_expires_soon());
            let valid_until = mortal.wait_for("Ready", "ForecastAvailable").1.forecast.unwrap().valid_until;
            let (mut random, end) =
                (rand_chacha::ChaCha8Rng::seed_from_u64(seed), Instant::now() + Duration::from_secs(seconds));
            let (service, mut prometheus_is_up, mut newest_model) = (cluster.service_address(), true, None);
            while Instant::now() < end || Timestamp::now() < valid_until + Duration::from_secs(10) {
                match random.random_range(0..7) {
                    0 => {
                        let pods = cluster.sh(&format!("kubectl -n {SYSTEM} get pods -o name"));
                        let pod = pods.lines().nth(random.random_range(..2_usize)).unwrap_or("pod/none");
                        cluster.sh(&format!(
                            "kubectl -n {SYSTEM} delete {pod} --grace-period=0 --force --ignore-not-found"
                        ));
                    }
                    1 => drop(namespace.kubectl("delete pods --all --wait=false")),
                    2 if prometheus_is_up => {
                        cluster.kill("prometheus");
                        prometheus_is_up = false;
                    }
                    2 | 3 => {
                        cluster.revive("prometheus");
                        prometheus_is_up = true;
                    }
                    4 => spec["training"] = json!({"seed": random.random_range(0..3)}),
                    5 => spec["windowSize"] = random.random_range(7..9).into(),
                    _ => drop(namespace.kubectl(&format!(
                        "annotate vlf/web --overwrite vmforecast.io/run-now={}",
                        random.random::<u32>()
                    ))),
                }
                namespace.apply(&spec);
                for _ in 0..random.random_range(1..4) {
                    let jobs = namespace.get("jobs")["items"].take();
                    let is_active = |job: &&Value| {
                        !["Complete", "Failed"]
                            .iter()
                            .any(|end| job["status"]["conditions"].to_string().contains(&format!("\"{end}\"")))
                    };
                    assert!(jobs.as_array().unwrap().iter().filter(is_active).count() <= 1, "{jobs:#}");
                    let model = namespace.status().model.and_then(|model| model.trained_at);
                    assert!(
                        model.is_some() && model >= newest_model && !namespace.made("configmaps").is_empty(),
                        "a model was lost"
                    );
                    newest_model = model;
                    let asked = Timestamp::now();
                    for namespace in [namespace, &mortal] {
                        assert!(total(namespace, &service).is_none_or(|forecast| forecast.valid_until > asked));
                    }
                    std::thread::sleep(Duration::from_millis(700));
                }
            }
            cluster.revive("prometheus");

            spec["training"] = json!({"seed": 9});
            namespace.apply(&spec);
            let status = namespace.wait_for("Training", "JobSucceeded").1;
            assert!(holds(&status, "Ready") && holds(&status, "Trained"));
            mortal.wait(|status| status.forecast.is_none());
            cluster.sh(&format!("kubectl delete namespace {} --wait=false", mortal.name));
        }),
    );
}
