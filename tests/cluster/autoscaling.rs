//! Every route from a forecast to a number of replicas, as the examples have them.

use jiff::Timestamp;
use serde_json::{Value, json};
use vmforecast::history::{Grid, History, Load, Series, Span};

use crate::support::{CHART, Namespace, SYSTEM, eventually};
use crate::{alone_in_cluster, needs_testbed};

const AWKWARD: &str = "a\"b\\c\nd";

/// Four VMs at 20%, and at 80% for two hours from the minute `ramp` of each day, up to the minute `end`.
fn fleet(ramp: i64, end: i64) -> History {
    let mut history = History::new(Grid::aligned(Span::from_minutes(1)), ["cpu", "memory"].map(Load::named).into());
    let first = ramp - 8 * 1_440;
    for (vm, name) in (1..).zip(["a", "b", "c", AWKWARD]) {
        let noise = |minute: i64| 0.01 * ((minute * minute * vm % 1_009) as f32 / 1_009.0 - 0.5);
        let cpu =
            (first..=end).map(|minute| noise(minute) + if (minute - ramp).rem_euclid(1_440) < 120 { 0.8 } else { 0.2 });
        history.vms.insert(name.into(), vec![Series::new(first, cpu.collect()); 2]);
    }
    history
}

fn example(namespace: &Namespace, file: &str) -> Value {
    let text = std::fs::read_to_string(format!("examples/autoscalers/{file}")).unwrap();
    serde_yaml::from_str(&text.replace("default", &namespace.name)).unwrap()
}

/// The total CPU's peak by each route; `None` where it gives an error.
fn peaks(namespace: &Namespace) -> [Option<f64>; 4] {
    let (cluster, name) = (namespace.cluster, &namespace.name);
    let json = |line: String| serde_json::from_str::<Value>(&cluster.try_sh(&line, "").ok()?).ok();
    let external = json(format!("kubectl get --raw {}?labelSelector=forecaster%3Dweb,load%3Dcpu", metric_path(name)));
    let trigger = example(namespace, "keda-metrics-api.yaml")["spec"]["triggers"][0]["metadata"].take();
    let url = trigger["url"].as_str().unwrap().replace("vmforecast.vmforecast.svc:8080", &cluster.service_address());
    let place = format!("/{}", trigger["valueLocation"].as_str().unwrap().replace('.', "/"));
    let gauge = format!(r#"vmforecast_total_peak{{namespace="{name}",forecaster="web",load="cpu"}} "#);
    [
        namespace.status().forecast.map(|forecast| forecast.total["cpu"].peak),
        external.and_then(|list| list["items"][0]["value"].as_str()?.parse().ok()),
        json(format!("curl -fsS {url}")).and_then(|total| total.pointer(&place)?.as_f64()),
        cluster.call_operator("/metrics", None).1.lines().find_map(|line| line.strip_prefix(&gauge)?.parse().ok()),
    ]
}

fn metric_path(namespace: &str) -> String {
    format!("/apis/external.metrics.k8s.io/v1beta1/namespaces/{namespace}/vmforecast-total-peak")
}

fn wait_for_replicas(namespace: &Namespace, what: &str, count: f64) {
    eventually(|| {
        let replicas = namespace.get(what)["spec"]["replicas"].as_f64();
        (replicas == Some(count)).then_some(()).ok_or_else(|| namespace.kubectl("describe hpa"))
    });
}

/// A pod of it is refused, and the HPA needs none.
fn deploy(namespace: &Namespace) {
    namespace.kubectl("create deployment web --image absent --replicas 2");
    let mut hpa = example(namespace, "hpa.yaml");
    namespace.create(&hpa);
    // The reactive metric has no server here, and that alone would keep the HPA from scaling down.
    hpa["spec"]["metrics"].as_array_mut().unwrap().pop();
    hpa["spec"]["behavior"] = json!({"scaleDown": {"stabilizationWindowSeconds": 0}, "scaleUp": {"policies": [{"type": "Pods", "value": 50, "periodSeconds": 1}]}});
    namespace.create(&hpa);
}

#[test]
fn an_hpa_scales_ahead_of_a_ramp_and_holds_while_the_forecast_is_gone() {
    alone_in_cluster(
        "hpa",
        needs_testbed("hpa", |namespace| {
            let (cluster, name) = (namespace.cluster, &namespace.name);
            cluster.install(CHART, &["externalMetrics.enabled=true", "metrics.perVm=true", "metrics.maxVmSeries=15"]);
            let targets = json!([{"targets": [cluster.service_address()]}]).to_string();
            std::fs::write(cluster.sh("printenv TESTBED_PROMETHEUS_TARGETS"), targets).unwrap();
            deploy(namespace);

            // A forecast is valid for 331 s, so this one has about a minute left.
            let end = (Timestamp::now().as_second() - 230) / 60;
            let mut spec = namespace.with_fleet(&fleet(end + 20, end));
            for load in spec["loads"].as_array_mut().unwrap() {
                load["query"] = load["query"].as_str().unwrap().replace("[1m]", "[30s]").into();
            }
            (spec["step"], spec["leadTime"], spec["prometheus"]) =
                ("1m".into(), "30m".into(), json!({"scrapeInterval": "1s"}));
            spec["training"] = json!({"nodeSelector": {"absent": "true"}});
            namespace.apply(&spec);
            let forecast = namespace.wait_for("SourceReady", "HistoryRead").1.forecast.unwrap();
            let peak = forecast.total["cpu"].peak;
            assert!(forecast.total["cpu"].mean[0] < 0.9 && (3.0..3.6).contains(&peak), "{:?}", forecast.total["cpu"]);
            assert_eq!(peaks(namespace), [Some(peak); 4]);
            let (needed, script) = ((peak / 0.7).ceil(), format!("examples/autoscalers/replicas.sh {name} web"));
            wait_for_replicas(namespace, "deployment/web", needed);
            assert_eq!(
                ["0.8", "6.9"].map(|busy| cluster.sh(&format!("{script} {busy}"))),
                [needed.to_string(), "10".into()]
            );

            let query = example(namespace, "keda-prometheus.yaml")["spec"]["triggers"][0]["metadata"]["query"].take();
            let scraped = || {
                cluster
                    .query(query.as_str().unwrap())
                    .first()
                    .and_then(|series| series["value"][1].as_str()?.parse().ok())
            };
            eventually(|| (scraped() == Some(peak)).then_some(()).ok_or(format!("{:?}", scraped())));
            let vms = cluster.query(&format!(r#"vmforecast_vm_peak{{namespace="{name}",load="cpu"}}"#));
            assert!(vms.len() == 4 && vms.iter().any(|series| series["metric"]["vm"] == AWKWARD));

            cluster.kill("prometheus");
            namespace.wait_for("Ready", "PrometheusUnreachable");
            assert!(Timestamp::now() >= forecast.valid_until && cluster.try_sh(&format!("{script} 0.8"), "").is_err());
            assert_eq!(peaks(namespace), [None; 4]);
            namespace.kubectl("wait --for=condition=ScalingActive=False hpa/web");
            only_the_api_server_and_its_authorised_users_get_in(namespace);
            assert_eq!(namespace.get("deployment/web")["spec"]["replicas"].as_f64(), Some(needed));

            cluster.revive("prometheus");
            let mut newer = fleet(end + 20, Timestamp::now().as_second() / 60);
            newer.keep(end + 1..i64::MAX);
            namespace.with_fleet(&newer);
            namespace.wait_for("Ready", "ForecastAvailable");
            assert!(peaks(namespace).iter().all(|peak| *peak > Some(3.0)));
            every_panel_of_the_dashboard_has_data(namespace);
            a_pool_is_scaled_too(namespace, &spec);
            two_forecasters_share_a_selector_and_the_cap_on_gauges(namespace);
            // With the ramp out of its sight, the HPA does scale down.
            spec["leadTime"] = "0s".into();
            namespace.apply(&spec);
            wait_for_replicas(namespace, "deployment/web", 2.0);
            assert_eq!(cluster.sh(&format!("kubectl -n {SYSTEM} get pods -o jsonpath={{..restartCount}}")), "0");
        }),
    );
}

fn only_the_api_server_and_its_authorised_users_get_in(namespace: &Namespace) {
    let (cluster, path) = (namespace.cluster, metric_path(&namespace.name));
    let by_stranger = cluster.try_sh(&format!("kubectl get --raw {path} --as stranger"), "").unwrap_err();
    assert!(by_stranger.contains("Forbidden"), "{by_stranger}");

    let (address, keys) =
        (cluster.service_address().replace(":8080", ""), cluster.sh("printenv TESTBED_DIR") + "/cluster/pki");
    let folder = tempfile::tempdir().unwrap();
    let impostor = folder.path().join("impostor").display().to_string();
    let signed =
        format!("-CA {keys}/front-proxy-ca.crt -CAkey {keys}/front-proxy-ca.key -addext basicConstraints=CA:FALSE");
    cluster.sh(&format!("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=impostor -keyout {impostor}.key -out {impostor}.crt {signed}"));
    let call = |certificate: Option<String>, user: &str| {
        let identity = certificate.map(|file| format!("--cert {file}.crt --key {file}.key")).unwrap_or_default();
        cluster.try_sh(&format!("curl -sSk -o /dev/null -w %{{http_code}} {identity} -H X-Remote-User:{user} https://{address}{path}"), "").ok()
    };
    let hpa = "system:serviceaccount:kube-system:horizontal-pod-autoscaler";
    assert_eq!(
        [None, Some(format!("{keys}/admin")), Some(impostor)].map(|certificate| call(certificate, hpa)),
        [None, None, None]
    );
    let answers = [hpa, "stranger"].map(|user| call(Some(format!("{keys}/front-proxy-client")), user).unwrap());
    assert_eq!(answers, ["503", "403"]);
}

/// Each has eight series, so only the first by name gets them.
fn two_forecasters_share_a_selector_and_the_cap_on_gauges(namespace: &Namespace) {
    let (cluster, name) = (namespace.cluster, &namespace.name);
    let selected = cluster.sh(&format!("kubectl get --raw {}?labelSelector=load%3Dcpu", metric_path(name)));
    assert_eq!(serde_json::from_str::<Value>(&selected).unwrap()["items"].as_array().unwrap().len(), 2);
    let gauges = cluster.call_operator("/metrics", None).1;
    assert_eq!(gauges.lines().filter(|line| line.starts_with("vmforecast_vm_peak")).count(), 8);
    assert!(gauges.contains(&format!(r#"vm_series_omitted{{namespace="{name}",forecaster="web"}} 8"#)), "{gauges}");
}

fn every_panel_of_the_dashboard_has_data(namespace: &Namespace) {
    let text = std::fs::read_to_string(format!("{CHART}/files/dashboard.json")).unwrap();
    let text = text.replace("$namespace", &namespace.name).replace("$forecaster", "web").replace("$load", "cpu");
    let dashboard: Value = serde_json::from_str(&text).unwrap();
    for target in dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        let query = target["expr"].as_str().unwrap();
        // No Job has ended here, so these two can only be parsed.
        let needs_a_job = query.contains("model_trained") || query.contains("training_duration");
        eventually(|| (namespace.cluster.query(query).len() == 1 || needs_a_job).then_some(()).ok_or(query.to_owned()));
    }
}

/// KubeVirt does not run here, so a resource of that name with a scale subresource stands in.
fn a_pool_is_scaled_too(namespace: &Namespace, spec: &Value) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let scale = json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas", "labelSelectorPath": ".status.labelSelector"});
    namespace.create(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "virtualmachinepools.pool.kubevirt.io"},
        "spec": {
            "group": "pool.kubevirt.io", "scope": "Namespaced",
            "names": {"kind": "VirtualMachinePool", "plural": "virtualmachinepools"},
            "versions": [{"name": "v1beta1", "served": true, "storage": true, "schema": schema, "subresources": {"scale": scale}}],
        },
    }));
    namespace.kubectl("wait --for=condition=Established crd/virtualmachinepools.pool.kubevirt.io");
    namespace.create(&json!({"apiVersion": "vmforecast.io/v1alpha1", "kind": "VmLoadForecaster", "metadata": {"name": "pool"}, "spec": spec}));
    namespace.create(&json!({
        "apiVersion": "pool.kubevirt.io/v1beta1", "kind": "VirtualMachinePool", "metadata": {"name": "web"},
        "spec": {"replicas": 3}, "status": {"replicas": 3, "labelSelector": "pool=web"},
    }));
    namespace.create(&example(namespace, "kubevirt-pool.yaml"));
    eventually(|| {
        (namespace.get("virtualmachinepools/web")["spec"]["replicas"].as_i64() > Some(4))
            .then_some(())
            .ok_or_else(|| namespace.kubectl("describe hpa/pool"))
    });
}
