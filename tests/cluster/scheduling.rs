//! GPUs and shards, on the real scheduler.

use serde_json::json;
use vmforecast::api::status::{Source, Trigger};

use crate::support::{CHART, eventually, series};
use crate::{alone_in_cluster, holds, in_cluster, needs_testbed};

#[test]
fn a_job_waits_for_a_gpu_and_only_auto_moves_to_the_cpu() {
    alone_in_cluster(
        "gpu",
        needs_testbed("gpu", |namespace| {
            let (cluster, mut spec) = (namespace.cluster, namespace.with_small_fleet());
            spec["training"] = json!({"accelerator": "Gpu"});
            namespace.apply(&spec);
            assert!(namespace.wait_for("Training", "NoCudaImage").0.contains("image.cudaTag"));

            // The "CUDA image" is the CPU's, which must then refuse to train.
            let class = json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "gpu"}, "handler": "runc"});
            namespace.create(&class);
            cluster.install(
                CHART,
                &[
                    "image.cudaTag=test",
                    "training.gpu.wait=10s",
                    "training.gpu.runtimeClassName=gpu",
                    "training.gpu.resource=example.com/gpu",
                ],
            );
            let (message, status) = namespace.wait_for("Training", "JobPending");
            assert!(message.contains("Insufficient example.com/gpu") && holds(&status, "Ready"), "{message}");
            let pod = namespace.get("pods")["items"][0]["spec"].take();
            assert_eq!(
                (&pod["runtimeClassName"], &pod["tolerations"][0]["key"]),
                (&json!("gpu"), &json!("nvidia.com/gpu"))
            );

            spec["training"] = json!({"accelerator": "Auto", "resources": {"limits": {"example.com/gpu": "1"}}});
            namespace.apply(&spec);
            let (_, status) = namespace.wait_for("Training", "JobSucceeded");
            let last = status.training.unwrap();
            assert_eq!(
                (last.trigger, last.gpu, status.model.unwrap().device.as_str()),
                (Trigger::CpuFallback, false, "cpu")
            );

            let patch = r#"[{"op":"add","path":"/status/capacity/example.com~1gpu","value":"1"}]"#;
            cluster.sh(&format!("kubectl patch node testbed --subresource=status --type=json -p {patch}"));
            spec["training"] = json!({"accelerator": "Gpu", "seed": 1});
            namespace.apply(&spec);
            let (message, status) = namespace.wait_for("Training", "JobFailed");
            assert!(
                message.contains("exit code 1")
                    && message.contains("this build has no CUDA")
                    && holds(&status, "Trained"),
                "{message}"
            );
        }),
    );
}

#[test]
fn shards_give_the_whole_model_and_one_that_fails_costs_the_others_nothing() {
    in_cluster("shards", |namespace| {
        let mut history = series::generated(5, 1);
        history.keep(0..history.grid.floor(jiff::Timestamp::now().as_second() - 90) + 1);
        let mut spec = namespace.with_fleet(&history);
        let small = json!({"requests": {"cpu": "10m"}, "limits": {"cpu": "500m"}});
        (spec["method"], spec["training"]) = ("PerVm".into(), json!({"shards": 2, "resources": small}));
        namespace.apply(&spec);
        let of_shard = |index: u32| format!("pods -l batch.kubernetes.io/job-completion-index={index}");
        eventually(|| {
            Some(namespace.kubectl(&format!("get {} -o name", of_shard(1))))
                .filter(|pod| !pod.is_empty())
                .ok_or("no pod".into())
        });
        namespace.kubectl(&format!("delete {}", of_shard(1)));
        let (_, whole) = namespace.wait_for("Training", "JobSucceeded");
        assert_eq!(
            (whole.training.unwrap().number, &namespace.get("jobs")["items"][0]["status"]["failed"]),
            (1, &json!(1))
        );
        let terminal = namespace.forecast_in_terminal(&spec, &["--prometheus", &namespace.cluster.prometheus]).unwrap();
        assert_eq!(terminal.forecast, whole.forecast);
        assert!(namespace.made("configmaps").iter().all(|name| name.contains("-model-")));

        // From here on, shard 1 never gets a pod.
        let name = &namespace.name;
        let rule = "object.metadata.labels['batch.kubernetes.io/job-completion-index'] != '1'";
        let pods = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
        let policy = |kind: &str, spec| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        let own = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}, "resourceRules": [pods]});
        namespace.create(&policy(
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": own, "validations": [{"expression": rule}]}),
        ));
        namespace.create(&policy(
            "ValidatingAdmissionPolicyBinding",
            json!({"policyName": name, "validationActions": ["Deny"]}),
        ));
        std::thread::sleep(std::time::Duration::from_secs(2));
        spec["training"] = json!({"shards": 2, "seed": 1, "timeout": "45s", "resources": small});
        spec["windowSize"] = 4.into();
        namespace.apply(&spec);
        let (_, partial) = namespace.wait_for("Training", "DeadlineExceeded");
        let shard = vmforecast::forecast::Shard { index: 0, count: 2 };
        assert!(partial.forecast.unwrap().vms.iter().all(|vm| (vm.source == Source::Trained) == shard.holds(&vm.name)));
        namespace.kubectl(&format!("delete validatingadmissionpolicy,validatingadmissionpolicybinding {name}"));
    });
}
