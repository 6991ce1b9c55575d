//! A history that is kept up to date by fetching only what it lacks, the newest first.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;

use super::coverage::Coverage;
use super::fetch::{Fetch, Fetched};
use super::pace::{CHUNK, FIRST_CHUNK, Pace, TELLING_STEPS};
use super::reply::SharedName;
use super::{Client, Error, Selection};
use crate::history::{Grid, History, Series, Span, Tick};
use crate::source::{Fault, Flaw, Reading};

/// The newest steps are read again, since samples may still have been on their way.
const REREAD: Tick = 2;
/// An older range is left out once it has failed between this many reads of the newest steps that passed.
const MOST_STRIKES: u32 = 2;

/// Is asked before the history grows to so many values, and says why it may not.
pub type Room<'a> = &'a mut (dyn FnMut(usize) -> Result<(), String> + Send);

pub struct Feed {
    selection: Selection,
    span: Span,
    delay: Span,
    reading: Reading,
    coverage: Coverage,
    pace: Pace,
    /// The last read of an older range did not pass.
    is_stuck: bool,
    strikes: u32,
    /// The steps to leave out where the query next fails on what the series were. A long run of such is crossed ever faster.
    stride: Tick,
    /// Series that were in the wrong unit, with the tick until which that was seen. An idle VM's
    /// percentages look like ratios, so its next few steps prove nothing.
    distrusted: BTreeMap<Fault, (String, Tick)>,
}

impl Feed {
    /// Holds `span` of history, which ends at least `delay` before the present.
    pub fn new(selection: Selection, step: Span, span: Span, delay: Span) -> Self {
        Self {
            reading: Reading::new(History::new(Grid::aligned(step), selection.loads())),
            selection,
            span,
            delay,
            coverage: Coverage::default(),
            pace: Pace::default(),
            is_stuck: false,
            strikes: 0,
            stride: 1,
            distrusted: BTreeMap::new(),
        }
    }

    pub fn reading(&self) -> &Reading {
        &self.reading
    }

    pub fn into_reading(self) -> Reading {
        self.reading
    }

    /// From now on it holds a tenth less than it does, unless too little would be left.
    pub fn shorten(&mut self) -> bool {
        let held = self.reading.history.ticks().map_or(0, |ticks| ticks.end - ticks.start);
        if held > FIRST_CHUNK {
            self.span = self.grid().step.times(held * 9 / 10);
            self.reading.history.keep_last(self.span);
            let advice = "select fewer VMs, or give the operator more memory";
            self.reading.unread = Some((Tick::MAX, format!("only {} of history fit in memory; {advice}", self.span)));
        }
        held > FIRST_CHUNK
    }

    /// About how many values it will hold once nothing is missing.
    pub fn expected_size(&self) -> usize {
        let (history, oldest) = (&self.reading.history, self.coverage.span.start);
        // Unless the oldest steps so far were empty, there is likely more where they came from.
        match history.ticks().filter(|ticks| ticks.start <= oldest) {
            Some(ticks) => history.size() + history.size() / ticks.count() * (self.oldest_wanted()..oldest).count(),
            None => history.size(),
        }
    }

    /// What to tell a user whose queries found nothing.
    pub fn no_series(&self, client: &Client) -> String {
        let Selection { match_labels, names, queries, .. } = &self.selection;
        let mut wanted: Vec<String> =
            match_labels.iter().map(|(label, value)| format!(" with {label}={value:?}")).collect();
        wanted.extend((!names.is_empty()).then(|| " among targets.names".into()));
        let first = queries.first().map_or("", |query| &query.promql);
        let (url, wanted) = (&client.url, wanted.join(" and"));
        format!("Prometheus at {url} has no series{wanted}; check targets and loads by running the query {first:.600}")
    }

    fn grid(&self) -> Grid {
        self.reading.history.grid
    }

    fn steps(&self) -> Tick {
        self.grid().steps_in(self.span) as Tick
    }

    fn oldest_wanted(&self) -> Tick {
        self.reading.history.origin().map_or(self.coverage.span.end, |origin| origin + 1) - self.steps()
    }

    /// When the next step can be fetched.
    pub fn next_due(&self) -> Timestamp {
        self.grid().time(self.coverage.span.end) + self.delay.duration()
    }

    /// The older ticks to be fetched next. It is empty once the history is whole.
    pub fn missing(&self) -> Range<Tick> {
        self.coverage.missing(self.oldest_wanted())
    }

    /// Fetches the newest steps, and leaves the rest of a long gap to [`Self::backfill`]. While there is no
    /// sample at all, it starts afresh each time.
    pub async fn catch_up(&mut self, client: &Client, now: Timestamp, room: Room<'_>) -> Result<(), Error> {
        let end = self.grid().floor(now.as_second() - self.delay.seconds()) + 1;
        // After a silence, what a backlog held may have arrived since.
        let unsure = match self.reading.history.origin() {
            Some(origin) => (self.coverage.span.end - REREAD).min((origin + 1).max(end - CHUNK)),
            None => {
                self.coverage = Coverage::default();
                end - CHUNK
            }
        };
        let first = unsure.clamp(end - self.steps(), end - 1);
        let fetch = Fetch { client, selection: &self.selection, grid: self.grid(), present: end, narrowest: 1 };
        let (mut ticks, newest) = fetch.end_of(first..end, &mut self.pace).await;
        let mut newest = newest?;
        // A first forecast needs something to start from.
        while ticks.start > first && self.coverage.span.is_empty() && newest.is_empty() {
            let (part, older) = fetch.end_of(first..ticks.start, &mut self.pace).await;
            newest.add(older?);
            ticks.start = part.start;
        }
        self.make_room(&newest, room)?;
        if self.coverage.advance(first, ticks.clone(), self.oldest_wanted()) {
            self.reading.unread = None;
        }
        self.strikes += u32::from(std::mem::take(&mut self.is_stuck));
        self.reading.faults.clear();
        self.absorb(newest, ticks);
        Ok(())
    }

    /// Fetches one chunk of what is [`Self::missing`].
    pub async fn backfill(&mut self, client: &Client, room: Room<'_>) -> Result<(), Error> {
        let (missing, present) = (self.missing(), self.coverage.span.end);
        let fetch = Fetch { client, selection: &self.selection, grid: self.grid(), present, narrowest: self.stride };
        // Beforehand, so that it also holds when the caller gives up waiting.
        self.is_stuck = true;
        let (mut ticks, older) = fetch.end_of(missing.clone(), &mut self.pace).await;
        match older {
            Ok(older) => {
                self.make_room(&older, room)?;
                self.absorb(older, ticks.clone());
                self.stride = 1;
            }
            // The query works on newer data. Waiting would not mend what the series once were.
            Err(error) if error.is_of_the_series() => {
                self.leave_out(&ticks, &error);
                self.stride = (4 * self.stride).min(CHUNK);
            }
            // A store that stays down must not hold up training for ever.
            Err(error) if self.strikes >= MOST_STRIKES => {
                ticks.start = missing.start.max(ticks.end - CHUNK);
                self.leave_out(&ticks, &error);
                self.coverage.postpone(ticks.clone());
            }
            Err(error) => return Err(error),
        }
        self.coverage.fill(ticks);
        self.is_stuck = false;
        if self.missing().is_empty() && !self.coverage.has_postponed() {
            self.strikes = 0;
        }
        Ok(())
    }

    fn leave_out(&mut self, ticks: &Range<Tick>, error: &Error) {
        let to = self.grid().time(ticks.end - 1);
        self.reading.unread.get_or_insert((ticks.end, format!("some history up to {to} is left out: {error}")));
    }

    /// A series that is seen again after long takes memory for all the time between.
    fn make_room(&self, fetched: &Fetched, room: Room) -> Result<(), Error> {
        room(self.reading.history.size_with(&fetched.reading.history, self.steps())).map_err(Error::TooMuchHistory)
    }

    fn absorb(&mut self, Fetched { reading, shared_names }: Fetched, ticks: Range<Tick>) {
        let oldest = self.coverage.span.end - self.steps();
        self.distrusted.retain(|_, (_, until)| *until > oldest);
        self.reading.unread.take_if(|(until, _)| *until <= oldest);
        let telling = |fault: &Fault| fault.flaw == Flaw::WrongUnit && ticks.end - ticks.start >= TELLING_STEPS;
        for (fault, detail) in reading.faults.iter().filter(|(fault, _)| telling(fault)) {
            self.distrusted.entry(fault.clone()).or_insert((detail.clone(), ticks.end));
        }
        // First, so that no series ever spans more than the history.
        if let Some(origin) = reading.history.origin().filter(|_| ticks.end == self.coverage.span.end) {
            self.reading.history.keep(origin + 1 - self.steps()..Tick::MAX);
        }
        self.reading.merge(reading);
        shared_names.into_iter().for_each(|shared| self.disbelieve(shared));
        for (fault, (detail, _)) in &self.distrusted {
            let load = self.reading.history.loads.iter().position(|load| load.name == fault.load);
            load.into_iter().for_each(|load| self.reading.history.vm_mut(&fault.vm)[load] = Series::default());
            self.reading.faults.insert(fault.clone(), detail.clone());
        }
        self.reading.history.keep(Tick::MIN..self.coverage.span.end);
        self.reading.history.keep_last(self.span);
    }

    /// What an exporter's queries gave for a shared name is several machines' sum.
    fn disbelieve(&mut self, SharedName { vm, ticks, detail }: SharedName) {
        for (load, _) in self.selection.queries.iter().enumerate().filter(|(_, query)| query.preset) {
            let Some(series) = self.reading.history.vms.get_mut(&vm) else { return };
            series[load].filter_map(|tick, value| (!ticks.iter().any(|run| run.contains(&tick))).then_some(value));
            self.reading.note(&vm, load, Flaw::Ambiguous, || detail.clone());
        }
    }
}
