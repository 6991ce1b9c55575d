//! Which load or VM a header, a metric's name or a file's name means.

use std::collections::BTreeSet;

use super::measure::Measure;
use super::{Hints, Unit};
use crate::history::Load;

/// A guest's own name comes before that of the host which reports it.
pub const VM_NAMES: [&str; 18] = [
    "vm",
    "vm_name",
    "vm_id",
    "domain",
    "guest",
    "entity",
    "computer",
    "instance",
    "instance_id",
    "host",
    "hostname",
    "host_name",
    "server",
    "machine",
    "resource_name",
    "resource_id",
    "series",
    "name",
];

const PERCENT_WORDS: [&str; 3] = ["percent", "percentage", "pct"];
const USAGE_WORDS: [&str; 7] = ["usage", "used", "utilization", "utilisation", "util", "busy", "ratio"];

/// With one of these, a name is of something else than the load that it mentions.
const OPPOSITE_WORDS: [&str; 7] = ["idle", "free", "available", "avail", "steal", "iowait", "unused"];
/// With one of these, it is of a part of that load, or another measure of it.
const PART_WORDS: [&str; 12] =
    ["read", "reads", "write", "writes", "written", "rx", "tx", "received", "transmitted", "sent", "iops", "latency"];

/// `InstanceId` is `instance_id`, and `_time` is `time`.
pub fn same_name(plain: &str, name: &str) -> bool {
    plain.chars().filter(|&c| c != '_').eq(name.chars().filter(|&c| c != '_'))
}

/// As [`plain`], but `CPU (% idle)` is `cpu_idle`.
fn load_name(header: &str) -> String {
    let bracketed = header.find(['[', '(']).map_or(Vec::new(), |start| words(&header[start..]));
    let opposites = bracketed.into_iter().filter(|word| OPPOSITE_WORDS.contains(&&**word));
    [plain(header)].into_iter().chain(opposites).collect::<Vec<_>>().join("_")
}

/// `CPU [%]` is `cpu`, and `VM name` is `vm_name`.
pub fn plain(name: &str) -> String {
    let name = name.split(['[', '(']).next().unwrap_or_default().replace('%', "");
    name.to_lowercase().split_whitespace().collect::<Vec<_>>().join("_").trim_end_matches('_').to_owned()
}

fn words(text: &str) -> Vec<String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

pub fn says_percent(text: &str) -> bool {
    text.contains('%') || words(text).iter().any(|word| PERCENT_WORDS.contains(&&**word))
}

pub fn usual_load(word: &str) -> Option<&'static str> {
    match word {
        "mem" | "ram" => Some("memory"),
        _ => ["cpu", "memory", "disk", "network"].into_iter().find(|load| *load == word),
    }
}

/// `cpu-worker-1` does not.
pub fn mentions_a_load(text: &str) -> bool {
    words(text).iter().any(|word| usual_load(word).is_some())
        && !(text.contains('-') && text.ends_with(char::is_numeric))
}

/// Such as `web-1`, `db.example`, `10.0.0.5:9100` or `{instance="a"}`.
pub fn looks_like_a_vm(text: &str) -> bool {
    text.contains('{') || !mentions_a_load(text) && (text.contains(['.', ':', '-']) || text.ends_with(char::is_numeric))
}

/// The VMs in some series' names: a label that tells them all apart, or else the names themselves.
pub fn vms_in<'a>(series: &[&'a str], label: Option<&str>) -> Vec<&'a str> {
    let value = |series: &'a str, label: &str| {
        let mut pairs = series.split(['{', ',', '}']).filter_map(|pair| pair.split_once('='));
        pairs.find(|pair| pair.0.trim() == label).map(|pair| pair.1.trim().trim_matches('"'))
    };
    let by = |label| series.iter().map(|series| value(series, label)).collect::<Option<Vec<_>>>();
    let distinct = |names: &Vec<&str>| BTreeSet::from_iter(names).len() == series.len();
    label.and_then(by).or_else(|| VM_NAMES.into_iter().filter_map(by).find(distinct)).unwrap_or_else(|| series.to_vec())
}

#[derive(Clone, Debug)]
pub struct Named {
    pub load: Load,
    /// The values are to be divided by 100.
    pub percent: bool,
    pub measure: Option<Measure>,
}

impl Hints {
    /// A load by its own name, unless it is not wanted. `spelling` may give its unit.
    pub(super) fn named(&self, name: &str, spelling: &str) -> Option<Named> {
        let load = self.bounded(match &self.loads {
            Some(wanted) => wanted.iter().find(|load| plain(&load.name) == plain(name))?.clone(),
            None => Load::named(name),
        });
        let spelled = says_percent(spelling) && load.max == Some(1.0);
        let percent = self.unit(&load.name).map_or(spelled, |unit| unit == Unit::Percent);
        Some(Named { load, percent, measure: Measure::in_brackets(spelling) })
    }

    /// The load that a header means. `CPU usage [%]` is `cpu`, unless that name is asked for or `taken`.
    pub(super) fn load_of(&self, header: &str, taken: impl Fn(&str) -> bool) -> Option<Named> {
        let mut rest = words(header);
        rest.retain(|word| !USAGE_WORDS.contains(&&**word) && !PERCENT_WORDS.contains(&&**word));
        // Such as `CPUUtilization`.
        let joined = |word: &str| USAGE_WORDS.iter().find_map(|usage| usual_load(word.strip_suffix(usage)?));
        let usual = if let [word] = &rest[..] { usual_load(word).or_else(|| joined(word)) } else { None };
        let usual = usual.filter(|name| !taken(name)).and_then(|name| self.named(name, header));
        match (self.named(&load_name(header), header), usual) {
            // Unless it is asked for, only a percentage is sure to be the ratio that `cpu` stands for.
            (_, Some(usual)) if self.loads.is_none() && usual.percent => Some(usual),
            (own, usual) => own.or(usual),
        }
    }

    /// The load that a long table's or a saved reply's metric means.
    pub(super) fn load_of_metric(&self, metric: &str) -> Option<Named> {
        match self.columns.iter().find(|(_, name)| name.eq_ignore_ascii_case(metric)) {
            Some((load, _)) => self.named(load, metric),
            None => self.load_of(metric, |_| false).filter(|_| self.columns.is_empty() || self.loads.is_some()),
        }
    }

    /// The one load of a file that is called `title`.
    pub(super) fn load_titled(&self, title: &str) -> Option<Named> {
        let (words, own) = (words(title), || self.named(&load_name(title), title));
        let has = |some: &[&str]| words.iter().any(|word| some.contains(&&**word));
        match (words.iter().find_map(|word| usual_load(word)), self.loads.as_deref()) {
            (Some(_), _) if has(&OPPOSITE_WORDS) => own(),
            (Some(_), None) if has(&PART_WORDS) => own(),
            (Some(usual), None) => self.named(usual, title),
            (Some(usual), Some(_)) => own().or_else(|| self.named(usual, title)),
            (None, Some([only])) => self.named(&only.name, title),
            (None, _) => own(),
        }
    }
}
