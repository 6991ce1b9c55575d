//! The JSON that Prometheus answers a range query with.

use std::collections::BTreeSet;
use std::io::Read;

use super::names::{VM_NAMES, usual_load};
use super::sheet::Sheet;
use super::{Hints, Stop};
use crate::source::prometheus::{Error, Stream, streams};

const MOST_BYTES: u64 = 512 << 20;

/// Each series counts as a line.
pub fn read(text: impl Read, file_name: &str, hints: &Hints) -> Result<Sheet, Stop> {
    let mut body = Vec::new();
    if text.take(MOST_BYTES).read_to_end(&mut body)? as u64 == MOST_BYTES {
        return Err(Stop::Problem("it holds over 512 MiB of JSON; save fewer VMs or days in each file".into()));
    }
    let streams = streams(&body, file_name).map_err(|error| match error {
        Error::Malformed { .. } => {
            "it is not an answer of Prometheus's /api/v1/query_range; save other data as CSV".into()
        }
        refusal => refusal.to_string(),
    })?;
    if streams.iter().all(|stream| stream.values.is_empty()) {
        return Err(Stop::Problem("it holds no range of samples; save an answer of /api/v1/query_range".into()));
    }
    let (label, others) = vm_label(&streams, hints)?;
    let metrics: BTreeSet<&str> = streams.iter().filter_map(|stream| stream.label("__name__")).collect();
    let mut sheet = Sheet::default();
    sheet.columns =
        format!("{:.400}", metrics.iter().copied().collect::<Vec<_>>().join(", ").escape_debug().to_string());
    sheet.series_labels = Some(format!("{others:.300}"));
    for (stream, number) in streams.iter().zip(1..) {
        let is_another_load = stream.label("__name__").and_then(usual_load).is_some();
        let by_metric = stream.label("__name__").and_then(|metric| hints.load_of_metric(metric));
        let named =
            by_metric.or_else(|| hints.load_titled(file_name).filter(|_| metrics.len() <= 1 && !is_another_load));
        let Some(named) = named else { continue };
        let (load, vm) = (sheet.load(&named.load)?, label.map_or(Some(file_name), |label| stream.label(label)));
        for point in &stream.values {
            sheet.start_row(vm.unwrap_or_default().as_bytes(), load..load + 1, point.0.into(), number)?;
            sheet.push(f64::from(point.1) / if named.percent { 100.0 } else { 1.0 });
        }
    }
    Ok(sheet)
}

/// A label that every series has and that usually names a VM, or else the only one that varies.
/// The other labels that vary come with it.
fn vm_label<'a>(streams: &'a [Stream], hints: &'a Hints) -> Result<(Option<&'a str>, String), String> {
    let everywhere = |label: &&str| streams.iter().all(|stream| stream.label(label).is_some());
    let labels: Vec<&str> = streams[0].metric.keys().map(AsRef::as_ref).filter(|label| *label != "__name__").collect();
    let varies = |label: &&str| streams.iter().any(|stream| stream.label(label) != streams[0].label(label));
    let varying: Vec<&str> = labels.iter().copied().filter(varies).collect();
    let mut usual = VM_NAMES.into_iter().filter(everywhere);
    let label = match (hints.vm_column.as_deref(), usual.clone().find(varies).or(usual.next()), &varying[..]) {
        (Some(label), ..) | (None, Some(label), _) | (None, None, &[label]) if everywhere(&label) => Some(label),
        (None, None, []) => None,
        _ => return Err(format!("it is not clear which label names a VM; pass --vm-column with one of {labels:?}")),
    };
    let others = varying.into_iter().filter(|other| Some(*other) != label).collect::<Vec<_>>();
    Ok((label, others.join(", ").escape_debug().to_string()))
}
