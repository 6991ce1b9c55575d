//! The flags that say how to read a file.

use clap::{Args, ValueEnum};
use jiff::tz::TimeZone;

use super::pair;
use crate::history::Load;
use crate::source::files::{DateOrder, Hints, Unit, zone_named};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Columns {
    Vms,
    Loads,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Order {
    #[value(name = "day-first")]
    Day,
    #[value(name = "month-first")]
    Month,
    #[value(name = "year-first")]
    Year,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Mark {
    Point,
    Comma,
}

#[derive(Args)]
#[command(next_help_heading = "Files that need explaining")]
pub struct FileFlags {
    /// The column of the times, or DATE,CLOCK for two
    #[arg(long, value_name = "HEADER")]
    time_column: Option<String>,
    /// The column of the VMs' names, or their label in a saved reply
    #[arg(long, value_name = "HEADER")]
    vm_column: Option<String>,
    /// In a long table, the column that names the load
    #[arg(long, value_name = "HEADER")]
    metric_column: Option<String>,
    /// In a long table, the column of the values
    #[arg(long, value_name = "HEADER")]
    value_column: Option<String>,
    /// A load's column or metric. Repeat it for more loads, or to add up columns
    #[arg(long, value_name = "LOAD=HEADER", value_parser = pair)]
    column: Vec<(String, String)>,
    /// A column that a load is divided by, such as the memory installed
    #[arg(long, value_name = "LOAD=HEADER", value_parser = pair)]
    capacity: Vec<(String, String)>,
    /// percent, ratio, or amount for a load with no upper bound
    #[arg(long, value_name = "LOAD=UNIT", value_delimiter = ',', value_parser = unit)]
    unit: Vec<(String, Unit)>,
    /// What the headers name, in a table without a VM column
    #[arg(long, value_name = "WHAT")]
    columns_are: Option<Columns>,
    /// For dates such as 01/02/2027
    #[arg(long, value_name = "ORDER")]
    date_order: Option<Order>,
    /// For times without an offset, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = |name: &str| zone_named(name).ok_or("write it as Europe/Berlin, UTC or +02:00"), allow_hyphen_values = true)]
    time_zone: Option<TimeZone>,
    /// For numbers such as 1,234
    #[arg(long, value_name = "MARK")]
    decimal_mark: Option<Mark>,
}

fn unit(text: &str) -> Result<(String, Unit), &'static str> {
    let (load, unit) = pair(text)?;
    match unit.to_lowercase().as_str() {
        "percent" | "%" => Ok((load, Unit::Percent)),
        "ratio" => Ok((load, Unit::Ratio)),
        "amount" => Ok((load, Unit::Amount)),
        _ => Err("the unit must be percent, ratio or amount"),
    }
}

impl FileFlags {
    pub fn hints(&self, loads: Option<Vec<Load>>) -> Hints {
        Hints {
            loads,
            time_column: self.time_column.clone(),
            vm_column: self.vm_column.clone(),
            metric_column: self.metric_column.clone(),
            value_column: self.value_column.clone(),
            columns_are_vms: self.columns_are.map(|what| what == Columns::Vms),
            columns: self.column.clone(),
            capacities: self.capacity.clone(),
            units: self.unit.clone(),
            date_order: self.date_order.map(|order| match order {
                Order::Day => DateOrder::DayFirst,
                Order::Month => DateOrder::MonthFirst,
                Order::Year => DateOrder::YearFirst,
            }),
            time_zone: self.time_zone.clone(),
            decimal_comma: self.decimal_mark.map(|mark| mark == Mark::Comma),
        }
    }
}
