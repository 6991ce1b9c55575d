//! What a user can say about a file that does not say it itself.

use jiff::tz::TimeZone;

use crate::history::Load;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Percent,
    Ratio,
    /// Cores, bytes or the like, with no upper bound.
    Amount,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
    /// With a year of two digits. One of four is always known.
    YearFirst,
}

impl DateOrder {
    pub(super) fn first(self) -> &'static str {
        match self {
            Self::DayFirst => "day",
            Self::MonthFirst => "month",
            Self::YearFirst => "year",
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Hints {
    /// The loads to read. By default, all.
    pub loads: Option<Vec<Load>>,
    pub time_column: Option<String>,
    /// In a saved reply, the label.
    pub vm_column: Option<String>,
    pub metric_column: Option<String>,
    pub value_column: Option<String>,
    /// Whether the headers name VMs, and not loads.
    pub columns_are_vms: Option<bool>,
    /// A load's name with a header. Several for one load are added up.
    pub columns: Vec<(String, String)>,
    /// A load's name with the header that it is divided by.
    pub capacities: Vec<(String, String)>,
    pub units: Vec<(String, Unit)>,
    pub date_order: Option<DateOrder>,
    pub time_zone: Option<TimeZone>,
    pub decimal_comma: Option<bool>,
}

impl Hints {
    pub(super) fn unit(&self, load: &str) -> Option<Unit> {
        self.units.iter().find(|(name, _)| name.eq_ignore_ascii_case(load)).map(|(_, unit)| *unit)
    }

    /// The load with the bounds of its unit.
    pub(super) fn bounded(&self, load: Load) -> Load {
        match self.unit(&load.name) {
            Some(Unit::Amount) => Load { max: None, ..load },
            Some(Unit::Percent | Unit::Ratio) => Load { max: Some(1.0), ..load },
            None => load,
        }
    }
}
