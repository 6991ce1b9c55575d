//! Puts a past into the real Prometheus, by remote write.

use std::collections::BTreeMap;

use jiff::Timestamp;
use prost::Message;
use vmforecast::history::example;
use vmforecast::history::{History, Series, Span};

use super::{Cluster, run};

#[derive(Message)]
struct WriteRequest {
    #[prost(message, repeated, tag = 1)]
    series: Vec<TimeSeries>,
}

#[derive(Clone, Message)]
pub struct TimeSeries {
    #[prost(message, repeated, tag = 1)]
    labels: Vec<Label>,
    #[prost(message, repeated, tag = 2)]
    samples: Vec<Sample>,
}

#[derive(Clone, Message)]
struct Label {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(string, tag = 2)]
    value: String,
}

#[derive(Clone, Message)]
struct Sample {
    #[prost(double, tag = 1)]
    value: f64,
    #[prost(int64, tag = 2)]
    millisecond: i64,
}

impl TimeSeries {
    /// `samples` are Unix times with their values.
    pub fn new(name: &str, labels: &[(&str, &str)], samples: impl Iterator<Item = (i64, f64)>) -> Self {
        let sorted: BTreeMap<_, _> = labels.iter().copied().chain([("__name__", name)]).collect();
        Self {
            labels: sorted.into_iter().map(|(name, value)| Label { name: name.into(), value: value.into() }).collect(),
            samples: samples.map(|(second, value)| Sample { value, millisecond: second * 1_000 }).collect(),
        }
    }
}

impl Cluster {
    pub fn write(&self, series: Vec<TimeSeries>) {
        self.write_to(&self.prometheus, series);
    }

    pub fn write_to(&self, base: &str, series: Vec<TimeSeries>) {
        let body = snap::raw::Encoder::new().compress_vec(&WriteRequest { series }.encode_to_vec()).unwrap();
        let url = format!("{base}/api/v1/write");
        run(self.command("curl").args(["-fsS", "-H", "Content-Encoding: snappy", "--data-binary", "@-", &url]), &body)
            .unwrap();
    }
}

fn timed<'a>(history: &'a History, series: &'a Series) -> impl Iterator<Item = (i64, f64)> + 'a {
    series.samples().map(|(tick, value)| (history.grid.second(tick), f64::from(value)))
}

/// Generated VMs, with a sample every five minutes up to now.
pub fn generated(vms: usize, days: i64) -> History {
    example::fleet(vms, Span::from_minutes(5), Span::from_days(days), Timestamp::now().as_second())
}

/// Each load as a gauge `vm_<load>{fleet, vm}`.
pub fn gauges(history: &History, fleet: &str) -> Vec<TimeSeries> {
    let series = history
        .vms
        .iter()
        .flat_map(|(vm, series)| series.iter().zip(&history.loads).map(move |(series, load)| (vm, series, load)));
    let gauge = |(vm, series, load): (&String, _, &vmforecast::history::Load)| {
        TimeSeries::new(&format!("vm_{}", load.name), &[("fleet", fleet), ("vm", vm)], timed(history, series))
    };
    series.map(gauge).collect()
}

/// One VM's CPU and memory as node_exporter reports them.
pub fn node_exporter(history: &History, vm: &[Series], job: &str, instance: &str) -> Vec<TimeSeries> {
    const MEMORY: f64 = 8e9;
    let (labels, step) = ([("job", job), ("instance", instance)], history.grid.step.seconds() as f64);
    let counter = |mode, share: fn(f64) -> f64| {
        let seconds = timed(history, &vm[0]).scan(0.0, |sum, (second, cpu)| {
            *sum += share(cpu) * step;
            Some((second, *sum))
        });
        TimeSeries::new("node_cpu_seconds_total", &[&labels[..], &[("cpu", "0"), ("mode", mode)]].concat(), seconds)
    };
    let gauge = |name, bytes: fn(f64) -> f64| {
        TimeSeries::new(name, &labels, timed(history, &vm[1]).map(|(second, used)| (second, bytes(used))))
    };
    vec![
        counter("user", |cpu| cpu),
        counter("idle", |cpu| 1.0 - cpu),
        gauge("node_memory_MemTotal_bytes", |_| MEMORY),
        gauge("node_memory_MemAvailable_bytes", |used| MEMORY * (1.0 - used)),
    ]
}
