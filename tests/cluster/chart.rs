//! Installing, upgrading and uninstalling.

use serde_json::json;

use crate::support::SYSTEM;
use crate::{alone_in_cluster, in_cluster};

#[test]
fn the_crd_is_upgraded_with_the_chart_and_outlives_it() {
    alone_in_cluster("chart", |namespace| {
        let (cluster, crd) = (namespace.cluster, "crd/vmloadforecasters.vmforecast.io");
        namespace.apply(&namespace.with_small_fleet());
        let (_, trained) = namespace.wait_for("Training", "JobSucceeded");

        // As if an older chart had lacked a column.
        let columns = || namespace.get(crd)["spec"]["versions"][0]["additionalPrinterColumns"].clone();
        let (current, patch) =
            (columns(), json!([{"op": "remove", "path": "/spec/versions/0/additionalPrinterColumns/0"}]));
        namespace.kubectl(&format!("patch {crd} --field-manager helm --type json -p {patch}"));
        assert_ne!(columns(), current);
        cluster.install(&["training.resources.limits.cpu=1"]);
        assert_eq!(columns(), current);

        cluster.sh(&format!("helm uninstall vmforecast -n {SYSTEM} --wait"));
        assert_eq!(namespace.status().model, trained.model);
        cluster.install(&[]);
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
