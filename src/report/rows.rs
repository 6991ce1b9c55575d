//! Forecasts as CSV, one row for each VM, load, origin and step.

use std::borrow::Cow;
use std::io::{Result, Write};

use jiff::Timestamp;

use crate::api::status::{LoadForecast, Source};
use crate::history::Span;

pub struct Rows<W: Write> {
    writer: csv::Writer<W>,
    step: Span,
}

/// Spreadsheets run a cell that starts like a formula, unless an apostrophe marks it as text.
fn as_text(text: &str) -> Cow<'_, str> {
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{text}").into() } else { text.into() }
}

impl<W: Write> Rows<W> {
    pub fn new(out: W, step: Span) -> Result<Self> {
        let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(out);
        writer
            .write_record(["vm", "load", "origin", "step", "mean", "p10", "p50", "p90", "time", "source", "method"])?;
        Ok(Self { writer, step })
    }

    pub fn write(
        &mut self,
        vm: &str,
        load: &str,
        origin: Timestamp,
        values: &LoadForecast,
        source: Source,
        method: &str,
    ) -> Result<()> {
        let LoadForecast { mean, p10, p50, p90, .. } = values;
        let (vm, load, shown_origin) = (as_text(vm), as_text(load), origin.to_string());
        for (index, step) in (0..mean.len()).zip(1..) {
            let time = origin + self.step.times(step).duration();
            let row = (
                &vm,
                &load,
                &shown_origin,
                step,
                mean[index],
                p10[index],
                p50[index],
                p90[index],
                time,
                source,
                method,
            );
            self.writer.serialize(row).map_err(|error| match error.into_kind() {
                csv::ErrorKind::Io(error) => error,
                other => std::io::Error::other(format!("{other:?}")),
            })?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.writer.flush()
    }
}
