//! Which VMs and loads have no forecast and why, and what else is wrong with the data.

use std::collections::BTreeSet;

use super::status::{Finding, FindingReason};
use crate::history::Series;
use crate::source::{Fault, Flaw, Reading};

#[derive(Clone, Debug)]
pub struct Findings {
    pub skipped: Vec<Finding>,
    pub warnings: Vec<Finding>,
}

impl Findings {
    /// `expected` are VMs that were asked for by name.
    pub fn of(reading: &Reading, expected: &BTreeSet<String>) -> Self {
        let history = &reading.history;
        let origin = history.origin().unwrap_or_default();
        let faulty = reading.faults.keys().map(|fault| &fault.vm);
        let absent = vec![Series::default(); history.loads.len()];
        let unread = |message| Finding { name: "*".into(), load: None, reason: FindingReason::UnreadHistory, message };
        let mut findings = Self { skipped: Vec::new(), warnings: reading.unread.iter().cloned().map(unread).collect() };
        for name in history.vms.keys().chain(expected).chain(faulty).collect::<BTreeSet<_>>() {
            let mut skipped = Vec::new();
            for (load, series) in history.loads.iter().zip(history.vms.get(name).unwrap_or(&absent)) {
                let finding =
                    |reason, message| Finding { name: name.clone(), load: Some(load.name.clone()), reason, message };
                let fault = |flaw| Fault { vm: name.clone(), load: load.name.clone(), flaw };
                let faults = reading.faults.range(fault(Flaw::Ambiguous)..=fault(Flaw::Counter));
                let mut faults = faults.map(|(fault, detail)| finding(reason_for(fault.flaw), detail.clone()));
                if series.current(origin).is_some() {
                    findings.warnings.extend(faults);
                } else if series.is_empty() {
                    skipped.push(
                        faults.next().unwrap_or_else(|| finding(FindingReason::NoSamples, "there is no sample".into())),
                    );
                } else {
                    let message = format!("the last sample is from {}", history.grid.time(series.ticks().end - 1));
                    skipped.push(faults.next().unwrap_or_else(|| finding(FindingReason::NoRecentSamples, message)));
                }
            }
            if skipped.len() == history.loads.len() && skipped.iter().all(|load| load.reason == skipped[0].reason) {
                skipped.truncate(1);
                skipped.iter_mut().for_each(|vm| vm.load = None);
            }
            findings.skipped.extend(skipped);
        }
        // VMs that merely left come last, so that a cut list still shows the faults.
        findings.skipped.sort_by_key(|finding| finding.reason == FindingReason::NoRecentSamples);
        findings
    }
}

fn reason_for(flaw: Flaw) -> FindingReason {
    match flaw {
        Flaw::Ambiguous => FindingReason::AmbiguousSeries,
        Flaw::WrongUnit => FindingReason::WrongUnit,
        Flaw::StrayValues => FindingReason::StrayValues,
        Flaw::Counter => FindingReason::BareCounter,
    }
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let load = self.load.as_ref().map(|load| format!("{load} of ")).unwrap_or_default();
        write!(f, "{load}{}: {}", self.name.escape_debug(), self.message)
    }
}
