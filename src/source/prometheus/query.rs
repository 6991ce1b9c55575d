//! What to ask Prometheus for.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::history::{Load, Span};

/// Longer lists of names are applied to the answer only, so no query grows with the fleet.
const LONGEST_NAME_PATTERN: usize = 1_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exporter {
    Node,
}

impl Exporter {
    pub fn vm_label(self) -> &'static str {
        match self {
            Self::Node => "instance",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LoadQuery {
    pub load: Load,
    pub promql: String,
    /// The label that names a VM in the answer.
    pub vm_label: String,
    /// The query is an exporter's, and so has the selection's matchers in it.
    pub preset: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Selection {
    pub match_labels: BTreeMap<String, String>,
    /// Empty for all VMs.
    pub names: BTreeSet<String>,
    pub queries: Vec<LoadQuery>,
}

/// A PromQL string. Its escapes are a superset of JSON's.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

impl Selection {
    pub fn loads(&self) -> Vec<Load> {
        self.queries.iter().map(|query| query.load.clone()).collect()
    }

    fn matchers(&self, vm_label: &str) -> Vec<String> {
        let mut matchers: Vec<_> =
            self.match_labels.iter().map(|(label, value)| format!("{label}={}", quoted(value))).collect();
        let names = self.names.iter().map(|name| regex_syntax::escape(name)).collect::<Vec<_>>().join("|");
        if (1..=LONGEST_NAME_PATTERN).contains(&names.len()) {
            matchers.push(format!("{vm_label}=~{}", quoted(&names)));
        }
        matchers
    }

    /// An exporter's query for one of its loads; `None` if it has no such load.
    pub fn preset(&self, exporter: Exporter, load: Load, step: Span, scrape_interval: Span) -> Option<LoadQuery> {
        let id = exporter.vm_label();
        // A shorter window would skip samples, or hold too few for a rate.
        let window = step.max(scrape_interval.times(4)).seconds();
        let range = |metric: &str, filter: &str| {
            let matchers = [filter.to_owned()].into_iter().filter(|filter| !filter.is_empty()).chain(self.matchers(id));
            format!("{metric}{{{}}}[{window}s]", matchers.collect::<Vec<_>>().join(","))
        };
        // `max` folds replicas that scrape the same VM, and `sum` adds a series to its successor.
        let rate = |metric, filter| {
            let increase = format!("increase({})", range(metric, filter));
            format!("(sum by ({id}) (max without (job,service,replica,prometheus_replica) ({increase})) / {window})")
        };
        let gauge = |metric| format!("avg by ({id}) (avg_over_time({}))", range(metric, ""));
        let both_ways = |inward, outward, devices| format!("{} + {}", rate(inward, devices), rate(outward, devices));
        let promql = match load.name.as_str() {
            // One minus idle would invent load wherever a series starts or ends.
            "cpu" => {
                let busy = rate("node_cpu_seconds_total", r#"mode!~"idle|iowait|steal""#);
                format!("clamp({busy} / {}, 0, 1)", rate("node_cpu_seconds_total", ""))
            }
            "memory" => {
                format!(
                    "clamp(1 - {} / {}, 0, 1)",
                    gauge("node_memory_MemAvailable_bytes"),
                    gauge("node_memory_MemTotal_bytes")
                )
            }
            // Only physical devices, so that LVM, RAID, bridges and VLANs aren't counted twice.
            "disk" => both_ways(
                "node_disk_read_bytes_total",
                "node_disk_written_bytes_total",
                r#"device=~"(sd|vd|xvd|hd)[a-z]+|nvme[0-9]+n[0-9]+""#,
            ),
            "network" => both_ways(
                "node_network_receive_bytes_total",
                "node_network_transmit_bytes_total",
                r#"device=~"(eth|en)[a-zA-Z0-9]+""#,
            ),
            _ => return None,
        };
        Some(LoadQuery { load, promql, vm_label: id.to_owned(), preset: true })
    }
}
