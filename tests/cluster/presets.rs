//! Each exporter's series, under their real names and labels, give the true loads.

use jiff::Timestamp;
use serde_json::{Value, json};
use vmforecast::api::status::FindingReason;

use crate::support::series::TimeSeries;
use crate::support::{Namespace, eventually};
use crate::{in_cluster, needs_testbed};

const SCRAPES: i64 = 360;
/// The scrapes at which the counters start again, and at which the VM moves to another host.
const REBOOTS: [i64; 2] = [83, 151];
const MIGRATION: i64 = 244;
const TRUTH: [(&str, f64); 4] = [("cpu", 0.3), ("memory", 0.75), ("disk", 3_072.0), ("network", 6_144.0)];

struct Exporter {
    name: &'static str,
    /// One VM's labels, and the name that they give.
    labels: &'static [(&'static str, &'static str)],
    vm: &'static str,
    /// The label that changes on migration.
    host: Option<&'static str>,
    /// Each line is a metric, its own labels, and a gauge's value or `+` and a counter's rate.
    series: &'static str,
}

const EXPORTERS: [Exporter; 7] = [
    Exporter {
        name: "NodeExporter",
        labels: &[("instance", r#"vm "1".x\"#)],
        vm: r#"vm "1".x\"#,
        host: None,
        series: "node_cpu_seconds_total cpu=0,mode=user +0.2
            node_cpu_seconds_total cpu=0,mode=system +0.1
            node_cpu_seconds_total cpu=0,mode=iowait +0.1
            node_cpu_seconds_total cpu=0,mode=idle +0.6
            node_memory_MemTotal_bytes - 8e9
            node_memory_MemAvailable_bytes - 2e9
            node_disk_read_bytes_total device=sda +1024
            node_disk_written_bytes_total device=sda +2048
            node_disk_written_bytes_total device=dm-0 +2048
            node_network_receive_bytes_total device=eth0 +2048
            node_network_receive_bytes_total device=br0 +2048
            node_network_transmit_bytes_total device=eth0 +4096",
    },
    Exporter {
        name: "WindowsExporter",
        labels: &[("instance", "10.0.0.5:9182")],
        vm: "10.0.0.5:9182",
        host: None,
        series: "windows_cpu_time_total core=0;0,mode=user +0.2
            windows_cpu_time_total core=0;0,mode=privileged +0.1
            windows_cpu_time_total core=0;0,mode=dpc +0.05
            windows_cpu_time_total core=0;0,mode=idle +0.7
            windows_memory_physical_total_bytes - 8e9
            windows_memory_available_bytes - 2e9
            windows_logical_disk_read_bytes_total volume=C: +1024
            windows_logical_disk_write_bytes_total volume=C: +2048
            windows_net_bytes_total nic=Ethernet +6144",
    },
    Exporter {
        name: "KubeVirt",
        labels: &[("namespace", "shop"), ("name", "web-0")],
        vm: "shop/web-0",
        host: Some("node"),
        series: "kubevirt_vmi_cpu_usage_seconds_total - +0.6
            kubevirt_vmi_vcpu_seconds_total id=0,state=running +300
            kubevirt_vmi_vcpu_seconds_total id=1,state=running +300
            kubevirt_vmi_vcpu_seconds_total id=2,state=offline +0
            kubevirt_vmi_memory_available_bytes - 8e9
            kubevirt_vmi_memory_usable_bytes - 2e9
            kubevirt_vmi_storage_read_traffic_bytes_total drive=root +1024
            kubevirt_vmi_storage_write_traffic_bytes_total drive=root +2048
            kubevirt_vmi_network_receive_bytes_total interface=default +2048
            kubevirt_vmi_network_transmit_bytes_total interface=default +4096",
    },
    Exporter {
        name: "Libvirt",
        labels: &[("domain", "instance-0001")],
        vm: "instance-0001",
        host: Some("instance"),
        series: "libvirt_domain_info_cpu_time_seconds_total - +1.2
            libvirt_domain_info_virtual_cpus - 4
            libvirt_domain_memory_stats_available_bytes - 8e9
            libvirt_domain_memory_stats_usable_bytes - 2e9
            libvirt_domain_block_stats_read_bytes_total target_device=vda +1024
            libvirt_domain_block_stats_write_bytes_total target_device=vda +2048
            libvirt_domain_interface_stats_receive_bytes_total target_device=vnet0 +2048
            libvirt_domain_interface_stats_transmit_bytes_total target_device=vnet0 +4096",
    },
    Exporter {
        name: "VMware",
        labels: &[("dc_name", "east"), ("vm_name", "web 1")],
        vm: "east/web 1",
        host: Some("host_name"),
        series: "vmware_vm_cpu_usage_average - 3000
            vmware_vm_mem_usage_average - 7500
            vmware_vm_disk_read_average - 1
            vmware_vm_disk_write_average - 2
            vmware_vm_net_received_average - 2
            vmware_vm_net_transmitted_average - 4",
    },
    Exporter {
        name: "Proxmox",
        labels: &[("id", "qemu/100")],
        vm: "qemu/100",
        host: None,
        series: "pve_cpu_usage_ratio instance=a 0.3
            pve_cpu_usage_ratio instance=b 0.3
            pve_cpu_usage_ratio instance=a,id=node/a 0.9
            pve_memory_size_bytes instance=a 8e9
            pve_memory_size_bytes instance=b 8e9
            pve_memory_usage_bytes instance=a 6e9
            pve_disk_read_bytes_total instance=a +1024
            pve_disk_read_bytes_total instance=b +1024
            pve_disk_written_bytes_total instance=a +2048
            pve_network_receive_bytes_total instance=a +2048
            pve_network_transmit_bytes_total instance=a +4096",
    },
    Exporter {
        name: "CAdvisor",
        labels: &[("namespace", "shop"), ("pod", "web-0")],
        vm: "shop/web-0",
        host: Some("node"),
        series: "container_cpu_usage_seconds_total container=app,image=app +0.4
            container_cpu_usage_seconds_total container=proxy,image=proxy +0.2
            container_cpu_usage_seconds_total id=/kubepods/pod +0.6
            kube_pod_container_resource_limits container=app,resource=cpu 1.5
            kube_pod_container_resource_limits container=proxy,resource=cpu 0.5
            kube_pod_container_resource_limits container=app,resource=memory 7e9
            kube_pod_container_resource_limits container=proxy,resource=memory 1e9
            container_memory_working_set_bytes container=app,image=app 5e9
            container_memory_working_set_bytes container=proxy,image=proxy 1e9
            container_memory_working_set_bytes container=POD,image=pause 1e9
            container_fs_reads_bytes_total container=app,image=app +1024
            container_fs_writes_bytes_total container=app,image=app +2048
            container_network_receive_bytes_total interface=eth0 +2048
            container_network_receive_bytes_total interface=tunl0 +2048
            container_network_transmit_bytes_total interface=eth0 +4096",
    },
];

impl Exporter {
    /// Three hours of one VM, scraped every 30 s by two replicas.
    fn scraped(&self, more: &[(&str, &str)]) -> Vec<TimeSeries> {
        let (end, mut all) = (Timestamp::now().as_second(), Vec::new());
        let stays = self.host.map_or(vec![("", 0..SCRAPES)], |_| vec![("a", 0..MIGRATION), ("b", MIGRATION..SCRAPES)]);
        for (line, (replica, lag)) in
            self.series.lines().flat_map(|line| [("a", 0), ("b", 11)].map(|replica| (line, replica)))
        {
            let [metric, own, value] = line.split_whitespace().collect::<Vec<_>>()[..] else { panic!("{line}") };
            let own: Vec<_> = own
                .split(',')
                .filter_map(|pair| pair.split_once('='))
                .map(|(name, value)| (name, value.replace(';', ",")))
                .collect();
            for (host, scrapes) in stays.clone() {
                let mut labels = [self.labels, more, &[("prometheus_replica", replica)]].concat();
                labels.extend(
                    self.host
                        .map(|label| (label, host))
                        .into_iter()
                        .chain(own.iter().map(|(name, value)| (*name, value.as_str()))),
                );
                let sample = |scrape: i64| {
                    let booted =
                        REBOOTS.into_iter().chain([scrapes.start]).filter(|&start| start <= scrape).max().unwrap();
                    let factor = if value.starts_with('+') { 30 * (scrape - booted + 1) } else { 1 };
                    (end - lag - 30 * (SCRAPES - 1 - scrape), value.parse::<f64>().unwrap() * factor as f64)
                };
                all.push(TimeSeries::new(metric, &labels, scrapes.clone().map(sample)));
            }
        }
        all
    }

    fn spec(&self, fleet: &str) -> Value {
        let targets = json!({"exporter": self.name, "matchLabels": {"fleet": fleet}, "names": [self.vm]});
        json!({"targets": targets, "loads": TRUTH.map(|(name, _)| json!({"name": name})), "history": "2h45m"})
    }
}

fn the_loads_are_true(namespace: &Namespace, server: &str) {
    let fleet = |exporter: &Exporter| format!("{}-{}", namespace.name, exporter.name);
    EXPORTERS
        .iter()
        .for_each(|exporter| namespace.cluster.write_to(server, exporter.scraped(&[("fleet", &fleet(exporter))])));
    // VictoriaMetrics shows samples only once it has flushed them.
    namespace.cluster.sh(&format!("curl -sS {server}/internal/force_flush"));
    for exporter in &EXPORTERS {
        let found: Value =
            namespace.in_terminal("inspect", &exporter.spec(&fleet(exporter)), &["--prometheus", server]).unwrap();
        assert_eq!((&found["skipped"], &found["warnings"]), (&json!([]), &json!([])), "{}", exporter.name);
        for (load, truth) in TRUTH {
            let own = &found["vms"][exporter.vm][load];
            let [low, mean, high] = ["min", "mean", "max"].map(|figure| own[figure].as_f64().unwrap_or(0.0) / truth);
            assert!(
                own["samples"] == 33 && low > 0.79 && high < 1.21 && (mean - 1.0).abs() < 0.02,
                "{} {load}: {own}",
                exporter.name
            );
        }
    }
}

#[test]
fn prometheus_gives_the_true_loads_through_replicas_reboots_and_migration() {
    in_cluster("presets", |namespace| the_loads_are_true(namespace, &namespace.cluster.prometheus));
}

#[test]
fn so_does_victoria_metrics() {
    in_cluster(
        "victoria",
        needs_testbed("victoria", |namespace| {
            let (cluster, data, address) = (namespace.cluster, tempfile::tempdir().unwrap(), "127.0.0.1:8428");
            let _server = cluster.serve(&format!(
                "victoria-metrics -httpListenAddr {address} -storageDataPath {}",
                data.path().display()
            ));
            eventually(|| cluster.try_sh(&format!("curl -fsS {address}/health"), ""));
            the_loads_are_true(namespace, &format!("http://{address}"));
        }),
    );
}

#[test]
fn two_vms_with_one_name_are_skipped_until_a_label_tells_them_apart() {
    in_cluster("twins", |namespace| {
        let arguments = ["--prometheus", &namespace.cluster.prometheus];
        for exporter in &EXPORTERS {
            let fleet = format!("{}-{}", namespace.name, exporter.name);
            ["x", "y"].iter().for_each(|cluster| {
                namespace.cluster.write(exporter.scraped(&[("fleet", &fleet), ("cluster", cluster)]))
            });
            let mut spec = exporter.spec(&fleet);
            (spec["targets"]["names"], spec["history"]) = (json!([]), "2h".into());
            let refusal = namespace.in_terminal::<Value>("inspect", &spec, &arguments).unwrap_err();
            assert!(
                refusal.contains("differ in cluster") && refusal.contains("targets.nameLabels"),
                "{}: {refusal}",
                exporter.name
            );

            let mut replicas = spec.clone();
            (spec["targets"]["nameLabels"], replicas["prometheus"]) =
                (json!(["cluster"]), json!({"replicaLabels": ["cluster"]}));
            for (spec, vms) in [(spec, 2), (replicas, 1)] {
                let found: Value = namespace.in_terminal("inspect", &spec, &arguments).unwrap();
                assert_eq!(found["vms"].as_object().unwrap().len(), vms, "{}", exporter.name);
                assert!((found["loads"]["disk"]["mean"].as_f64().unwrap() / 3_072.0 - 1.0).abs() < 0.02);
            }
        }

        // The other VMs carry on.
        let (fleet, node) = (format!("{}-NodeExporter", namespace.name), &EXPORTERS[0]);
        namespace.cluster.write(node.scraped(&[("fleet", &fleet), ("instance", "single")]));
        namespace.apply(&json!({"targets": {"matchLabels": {"fleet": fleet}}, "history": "2h"}));
        let status = namespace.wait_for("SourceReady", "HistoryRead").1;
        assert_eq!(
            (status.skipped[0].name.as_str(), status.skipped[0].reason),
            (node.vm, FindingReason::AmbiguousSeries)
        );
        assert!((status.forecast.unwrap().total["cpu"].mean[0] - 0.3).abs() < 0.01);
    });
}
