//! A real cluster with the chart installed, for the tests and the demo.

mod namespace;
pub mod series;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub use namespace::{Namespace, manifest};

pub const PROJECT: &str = env!("CARGO_MANIFEST_DIR");
pub const CHART: &str = "charts/vmforecast";
/// The chart's namespace.
pub const SYSTEM: &str = "vmforecast";
/// The testbed's node, as pods reach it.
pub const NODE: &str = "10.244.0.1";
const TESTBED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/testbed.sh");

pub struct Cluster {
    /// The testbed stops when this process lets go of the child's input. `None` for another cluster.
    testbed: Option<Child>,
    pub image: String,
    /// Prometheus, as commands reach it and as pods do.
    pub prometheus: String,
    pub prometheus_for_pods: String,
}

/// It ends when dropped.
pub struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

fn setting(name: &str) -> Option<String> {
    std::env::var(format!("VMFORECAST_TEST_{name}")).ok()
}

/// Returns standard output, or standard error if the command fails.
pub fn run(command: &mut Command, input: &[u8]) -> Result<String, String> {
    let piped = command.current_dir(PROJECT).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().map_err(|error| error.to_string())?;
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

/// Polls until `look` succeeds, and shows its last complaint if it never does.
#[track_caller]
pub fn eventually<T>(mut look: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + Duration::from_secs(300);
    loop {
        match look() {
            Ok(found) => return found,
            Err(complaint) => assert!(Instant::now() < deadline, "gave up waiting: {complaint}"),
        }
        std::thread::sleep(Duration::from_millis(500));
    }
}

impl Cluster {
    /// Fails only where there is no cluster to be had, with the reason.
    pub fn start() -> Result<Self, String> {
        let cluster = if setting("KUBECONFIG").is_some() {
            let needed = |name| {
                setting(name).unwrap_or_else(|| panic!("set VMFORECAST_TEST_{name} too; see docs/development.md"))
            };
            let (image, prometheus, prometheus_for_pods) =
                (needed("IMAGE"), needed("PROMETHEUS"), needed("PROMETHEUS_FOR_PODS"));
            Self { testbed: None, image, prometheus, prometheus_for_pods }
        } else {
            Self::testbed()?
        };
        cluster.restricted_namespace(SYSTEM);
        cluster.install(CHART, &[]);
        Ok(cluster)
    }

    fn testbed() -> Result<Self, String> {
        run(Command::new(TESTBED).arg("check"), &[])?;
        let mut holder =
            Command::new(TESTBED).arg("hold").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(holder.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "ready"), "the cluster did not start");
        let image = "localhost/vmforecast:test".to_owned();
        run(Command::new(TESTBED).args(["build-image", &image]), &[]).unwrap_or_else(|error| panic!("{error}"));
        let (prometheus, prometheus_for_pods) =
            (format!("http://{NODE}:9090"), "http://prometheus.monitoring.svc:9090".into());
        Ok(Self { testbed: Some(holder), image, prometheus, prometheus_for_pods })
    }

    /// A command that can reach the cluster and its Prometheus.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(if self.testbed.is_some() { TESTBED } else { program });
        match setting("KUBECONFIG") {
            Some(kubeconfig) => command.env("KUBECONFIG", kubeconfig),
            None => command.args(["exec", program]),
        };
        command
    }

    pub fn is_testbed(&self) -> bool {
        self.testbed.is_some()
    }

    pub fn kill(&self, daemon: &str) {
        run(Command::new(TESTBED).args(["kill", daemon]), &[]).unwrap();
    }

    /// Waits until it answers again.
    pub fn revive(&self, daemon: &str) {
        run(Command::new(TESTBED).args(["revive", daemon]), &[]).unwrap();
        let probe = if daemon == "prometheus" {
            format!("curl -fsS {}/-/ready", self.prometheus)
        } else {
            "kubectl get --raw /readyz".into()
        };
        eventually(|| self.try_sh(&probe, ""));
    }

    /// Starts a server on the node.
    pub fn serve(&self, line: &str) -> Server {
        let mut words = line.split_whitespace();
        Server(
            self.command(words.next().unwrap())
                .args(words)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        )
    }

    /// The address of the operator's Service, which only the testbed's commands reach.
    pub fn service_address(&self) -> String {
        self.sh(&format!("kubectl -n {SYSTEM} get service/vmforecast -o jsonpath={{.spec.clusterIP}}")) + ":8080"
    }

    /// An instant query's series.
    pub fn query(&self, promql: &str) -> Vec<serde_json::Value> {
        let answer =
            self.try_sh(&format!("curl -fsS {}/api/v1/query --data-urlencode query@-", self.prometheus), promql);
        serde_json::from_str::<serde_json::Value>(&answer.unwrap()).unwrap()["data"]["result"]
            .as_array()
            .unwrap()
            .clone()
    }

    /// `line` is split at spaces.
    #[track_caller]
    pub fn sh(&self, line: &str) -> String {
        self.try_sh(line, "").unwrap_or_else(|error| panic!("{line}: {error}"))
    }

    pub fn try_sh(&self, line: &str, input: &str) -> Result<String, String> {
        let mut words = line.split_whitespace();
        run(self.command(words.next().unwrap()).args(words), input.as_bytes())
    }

    /// Installs or upgrades the chart.
    pub fn install(&self, chart: &str, values: &[&str]) {
        let (repository, tag) = self.image.rsplit_once(':').unwrap();
        let own = format!("image.repository={repository},image.tag={tag},prometheus.url={}", self.prometheus_for_pods);
        let values = [&[own.as_str()], values].concat().join(",");
        self.sh(&format!("helm upgrade --install vmforecast {chart} -n {SYSTEM} --wait --set {values}"));
        // Until the old pod has gone, a request or the lease may still be its.
        eventually(|| {
            let leaving =
                self.sh(&format!("kubectl -n {SYSTEM} get pods -o jsonpath={{.items[*].metadata.deletionTimestamp}}"));
            if leaving.is_empty() { Ok(()) } else { Err(leaving) }
        });
    }

    /// A namespace that admits only pods which meet Pod Security's strictest level.
    pub fn restricted_namespace(&self, name: &str) -> Namespace<'_> {
        let labels = r#"{"pod-security.kubernetes.io/enforce": "restricted"}"#;
        let manifest = format!(
            r#"{{"apiVersion": "v1", "kind": "Namespace", "metadata": {{"name": "{name}", "labels": {labels}}}}}"#
        );
        self.try_sh("kubectl apply -f -", &manifest).unwrap();
        Namespace { cluster: self, name: name.to_owned() }
    }

    /// Calls the operator through its Service, and returns the status code and the body.
    pub fn call_operator(&self, path: &str, token: Option<&str>) -> (u16, String) {
        let mut forward = self.command("kubectl");
        let mut forward = forward
            .args([
                "-n",
                SYSTEM,
                "port-forward",
                "service/vmforecast",
                if path.starts_with("/v1/training") { ":8081" } else { ":8080" },
            ])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(forward.stdout.take().unwrap()).lines();
        let address = lines.next().unwrap().unwrap().split(' ').nth(2).unwrap().to_owned();
        let mut curl = self.command("curl");
        curl.args(["-sS", "-w", "%{http_code}", &format!("http://{address}{path}")]);
        let answer = run(curl.args(token.iter().flat_map(|token| ["--oauth2-bearer", token])), &[]);
        forward.kill().unwrap();
        forward.wait().unwrap();
        let mut body = answer.unwrap();
        (body.split_off(body.len() - 3).parse().unwrap(), body)
    }
}
