//! Installing, upgrading and uninstalling.

use crate::support::{CHART, SYSTEM};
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
        cluster.install(CHART, &[]);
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
            ["get secrets", "create pods", "update configmaps", "patch vmloadforecasters", "create rolebindings"]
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
