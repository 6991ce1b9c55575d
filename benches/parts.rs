//! Times the parts that the command line can't show alone, on one thread, and prints JSON for
//! `speed.py`. The argument is a folder of CSV files.

use std::hint::black_box;
use std::path::PathBuf;
use std::time::Instant;

use serde_json::json;
use vmforecast::api::{Plan, Spec};
use vmforecast::forecast::{Method, Model, Settings, Workplace, dependence, mic, per_vm_architecture};
use vmforecast::history::example;
use vmforecast::history::{History, Load, Span};
use vmforecast::source::files::{Files, Hints};
use vmforecast::source::{Reading, prometheus};

/// The fastest of a few runs, in seconds.
fn time<T>(runs: usize, mut work: impl FnMut() -> T) -> f64 {
    let once = |_| {
        let started = Instant::now();
        black_box(work());
        started.elapsed().as_secs_f64()
    };
    (0..runs).map(once).fold(f64::MAX, f64::min)
}

fn fleet(vms: usize, days: i64) -> History {
    example::fleet(vms, Span::from_minutes(5), Span::from_days(days), example::END)
}

/// The share of one VM's training that goes to Φ. The total is trained too, so there are two runs.
fn phi_share(loads: usize, plan: &Plan) -> f64 {
    let source = fleet(loads / 2, 14);
    let mut history = History::new(source.grid, (0..loads).map(|load| Load::named(&load.to_string())).collect());
    history.vms.insert("vm".into(), source.vms.into_values().flatten().collect());
    let (vm, settings) = (&history.vms["vm"], Settings { method: Method::PerVm, ..plan.settings.clone() });
    let window =
        |sample, values: &mut Vec<f32>| vm.iter().for_each(|series| values.extend(&series.values()[sample..][..8]));
    let phi = time(3, || dependence(4_032 * 4 / 5, 8, window));
    2.0 * phi / time(1, || Model::train(&history, &settings, None, &Workplace::default()).unwrap())
}

/// Bytes a second of a reply with 500 VMs and two days, with as many digits as Prometheus writes.
fn decoding_rate(plan: &Plan) -> f64 {
    let history = fleet(500, 2);
    let streams = history.vms.iter().map(|(name, vm)| {
        let values: Vec<_> =
            vm[0].samples().map(|(tick, value)| (history.grid.second(tick), f64::from(value).to_string())).collect();
        json!({"metric": {"instance": name}, "values": values})
    });
    let body = json!({"status": "success", "data": {"resultType": "matrix", "result": streams.collect::<Vec<_>>()}})
        .to_string();
    let decode = || {
        let mut reading = Reading::new(History::new(history.grid, plan.selection.loads()));
        prometheus::decode(body.as_bytes(), &plan.selection, 0, history.ticks().unwrap(), &mut reading).unwrap();
        assert_eq!(reading.history.size() * 2, history.size());
    };
    body.len() as f64 / time(5, decode)
}

fn main() {
    let Some(folder) = std::env::args().nth(1).map(PathBuf::from).filter(|folder| folder.is_dir()) else {
        return eprintln!("`make bench` runs this with a folder of CSV files");
    };
    rayon::ThreadPoolBuilder::new().num_threads(1).build_global().unwrap();
    let plan = Plan::new(&Spec::default()).unwrap();
    let bytes: u64 = std::fs::read_dir(&folder).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum();
    let read =
        || Files::open(std::slice::from_ref(&folder)).unwrap().read(&Hints::default(), None).unwrap().history.size();
    let pair =
        fleet(1, 1).vms.into_values().flatten().map(|series| series.values()[..228].to_vec()).collect::<Vec<_>>();
    let figures = json!({
        "peak_flops": (0..5).map(|_| vmforecast::nn::peak_flops()).fold(0.0, f64::max),
        "flops_per_sample": per_vm_architecture(2, 8, 1).training_flops(),
        "phi_share": {"2": phi_share(2, &plan), "8": phi_share(8, &plan)},
        "mic_seconds": time(50, || mic(&pair[0], &pair[1])),
        "mic_series": pair,
        "csv_rate": bytes as f64 / time(3, read),
        "csv_values": read(),
        "decoding_rate": decoding_rate(&plan),
    });
    println!("{figures}");
}
