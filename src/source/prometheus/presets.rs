//! The PromQL that turns each exporter's metrics into loads.

use super::{LoadQuery, Selection, Twins};
use crate::history::{Load, Span};

/// Longer lists of names are applied to the answer only, so no query grows with the fleet.
const LONGEST_NAME_PATTERN: usize = 1_000;

/// Only physical devices, so that LVM, RAID, bridges and VLANs aren't counted twice.
const DISKS: &str = "(sd|vd|xvd|hd)[a-z]+|nvme[0-9]+n[0-9]+";
const INTERFACES: &str = "(eth|en)[a-zA-Z0-9]+";
const GUESTS: &str = r#"id=~"qemu/.+""#;
const CONTAINERS: &str = r#"container!~"|POD",image!="""#;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exporter {
    Node,
    Windows,
    KubeVirt,
    Libvirt,
    VMware,
    Proxmox,
    CAdvisor,
}

impl Exporter {
    pub fn vm_labels(self) -> &'static [&'static str] {
        match self {
            Self::Node | Self::Windows => &["instance"],
            Self::KubeVirt => &["namespace", "name"],
            Self::Libvirt => &["domain"],
            Self::VMware => &["dc_name", "vm_name"],
            Self::Proxmox => &["id"],
            Self::CAdvisor => &["namespace", "pod"],
        }
    }
}

/// A PromQL string. Its escapes are a superset of JSON's.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

pub struct Preset<'a> {
    pub exporter: Exporter,
    pub selection: &'a Selection,
    pub vm_labels: &'a [String],
    /// Labels in which copies of one series differ, beside the usual ones.
    pub replica_labels: &'a [String],
    pub disks: Option<&'a str>,
    pub interfaces: Option<&'a str>,
    pub step: Span,
    pub scrape_interval: Span,
}

impl Preset<'_> {
    /// `None` if the exporter has no such load.
    pub fn query(&self, load: Load) -> Option<LoadQuery> {
        let promql = match load.name.as_str() {
            "cpu" => format!("clamp({}, 0, 1)", self.cpu()),
            "memory" => format!("clamp({}, 0, 1)", self.memory()),
            "disk" => self.disk(),
            "network" => self.network(),
            _ => return None,
        };
        Some(LoadQuery { load, promql, vm_labels: self.vm_labels.to_vec(), preset: true })
    }

    /// A series that each machine has one of, where two have both been there for a while. A
    /// migration's two ends overlap for less.
    pub fn twins(&self) -> Twins {
        let (metric, filter, copies) = match self.exporter {
            Exporter::Node => ("node_memory_MemTotal_bytes", "", ""),
            Exporter::Windows => ("windows_cpu_time_total", r#"core="0,0",mode="idle""#, ""),
            Exporter::KubeVirt => ("kubevirt_vmi_cpu_usage_seconds_total", "", ""),
            Exporter::Libvirt => ("libvirt_domain_info_cpu_time_seconds_total", "", ""),
            Exporter::VMware => ("vmware_vm_cpu_usage_average", "", ""),
            // Each node reports all the guests of its cluster.
            Exporter::Proxmox => ("pve_memory_size_bytes", GUESTS, ",instance"),
            Exporter::CAdvisor => ("container_memory_working_set_bytes", CONTAINERS, ",container,id,name,image"),
        };
        let (range, window, id) = (self.range(metric, filter), self.window(), self.id());
        // A stopped libvirt domain has used no CPU time.
        let running = if self.exporter == Exporter::Libvirt { " > 0" } else { "" };
        let lasting = format!(
            "max without ({}{copies}) (last_over_time({range}){running} and last_over_time({range} offset {}s))",
            self.replicas(),
            2 * window
        );
        Twins {
            promql: format!("{lasting} and on ({id}) (count by ({id}) ({lasting}) > 1)"),
            vm_labels: self.vm_labels.to_vec(),
            lag: Span::from_seconds(3 * window),
        }
    }

    fn cpu(&self) -> String {
        // Busy time over all time. One minus idle would invent load wherever a series starts or ends.
        let share = |metric, busy, all| format!("{} / {}", self.rate(metric, busy), self.rate(metric, all));
        let per = |metric, filter, cores: String| format!("{} / {cores}", self.rate(metric, filter));
        match self.exporter {
            Exporter::Node => share("node_cpu_seconds_total", r#"mode!~"idle|iowait|steal""#, ""),
            Exporter::Windows => {
                share("windows_cpu_time_total", r#"mode=~"user|privileged""#, r#"mode=~"user|privileged|idle""#)
            }
            // This counter's unit has changed between releases, so only its series are counted.
            Exporter::KubeVirt => {
                let (id, cores) = (self.id(), self.range("kubevirt_vmi_vcpu_seconds_total", r#"state!="offline""#));
                let cores = format!("count by ({id}) (count by ({id},id) (last_over_time({cores})))");
                per("kubevirt_vmi_cpu_usage_seconds_total", "", cores)
            }
            Exporter::Libvirt => per(
                "libvirt_domain_info_cpu_time_seconds_total",
                "",
                self.gauge("libvirt_domain_info_virtual_cpus", ""),
            ),
            Exporter::VMware => format!("{} / 10000", self.gauge("vmware_vm_cpu_usage_average", "")),
            Exporter::Proxmox => self.gauge("pve_cpu_usage_ratio", GUESTS),
            Exporter::CAdvisor => per("container_cpu_usage_seconds_total", CONTAINERS, self.limit("cpu")),
        }
    }

    fn memory(&self) -> String {
        let share = |part, whole, filter| format!("{} / {}", self.gauge(part, filter), self.gauge(whole, filter));
        let used = |free, whole| format!("1 - {}", share(free, whole, ""));
        match self.exporter {
            Exporter::Node => used("node_memory_MemAvailable_bytes", "node_memory_MemTotal_bytes"),
            Exporter::Windows => used("windows_memory_available_bytes", "windows_memory_physical_total_bytes"),
            Exporter::KubeVirt => used("kubevirt_vmi_memory_usable_bytes", "kubevirt_vmi_memory_available_bytes"),
            Exporter::Libvirt => {
                used("libvirt_domain_memory_stats_usable_bytes", "libvirt_domain_memory_stats_available_bytes")
            }
            Exporter::VMware => format!("{} / 10000", self.gauge("vmware_vm_mem_usage_average", "")),
            Exporter::Proxmox => share("pve_memory_usage_bytes", "pve_memory_size_bytes", GUESTS),
            Exporter::CAdvisor => {
                let used = self.over_containers("container_memory_working_set_bytes", CONTAINERS);
                format!("{used} / {}", self.limit("memory"))
            }
        }
    }

    fn disk(&self) -> String {
        let disks = format!("device=~{}", quoted(self.disks.unwrap_or(DISKS)));
        match self.exporter {
            Exporter::Node => self.both_ways("node_disk_{}_bytes_total", ["read", "written"], &disks),
            Exporter::Windows => self.both_ways("windows_logical_disk_{}_bytes_total", ["read", "write"], ""),
            Exporter::KubeVirt => self.both_ways("kubevirt_vmi_storage_{}_traffic_bytes_total", ["read", "write"], ""),
            Exporter::Libvirt => self.both_ways("libvirt_domain_block_stats_{}_bytes_total", ["read", "write"], ""),
            Exporter::VMware => self.both_ways("vmware_vm_disk_{}_average", ["read", "write"], ""),
            Exporter::Proxmox => self.both_ways("pve_disk_{}_bytes_total", ["read", "written"], GUESTS),
            Exporter::CAdvisor => self.both_ways("container_fs_{}_bytes_total", ["reads", "writes"], CONTAINERS),
        }
    }

    fn network(&self) -> String {
        let ways = ["receive", "transmit"];
        let interfaces = format!("device=~{}", quoted(self.interfaces.unwrap_or(INTERFACES)));
        match self.exporter {
            Exporter::Node => self.both_ways("node_network_{}_bytes_total", ways, &interfaces),
            Exporter::Windows => self.rate("windows_net_bytes_total", ""),
            Exporter::KubeVirt => self.both_ways("kubevirt_vmi_network_{}_bytes_total", ways, ""),
            Exporter::Libvirt => self.both_ways("libvirt_domain_interface_stats_{}_bytes_total", ways, ""),
            Exporter::VMware => self.both_ways("vmware_vm_net_{}_average", ["received", "transmitted"], ""),
            Exporter::Proxmox => self.both_ways("pve_network_{}_bytes_total", ways, GUESTS),
            Exporter::CAdvisor => {
                self.both_ways("container_network_{}_bytes_total", ways, r#"pod!="",interface="eth0""#)
            }
        }
    }

    /// Bytes a second of two metrics, whose names differ at the braces.
    fn both_ways(&self, pattern: &str, ways: [&str; 2], filter: &str) -> String {
        let throughput = |metric: String| match self.exporter {
            Exporter::VMware => format!("1024 * {}", self.gauge(&metric, filter)),
            Exporter::Proxmox => format!("max by ({}) (rate({}))", self.id(), self.range(&metric, filter)),
            _ => self.rate(&metric, filter),
        };
        ways.map(|way| throughput(pattern.replace("{}", way))).join(" + ")
    }

    /// `max` folds replicas that scrape the same VM, and `sum` adds a series to its successor.
    fn rate(&self, metric: &str, filter: &str) -> String {
        let (id, replicas, range) = (self.id(), self.replicas(), self.range(metric, filter));
        format!("(sum by ({id}) (max without ({replicas}) (increase({range}))) / {})", self.window())
    }

    fn gauge(&self, metric: &str, filter: &str) -> String {
        format!("avg by ({}) (avg_over_time({}))", self.id(), self.range(metric, filter))
    }

    fn over_containers(&self, metric: &str, filter: &str) -> String {
        format!("sum by ({0}) (max by ({0},container) (avg_over_time({1})))", self.id(), self.range(metric, filter))
    }

    fn limit(&self, resource: &str) -> String {
        self.over_containers("kube_pod_container_resource_limits", &format!("resource={}", quoted(resource)))
    }

    fn id(&self) -> String {
        self.vm_labels.join(",")
    }

    fn replicas(&self) -> String {
        let usual = ["job", "service", "replica", "prometheus_replica"].map(String::from);
        let labels = usual.iter().chain(self.replica_labels).filter(|label| !self.vm_labels.contains(label));
        labels.cloned().collect::<Vec<_>>().join(",")
    }

    /// In seconds. A shorter window would skip samples, or hold too few for a rate.
    fn window(&self) -> i64 {
        self.step.max(self.scrape_interval.times(4)).seconds()
    }

    fn range(&self, metric: &str, filter: &str) -> String {
        let Selection { match_labels, names, .. } = self.selection;
        let mut matchers: Vec<String> = (!filter.is_empty()).then(|| filter.to_owned()).into_iter().collect();
        matchers.extend(match_labels.iter().map(|(label, value)| format!("{label}={}", quoted(value))));
        let names = names.iter().map(|name| regex_syntax::escape(name)).collect::<Vec<_>>().join("|");
        if let ([label], 1..=LONGEST_NAME_PATTERN) = (self.vm_labels, names.len()) {
            matchers.push(format!("{label}=~{}", quoted(&names)));
        }
        format!("{metric}{{{}}}[{}s]", matchers.join(","), self.window())
    }
}
