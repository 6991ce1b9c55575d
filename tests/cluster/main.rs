//! The product in a real cluster: API server, kubelet, containerd, Prometheus and Helm.

mod autoscaling;
mod chart;
mod credentials;
mod failures;
mod forecasts;
mod outages;
mod presets;
mod prometheus;
mod resource;
mod scheduling;
mod support;

use std::io::Write;
use std::sync::{LazyLock, PoisonError, RwLock};

use serde_json::{Value, json};
use support::{Cluster, Namespace, run, series};
use vmforecast::api::Status;
use vmforecast::history::{History, example};

static CLUSTER: LazyLock<Result<Cluster, String>> = LazyLock::new(Cluster::start);

/// Tests that stop the operator hold this alone.
static TURN: RwLock<()> = RwLock::new(());

/// Runs a test in a namespace of its own.
fn in_cluster(name: &str, test: impl FnOnce(&Namespace)) {
    let _turn = TURN.read().unwrap_or_else(PoisonError::into_inner);
    in_namespace(name, test);
}

fn alone_in_cluster(name: &str, test: impl FnOnce(&Namespace)) {
    let _turn = TURN.write().unwrap_or_else(PoisonError::into_inner);
    in_namespace(name, |namespace| {
        let _restore = Restore(namespace.cluster);
        test(namespace);
    });
}

/// For a test that kills daemons or starts servers on the node.
fn needs_testbed(name: &str, test: impl FnOnce(&Namespace)) -> impl FnOnce(&Namespace) {
    move |namespace| match namespace.cluster.is_testbed() {
        true => test(namespace),
        false => writeln!(std::io::stderr().lock(), "SKIPPED cluster test '{name}': it needs the testbed").unwrap(),
    }
}

/// Leaves the cluster as the next test expects it, however this one ends.
struct Restore<'a>(&'a Cluster);

impl Drop for Restore<'_> {
    fn drop(&mut self) {
        if self.0.is_testbed() {
            ["kube-apiserver", "prometheus"].into_iter().for_each(|daemon| self.0.revive(daemon));
        }
        self.0.install(support::CHART, &[]);
    }
}

fn holds(status: &Status, kind: &str) -> bool {
    status.conditions.iter().any(|condition| condition.type_ == kind && condition.status == "True")
}

fn in_namespace(name: &str, test: impl FnOnce(&Namespace)) {
    match &*CLUSTER {
        Ok(cluster) => {
            // The suffix lets the tests run again in a cluster that outlives them.
            let namespace = cluster.restricted_namespace(&format!("{name}-{}", std::process::id()));
            test(&namespace);
            cluster.sh(&format!("kubectl delete namespace {} --wait=false --ignore-not-found", namespace.name));
        }
        Err(reason) => {
            assert!(std::env::var_os("CI").is_none(), "CI must run the cluster tests, but {reason}");
            // Past the harness, which would hide it.
            writeln!(std::io::stderr().lock(), "SKIPPED cluster test '{name}': {reason}; see docs/development.md")
                .unwrap();
        }
    }
}

impl Namespace<'_> {
    /// Writes a fleet into Prometheus, and returns a spec that reads it.
    fn with_fleet(&self, history: &History) -> Value {
        self.cluster.write(series::gauges(history, &self.name));
        // Unlike a bare selector, this does not repeat a sample into the next step.
        let load = |name| json!({"name": name, "max": 1, "query": format!(r#"last_over_time(vm_{name}{{fleet="{}"}}[1m])"#, self.name)});
        json!({"targets": {"vmLabel": "vm"}, "loads": [load("cpu"), load("memory")]})
    }

    /// A spec that trains in a second or two.
    fn with_small_fleet(&self) -> Value {
        self.with_fleet(&series::generated(2, 2))
    }

    /// A spec whose only forecast has under a minute left.
    fn with_fleet_that_expires_soon(&self) -> Value {
        // With a step of 15 s, a forecast is valid for the delay of 31 s and five minutes.
        let end = jiff::Timestamp::now().as_second() - 290;
        let step = "15s".parse().unwrap();
        let mut spec = self.with_fleet(&example::fleet(1, step, step.times(100), end));
        spec["loads"] =
            json!([{"name": "cpu", "query": format!(r#"last_over_time(vm_cpu{{fleet="{}"}}[10s])"#, self.name)}]);
        (spec["step"], spec["history"], spec["prometheus"]) =
            ("15s".into(), "1h".into(), json!({"scrapeInterval": "1s"}));
        spec
    }

    /// Runs `vmforecast forecast` with a spec.
    fn forecast_in_terminal(&self, spec: &Value, arguments: &[&str]) -> Result<Status, String> {
        self.in_terminal("forecast", spec, arguments)
    }

    fn in_terminal<T: serde::de::DeserializeOwned>(
        &self,
        verb: &str,
        spec: &Value,
        arguments: &[&str],
    ) -> Result<T, String> {
        let mut command = self.cluster.command(env!("CARGO_BIN_EXE_vmforecast"));
        command.args([verb, "-o", "json", "-f", "/dev/stdin"]).args(arguments);
        Ok(serde_json::from_str(&run(&mut command, support::manifest(spec).as_bytes())?).unwrap())
    }
}
