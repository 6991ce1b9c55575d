//! Notices a column that tells VMs or loads apart, though it is not known as theirs. Its series would be merged.

use std::collections::{BTreeMap, BTreeSet};

use super::cells::{Row, cell};
use super::header::{Header, decoded, quoted};
use super::layout::{Layout, names_a_unit};
use super::numbers::{Number, Numbers};

/// Only the rows this near the first one's time are looked at. Every VM has some there, however the rows are sorted.
const NEAR_SECONDS: u64 = 12 * 3_600;
const MOST_BYTES: usize = 4 << 20;

type Text = Vec<u8>;

pub struct Strangers<'a> {
    header: &'a Header,
    layout: &'a Layout,
    /// The first row's time, and its columns of text or of identifiers.
    first: Option<(i64, Vec<usize>)>,
    /// By series: each row's time, and its cells in those columns.
    rows: BTreeMap<Text, Vec<(i64, Vec<Text>)>>,
    bytes: usize,
}

impl<'a> Strangers<'a> {
    pub fn new(header: &'a Header, layout: &'a Layout) -> Self {
        Self { header, layout, first: None, rows: BTreeMap::new(), bytes: 0 }
    }

    #[inline]
    pub fn add(&mut self, row: &Row) {
        let (first, columns) = self.first.get_or_insert_with(|| (row.second, labels(self.header, row)));
        if !columns.is_empty() && first.abs_diff(row.second) <= NEAR_SECONDS && self.bytes < MOST_BYTES {
            self.bytes += row.record.as_slice().len();
            let cells = columns.iter().map(|&index| cell(row.record, index).to_vec()).collect();
            self.rows.entry(self.layout.series(row.record)).or_default().push((row.second, cells));
        }
    }

    /// A VM's host or state changes now and then. Only several VMs take turns from row to row.
    pub fn check(mut self) -> Result<(), String> {
        self.rows.values_mut().for_each(|rows| rows.sort());
        let count: usize = self.rows.values().map(|rows| rows.len() - 1).sum();
        for (place, &index) in self.first.iter().flat_map(|first| &first.1).enumerate() {
            let pairs = self.rows.values().flat_map(|rows| rows.windows(2));
            // The first row may just have had a stray value among numbers.
            let is_turn = |[a, b]: &[&Text; 2]| a != b && is_label(&self.header.cells[index], b);
            let turns: Vec<_> = pairs.map(|pair| [0, 1].map(|at| &pair[at].1[place])).filter(is_turn).collect();
            let distinct = BTreeSet::from_iter(turns.iter().flatten()).len();
            if 5 * turns.len() > 4 * count && distinct <= turns.len() {
                let ([a, b], name) = (turns[0].map(|text| quoted(&decoded(text))), quoted(&self.header.cells[index]));
                return Err(format!(
                    "the column {name} takes turns between {a} and {b} within one series; pass --vm-column {name} \
                     or --metric-column {name} if it names VMs or loads, or else --columns-are loads"
                ));
            }
        }
        Ok(())
    }
}

/// Text, or a number under a header such as `InstanceId`.
fn is_label(name: &str, cell: &[u8]) -> bool {
    let is_identifier = ["Id", "ID", "_id", " id"].iter().any(|ending| name.ends_with(ending))
        || ["id", "itemid", "hostid"].contains(&name);
    is_identifier || matches!(Numbers { decimal_comma: None, doubts_points: false }.read(cell), Number::Stray)
}

fn labels(header: &Header, row: &Row) -> Vec<usize> {
    let others = (0..header.cells.len()).filter(|&index| ![Some(header.time), header.date].contains(&Some(index)));
    others
        .filter(|&index| !names_a_unit(&header.cells[index]) && is_label(&header.cells[index], cell(row.record, index)))
        .collect()
}
