//! From a range query's JSON to series on the grid.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use serde::Deserialize;

use super::{Error, Selection};
use crate::history::{Series, Tick};
use crate::source::{Flaw, Reading};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply<'a> {
    #[serde(borrow)]
    data: Data<'a>,
    #[serde(default)]
    warnings: Vec<String>,
    #[serde(default)]
    is_partial: bool,
}

#[derive(Deserialize)]
struct Data<'a> {
    #[serde(borrow)]
    result: Vec<Stream<'a>>,
}

type Labels<'a> = BTreeMap<Cow<'a, str>, Cow<'a, str>>;

#[derive(Deserialize)]
struct Stream<'a> {
    #[serde(borrow)]
    metric: Labels<'a>,
    /// Absent for native histograms.
    #[serde(default)]
    values: Vec<Point>,
}

/// A Unix time and its value, which is NaN unless it is a finite number.
#[derive(Deserialize)]
#[serde(from = "(f64, &str)")]
struct Point(u32, f32);

impl From<(f64, &str)> for Point {
    fn from((second, value): (f64, &str)) -> Self {
        let value = fast_float2::parse::<f64, _>(value).map_or(f32::NAN, |value| value as f32);
        Self((second + 0.5) as u32, if value.is_finite() { value } else { f32::NAN })
    }
}

/// Adds the answer for the selection's `load`-th query, over `ticks`, to a reading.
pub fn decode(
    body: &[u8],
    selection: &Selection,
    load: usize,
    ticks: Range<Tick>,
    reading: &mut Reading,
) -> Result<(), Error> {
    let (query, grid) = (&selection.queries[load], reading.history.grid);
    let name = || query.load.name.clone();
    // serde's own message can quote the body.
    let reply: Reply = serde_json::from_slice(body).map_err(|error| {
        let cause = if error.is_eof() {
            "it is cut off".into()
        } else {
            format!("unexpected text at column {}", error.column())
        };
        Error::Malformed { load: name(), cause }
    })?;
    if reply.is_partial || reply.warnings.iter().any(|warning| !warning.starts_with("PromQL info")) {
        return Err(Error::Partial { load: name() });
    }

    let mut by_vm = BTreeMap::<&str, Vec<&Stream>>::new();
    for stream in &reply.data.result {
        if let Some(vm) = stream.metric.get(query.vm_label.as_str()).filter(|vm| !vm.is_empty()) {
            by_vm.entry(vm).or_default().push(stream);
        }
    }
    if let Some(stream) = reply.data.result.first().filter(|_| by_vm.is_empty()) {
        let found = format!("{:?}", stream.metric.keys().take(20).collect::<Vec<_>>());
        return Err(Error::NoVmLabel { load: name(), label: query.vm_label.clone(), found });
    }

    let mut samples = Vec::new();
    for (vm, mut streams) in by_vm {
        // A load's own query can't be given the matchers, so its answer is held to them.
        let matches = |(label, value): (&String, &String), stream: &Stream| {
            stream.metric.get(label.as_str()).is_none_or(|own| own == value)
        };
        streams.retain(|stream| selection.match_labels.iter().all(|matcher| matches(matcher, stream)));
        if streams.is_empty() || !selection.names.is_empty() && !selection.names.contains(vm) {
            continue;
        }
        samples.clear();
        let points = streams.iter().flat_map(|stream| &stream.values).filter(|point| !point.1.is_nan());
        samples.extend(
            points
                .map(|point| (grid.place(point.0.into(), grid.step), point.1))
                .filter(|(tick, _)| ticks.contains(tick)),
        );
        samples.sort_by_key(|sample| sample.0);
        // Series that follow one another, as after a migration, are one VM's. Those that overlap are not.
        if streams.len() > 1 && samples.array_windows().any(|[a, b]| a.0 == b.0) {
            samples = samples.chunk_by(|a, b| a.0 == b.0).filter(|same| same.len() == 1).map(|same| same[0]).collect();
            reading.note(vm, load, Flaw::Ambiguous, || {
                let (count, labels, id) = (streams.len(), differing_labels(&streams), &query.vm_label);
                format!("{count} series differ in {labels}; aggregate them, as in avg by ({id}) (...)")
            });
        }
        if is_counter(streams[0]) {
            reading.note(vm, load, Flaw::Counter, || "the query is a bare counter; wrap it in rate(...[5m])".into());
        }
        reading.history.vm_mut(vm)[load] = Series::from_sorted(&samples);
    }
    Ok(())
}

fn differing_labels(streams: &[&Stream]) -> String {
    let mut labels: Vec<&str> = streams.iter().flat_map(|stream| stream.metric.keys()).map(AsRef::as_ref).collect();
    labels.sort_unstable();
    labels.dedup();
    labels.retain(|&label| streams.iter().any(|stream| stream.metric.get(label) != streams[0].metric.get(label)));
    labels.join(", ")
}

/// Functions drop a metric's name, so a name that is left means a bare selector.
fn is_counter(stream: &Stream) -> bool {
    let rises = || stream.values.array_windows().filter(|[a, b]| b.1 > a.1).count();
    stream.metric.get("__name__").is_some_and(|name| name.ends_with("_total"))
        && 3 * (rises() + 1) > 2 * stream.values.len()
}
