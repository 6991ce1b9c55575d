//! Which steps of a history have been fetched.

use std::collections::VecDeque;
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
    /// What nothing waits for any more, in the order in which it is tried again.
    postponed: VecDeque<Range<Tick>>,
    retry_at: Tick,
}

impl Coverage {
    /// The newest range from `oldest` on that is still to be fetched.
    pub fn missing(&self, oldest: Tick) -> Range<Tick> {
        let hole = self.holes.last().filter(|hole| hole.end > oldest);
        hole.map_or(oldest..self.span.start, |hole| hole.start.max(oldest)..hole.end)
    }

    /// How many of these steps lie in a hole or are postponed.
    pub fn lacks(&self, ticks: Range<Tick>) -> usize {
        let within = |own: &Range<Tick>| (own.start.max(ticks.start)..own.end.min(ticks.end)).count();
        self.holes.iter().chain(&self.postponed).map(within).sum()
    }

    /// The newest steps have been fetched, and those from `wanted` on should have been.
    pub fn advance(&mut self, wanted: Tick, fetched: Range<Tick>) {
        if self.span.is_empty() {
            self.span = fetched;
        } else {
            self.holes.iter_mut().for_each(|hole| hole.end = hole.end.min(wanted));
            self.holes.push(wanted.max(self.span.start)..fetched.start);
            self.holes.retain(|hole| !hole.is_empty());
            self.span = self.span.start.min(fetched.start)..fetched.end;
        }
    }

    /// The end of what was [`Self::missing`] has been fetched.
    pub fn fill(&mut self, ticks: Range<Tick>) {
        match self.holes.last_mut().filter(|hole| hole.end == ticks.end) {
            Some(hole) => hole.end = ticks.start,
            None => self.span.start = ticks.start,
        }
        self.holes.retain(|hole| !hole.is_empty());
    }

    /// The steps before `oldest` are no longer held.
    pub fn forget(&mut self, oldest: Tick) {
        self.span.start = self.span.start.max(oldest);
        self.holes.iter_mut().chain(&mut self.postponed).for_each(|own| own.start = own.start.max(oldest));
        self.holes.retain(|hole| !hole.is_empty());
        self.postponed.retain(|range| !range.is_empty());
    }

    /// The end of what was [`Self::missing`] can't be fetched now.
    pub fn postpone(&mut self, ticks: Range<Tick>) {
        self.fill(ticks.clone());
        self.postponed.push_back(ticks);
        self.retry_at = self.span.end + POSTPONED_STEPS;
    }

    pub fn has_postponed(&self) -> bool {
        !self.postponed.is_empty()
    }

    pub fn is_retry_due(&self) -> bool {
        self.has_postponed() && self.retry_at <= self.span.end
    }

    /// A postponed range to try. Unless [`Self::retried`] follows, all wait again, and it longest.
    pub fn retry(&mut self) -> Option<Range<Tick>> {
        let ticks = self.postponed.pop_front()?;
        self.postponed.push_back(ticks.clone());
        self.retry_at = self.span.end + POSTPONED_STEPS;
        Some(ticks)
    }

    /// The range from [`Self::retry`] has been fetched from `start` on.
    pub fn retried(&mut self, start: Tick) {
        if let Some(rest) = self.postponed.pop_back().map(|range| range.start..start).filter(|rest| !rest.is_empty()) {
            self.postponed.push_front(rest);
        }
        self.retry_at = self.span.end;
    }
}
