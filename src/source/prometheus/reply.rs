//! From a range query's JSON to series on the grid.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::Deserialize;

use super::{Error, Selection, Twins};
use crate::history::{Grid, Series, Tick};
use crate::source::{Flaw, Reading};

const MOST_LABELS: usize = 1_000_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply<'a> {
    #[serde(borrow)]
    data: Data<'a>,
    #[serde(default)]
    warnings: Vec<Warning>,
    #[serde(default)]
    is_partial: bool,
}

/// Its text is not kept.
#[derive(Deserialize)]
#[serde(from = "Cow<str>")]
struct Warning {
    is_harmless: bool,
}

impl From<Cow<'_, str>> for Warning {
    fn from(text: Cow<str>) -> Self {
        Self { is_harmless: text.starts_with("PromQL info") }
    }
}

#[derive(Deserialize)]
struct Data<'a> {
    #[serde(borrow)]
    result: Vec<Stream<'a>>,
}

type Labels<'a> = BTreeMap<Cow<'a, str>, Cow<'a, str>>;

#[derive(Deserialize)]
pub struct Stream<'a> {
    #[serde(borrow)]
    pub metric: Labels<'a>,
    /// Absent for native histograms.
    #[serde(default)]
    pub values: Vec<Point>,
}

impl Stream<'_> {
    pub fn label(&self, name: &str) -> Option<&str> {
        self.metric.get(name).map(AsRef::as_ref).filter(|value| !value.is_empty())
    }
}

/// A Unix time and its value, which is NaN unless it is a finite number.
#[derive(Deserialize)]
#[serde(from = "(f64, &str)")]
pub struct Point(pub u32, pub f32);

impl From<(f64, &str)> for Point {
    fn from((second, value): (f64, &str)) -> Self {
        let value = fast_float2::parse::<f64, _>(value).map_or(f32::NAN, |value| value as f32);
        Self((second + 0.5) as u32, if value.is_finite() { value } else { f32::NAN })
    }
}

/// A series and a label take far more memory than their JSON, in which the one has two braces and the other a colon.
pub(super) fn check_size(body: &[u8], most_series: usize) -> Result<(), Error> {
    let count = |sought: u8| body.iter().filter(|&&byte| byte == sought).count();
    if count(b'{').saturating_sub(2) / 2 > most_series || count(b':') > MOST_LABELS {
        return Err(Error::TooManySeries { most: most_series });
    }
    Ok(())
}

/// The series of a whole answer.
pub fn streams<'a>(body: &'a [u8], load: &str) -> Result<Vec<Stream<'a>>, Error> {
    // serde's own message can quote the body.
    let reply: Reply = serde_json::from_slice(body).map_err(|error| {
        let cause = if error.is_eof() {
            "it is cut off".into()
        } else {
            format!("unexpected text at column {}", error.column())
        };
        Error::Malformed { load: load.to_owned(), cause }
    })?;
    let partial = reply.is_partial || reply.warnings.iter().any(|warning| !warning.is_harmless);
    if partial { Err(Error::Partial { load: load.to_owned() }) } else { Ok(reply.data.result) }
}

fn by_vm<'a>(streams: &'a [Stream<'a>], labels: &[String]) -> BTreeMap<String, Vec<&'a Stream<'a>>> {
    let mut by_vm = BTreeMap::<String, Vec<&Stream>>::new();
    for stream in streams {
        if let Some(values) = labels.iter().map(|label| stream.label(label)).collect::<Option<Vec<_>>>() {
            by_vm.entry(values.join("/")).or_default().push(stream);
        }
    }
    by_vm
}

/// A name that several machines had at once.
pub(super) struct SharedName {
    pub vm: String,
    pub ticks: Vec<Range<Tick>>,
    pub detail: String,
}

pub(super) fn decode_twins(body: &[u8], twins: &Twins, grid: Grid) -> Result<Vec<SharedName>, Error> {
    let shared = |(vm, streams): (String, Vec<&Stream>)| {
        let points = streams.iter().flat_map(|stream| &stream.values);
        let ticks: BTreeSet<Tick> = points.map(|point| grid.place(point.0.into(), grid.step)).collect();
        let (ticks, lag) = (Vec::from_iter(ticks), grid.steps_in(twins.lag) as Tick);
        let detail = format!(
            "{} machines that differ in {} have this name; add the label that tells them apart to targets.nameLabels, \
             or to prometheus.replicaLabels if they are one",
            streams.len(),
            differing_labels(&streams)
        );
        let runs = ticks.chunk_by(|a, b| a + 1 == *b).map(|run| run[0] - lag..run[run.len() - 1] + 1);
        SharedName { vm, ticks: runs.collect(), detail }
    };
    Ok(by_vm(&streams(body, "the VMs' names")?, &twins.vm_labels).into_iter().map(shared).collect())
}

/// Adds the answer for the selection's `load`-th query, over `ticks`, to a reading. Returns how
/// many series it had.
pub fn decode(
    body: &[u8],
    selection: &Selection,
    load: usize,
    ticks: Range<Tick>,
    reading: &mut Reading,
) -> Result<usize, Error> {
    let (query, grid) = (&selection.queries[load], reading.history.grid);
    let all = streams(body, &query.load.name)?;
    let by_vm = by_vm(&all, &query.vm_labels);
    if let Some(stream) = all.first().filter(|_| by_vm.is_empty()) {
        let found = format!("{:.300}", format!("{:?}", stream.metric.keys().collect::<Vec<_>>()));
        return Err(Error::NoVmLabel { load: query.load.name.clone(), label: query.vm_labels.join(" and "), found });
    }

    let mut samples = Vec::new();
    for (ref vm, mut streams) in by_vm {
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
                let (count, labels, id) = (streams.len(), differing_labels(&streams), query.vm_labels.join(", "));
                format!("{count} series differ in {labels}; aggregate them, as in avg by ({id}) (...)")
            });
        }
        if is_counter(streams[0]) {
            reading.note(vm, load, Flaw::Counter, || "the query is a bare counter; wrap it in rate(...[5m])".into());
        }
        reading.history.vm_mut(vm)[load] = Series::from_sorted(&samples);
    }
    Ok(all.len())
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
