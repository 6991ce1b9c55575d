//! Which steps of a history have been fetched.

use std::ops::Range;

use crate::history::Tick;

/// A range that kept failing is tried again after this many steps.
const POSTPONED_STEPS: Tick = 72;

#[derive(Default)]
pub struct Coverage {
    /// From the oldest step that was fetched to the newest.
    pub span: Range<Tick>,
    /// What is still missing within that, the oldest first. None is empty.
    holes: Vec<Range<Tick>>,
    /// What counts as fetched until the span reaches `retry_at`.
    postponed: Vec<Range<Tick>>,
    retry_at: Tick,
}

impl Coverage {
    /// The newest range from `oldest` on that is still to be fetched.
    pub fn missing(&self, oldest: Tick) -> Range<Tick> {
        let hole = self.holes.last().filter(|hole| hole.end > oldest);
        hole.map_or(oldest..self.span.start, |hole| hole.start.max(oldest)..hole.end)
    }

    pub fn has_postponed(&self) -> bool {
        !self.postponed.is_empty()
    }

    /// The newest steps have been fetched, and those from `wanted` on should have been. Says whether
    /// postponed ranges have become due.
    pub fn advance(&mut self, wanted: Tick, fetched: Range<Tick>, oldest: Tick) -> bool {
        if self.span.is_empty() {
            self.span = fetched;
            return false;
        }
        self.holes.iter_mut().for_each(|hole| hole.end = hole.end.min(wanted));
        self.holes.push(wanted.max(self.span.start)..fetched.start);
        self.span = self.span.start.min(fetched.start)..fetched.end;
        let is_due = self.has_postponed() && self.retry_at <= self.span.end;
        if is_due {
            self.holes.append(&mut self.postponed);
            self.holes.sort_by_key(|hole| hole.end);
        }
        self.holes.retain(|hole| hole.start.max(oldest) < hole.end);
        is_due
    }

    /// The end of what was [`Self::missing`] has been fetched.
    pub fn fill(&mut self, ticks: Range<Tick>) {
        match self.holes.last_mut().filter(|hole| hole.end == ticks.end) {
            Some(hole) => hole.end = ticks.start,
            None => self.span.start = ticks.start,
        }
        self.holes.retain(|hole| !hole.is_empty());
    }

    pub fn postpone(&mut self, ticks: Range<Tick>) {
        self.retry_at = self.span.end + POSTPONED_STEPS;
        self.postponed.push(ticks);
    }
}
