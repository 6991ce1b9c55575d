//! `make demo`: the README's steps in a throwaway cluster, on generated VMs.

#[expect(dead_code, unused_imports, reason = "the tests use more of it")]
mod support;

use jiff::Timestamp;
use support::{Cluster, series};
use vmforecast::history::Span;
use vmforecast::history::example;

fn main() -> Result<(), String> {
    println!("Starting a cluster, building the image and installing the chart.");
    let cluster = Cluster::start()?;
    println!("Writing 14 days of node_exporter series for five generated VMs into Prometheus.");
    let fleet = example::fleet(5, Span::from_minutes(1), Span::from_days(14), Timestamp::now().as_second());
    fleet.vms.iter().for_each(|(name, vm)| cluster.write(series::node_exporter(&fleet, vm, "web", name)));

    let namespace = cluster.restricted_namespace("demo");
    for line in [
        "apply -f examples/forecaster.yaml",
        "wait --for=condition=Ready vlf/web",
        "get vlf",
        "wait --for=condition=Trained vlf/web --timeout=10m",
        "logs -l app.kubernetes.io/component=training --tail=20",
        "get vlf",
        "events --for vlf/web",
        "get vlf/web -o jsonpath={.status.forecast.total.cpu}",
        "delete vlf/web",
    ] {
        println!("\n$ kubectl {line}");
        println!("{}", namespace.kubectl(line));
    }
    Ok(())
}
