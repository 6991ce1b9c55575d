//! Installing, upgrading and uninstalling.

use serde_json::json;

use crate::support::{CHART, SYSTEM, eventually};
use crate::{alone_in_cluster, in_cluster};

#[test]
fn the_crd_is_upgraded_with_the_chart_and_outlives_it() {
    alone_in_cluster("chart", |namespace| {
        let (cluster, crd) = (namespace.cluster, "crd/vmloadforecasters.vmforecast.io");
        namespace.apply(&namespace.with_small_fleet());
        let (_, trained) = namespace.wait_for("Training", "JobSucceeded");

        // Another version of the chart, with another name for a column.
        let folder = tempfile::tempdir().unwrap();
        let other = format!("{}/chart", folder.path().display());
        cluster.sh(&format!("cp -r {CHART} {other}"));
        cluster.sh(&format!("sed -i s/Peak$/Top/ {other}/files/vmloadforecasters.yaml"));
        let column = || namespace.get(crd)["spec"]["versions"][0]["additionalPrinterColumns"][4]["name"].clone();
        assert_eq!(column(), "Peak");
        cluster.install(&other, &["training.resources.limits.cpu=1"]);
        assert_eq!(column(), "Top");

        cluster.sh(&format!("helm uninstall vmforecast -n {SYSTEM} --wait"));
        assert_eq!(namespace.status().model, trained.model);
        let package = cluster.sh(&format!("helm package {CHART} -d {}", folder.path().display()));
        cluster.install(package.rsplit(' ').next().unwrap(), &[]);
        namespace.kubectl(r#"patch vlf/web --type merge -p {"spec":{"quantile":0.8}}"#);
        let (_, reinstalled) = namespace.wait_for("Trained", "ModelInUse");
        assert_eq!((reinstalled.model, reinstalled.training), (trained.model, trained.training));
    });
}

#[test]
fn the_operator_has_few_rights_and_bad_values_are_refused() {
    in_cluster("rights", |namespace| {
        let can = |what: &str| {
            namespace
                .cluster
                .try_sh(&format!("kubectl auth can-i {what} --as system:serviceaccount:{SYSTEM}:vmforecast"), "")
                .is_ok()
        };
        assert!(can("create jobs"));
        for what in
            ["list secrets", "create pods", "update configmaps", "patch vmloadforecasters", "create rolebindings"]
        {
            assert!(!can(what), "{what}");
        }
        assert!(!namespace.get("clusterrole/edit").to_string().contains("vmforecast.io"));
        for (value, words) in [("prometheus.ulr=x", "ulr"), ("prometheus.url=prometheus:9090", "pattern")] {
            let error =
                namespace.cluster.try_sh(&format!("helm template charts/vmforecast --set {value}"), "").unwrap_err();
            assert!(error.contains(words), "{error}");
        }
    });
}

#[test]
fn roles_alone_are_enough_for_some_namespaces() {
    alone_in_cluster("confined", |namespace| {
        let (cluster, name) = (namespace.cluster, &namespace.name);
        let outside = cluster.restricted_namespace(&format!("{name}-outside"));
        cluster.install(CHART, &[&format!("namespaces={{default,{name}}}")]);
        assert_eq!(
            cluster.sh("kubectl get clusterroles,clusterrolebindings -l app.kubernetes.io/name=vmforecast -o name"),
            ""
        );
        let spec = namespace.with_small_fleet();
        [&outside, namespace].iter().for_each(|namespace| namespace.apply(&spec));
        namespace.wait_for("Training", "JobSucceeded");
        assert_eq!(outside.status().observed_generation, Some(-1));

        let token = |flags: &str| namespace.kubectl(&format!("create token default {flags}"));
        let unbound = token("--audience vmforecast.io/training");
        let forged = format!("{}.{}", unbound.rsplit_once('.').unwrap().0, token("").rsplit_once('.').unwrap().1);
        assert_eq!(
            [token(""), forged, unbound].map(|token| cluster.call_operator("/v1/training/model", Some(&token)).0),
            [401, 401, 403]
        );
        namespace.kubectl(&format!("create rolebinding reader --role vmforecast-view --serviceaccount {name}:default"));
        assert_eq!(cluster.call_operator(&format!("/v1/namespaces/{name}/forecasters/web"), Some(&token(""))).0, 200);
        cluster.sh(&format!("kubectl delete namespace {} --wait=false", outside.name));
    });
}

#[test]
fn the_plain_manifest_installs_over_stored_forecasters_and_one_from_a_later_release_stops_no_other() {
    alone_in_cluster("manifest", |namespace| {
        let (cluster, committed) = (namespace.cluster, std::fs::read_to_string("deploy/install.yaml").unwrap());
        assert!(
            cluster.sh("deploy/generate.sh") == committed.trim_end(),
            "deploy/install.yaml is out of date; run `make generate`"
        );
        let mut spec = namespace.with_small_fleet();
        spec["prometheus"] = json!({"url": cluster.prometheus_for_pods});
        namespace.apply(&spec);
        let (_, trained) = namespace.wait_for("Training", "JobSucceeded");

        cluster.sh(&format!("helm uninstall vmforecast -n {SYSTEM} --wait"));
        let manifest = committed.replace(concat!("vmforecast:", env!("CARGO_PKG_VERSION")), &cluster.image);
        cluster.try_sh("kubectl apply -f -", &manifest.replace("- VMware", "- Later")).unwrap();
        let later = json!({"apiVersion": "vmforecast.io/v1alpha1", "kind": "VmLoadForecaster", "metadata": {"name": "later"}, "spec": {"targets": {"exporter": "Later"}}});
        eventually(|| cluster.try_sh(&format!("kubectl -n {} apply -f -", namespace.name), &later.to_string()));
        cluster.try_sh("kubectl apply -f -", &manifest).unwrap();

        spec["quantile"] = 0.8.into();
        namespace.apply(&spec);
        assert_eq!(namespace.wait_for("Trained", "ModelInUse").1.model, trained.model);
        namespace.kubectl("wait --for=condition=Stalled vlf/later");
        assert!(namespace.get("vlf/later")["status"]["conditions"].to_string().contains("unknown variant `Later`"));
        let own =
            "deployments,services,serviceaccounts,networkpolicies,roles,rolebindings,clusterroles,clusterrolebindings";
        cluster.sh(&format!("kubectl -n {SYSTEM} delete {own} -l app.kubernetes.io/name=vmforecast"));
    });
}

#[test]
fn the_alert_rules_fire_when_they_should_and_the_monitoring_objects_render() {
    in_cluster("monitoring", |namespace| {
        namespace.cluster.sh("promtool test rules tests/alerts.yaml");
        let switches = "serviceMonitor.enabled=true,alerts.enabled=true,dashboard.enabled=true";
        let text =
            namespace.cluster.sh(&format!("helm template {CHART} --set {switches} -s templates/monitoring.yaml"));
        let objects: Vec<serde_json::Value> = serde_yaml::Deserializer::from_str(&text)
            .map(|document| serde::Deserialize::deserialize(document).unwrap())
            .collect();
        let of_kind = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
        assert_eq!(of_kind("ServiceMonitor")["spec"]["endpoints"][0]["honorLabels"], true);
        assert_eq!(of_kind("PrometheusRule")["spec"]["groups"][0]["rules"].as_array().unwrap().len(), 6);
        namespace.cluster.try_sh("kubectl apply --dry-run=server -f -", &of_kind("ConfigMap").to_string()).unwrap();
    });
}
