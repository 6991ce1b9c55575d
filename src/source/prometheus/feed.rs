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
/// An older range is postponed once it has failed for this long, and for two steps, while the newest were read.
const PATIENCE: Span = Span::from_minutes(10);

/// Is asked before the history grows to so many values, and says why it may not.
pub type Room<'a> = &'a mut (dyn FnMut(usize) -> Result<(), String> + Send);

pub struct Feed {
    selection: Selection,
    /// The history that is asked for, and that for which there is memory.
    wanted: Span,
    span: Span,
    delay: Span,
    reading: Reading,
    coverage: Coverage,
    pace: Pace,
    /// How often the newest steps have been read while no older range could be, and why.
    stuck: Option<(usize, String)>,
    /// How many older ranges in a row have been left out. A long run of such is crossed ever faster.
    skips: u32,
    /// The end of the newest range that is left out for good, and why; and the same for those that are postponed.
    lost: Option<(Tick, String)>,
    postponed: Option<(Tick, String)>,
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
            wanted: span,
            span,
            delay,
            coverage: Coverage::default(),
            pace: Pace::default(),
            stuck: None,
            skips: 0,
            lost: None,
            postponed: None,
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
            self.tidy();
        }
        held > FIRST_CHUNK
    }

    /// If it has been shortened, it holds a quarter more from now on, where there is room for that.
    pub fn lengthen(&mut self, room: Room) {
        if self.span < self.wanted && room(self.reading.history.size() / 4 * 5).is_ok() {
            self.span = self.wanted.min(self.grid().step.times(self.steps() * 5 / 4));
            self.tidy();
        }
    }

    /// About how many values it will hold once nothing is missing.
    pub fn expected_size(&self) -> usize {
        let history = &self.reading.history;
        let Some(ticks) = history.ticks() else { return 0 };
        let older = self.oldest_wanted()..ticks.start;
        // Unless the oldest steps so far were empty, there is likely more where they came from.
        let to_come = if ticks.start <= self.coverage.span.start { older.count() } else { self.coverage.lacks(older) };
        history.size() + history.size() / ticks.count() * to_come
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

    /// The older ticks to be fetched next.
    pub fn missing(&self) -> Range<Tick> {
        self.coverage.missing(self.oldest_wanted())
    }

    /// It holds all that can be had.
    pub fn is_whole(&self) -> bool {
        self.missing().is_empty()
    }

    /// Whether [`Self::backfill`] has something to do.
    pub fn can_backfill(&self) -> bool {
        !self.is_whole() || self.coverage.is_retry_due()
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
        self.coverage.advance(unsure.min(first), ticks.clone());
        let is_whole = self.is_whole();
        self.stuck = self.stuck.take().filter(|_| !is_whole).map(|(reads, cause)| (reads + 1, cause));
        self.reading.faults.clear();
        self.absorb(newest, ticks);
        Ok(())
    }

    /// Fetches one chunk of what is [`Self::missing`], or else of what was postponed.
    pub async fn backfill(&mut self, client: &Client, room: Room<'_>) -> Result<(), Error> {
        let (missing, present) = (self.missing(), self.coverage.span.end);
        if missing.is_empty() {
            return self.retry_postponed(client, room).await;
        }
        // A store that stays down must not hold up training for ever.
        let patience = self.grid().steps_in(PATIENCE).max(2);
        if let Some((_, cause)) = self.stuck.take_if(|(reads, _)| *reads >= patience) {
            self.coverage.postpone(missing.start.max(missing.end - (CHUNK << self.skips))..missing.end);
            self.postponed = self.postponed.take().max(Some((missing.end, cause)));
            self.count_skip();
            return Ok(());
        }
        // Beforehand, so that it also holds when the caller gives up waiting.
        let reads = self.stuck.get_or_insert((0, Error::TimedOut { url: client.url.clone() }.to_string())).0;
        let narrowest = CHUNK.min(1 << (2 * self.skips));
        let fetch = Fetch { client, selection: &self.selection, grid: self.grid(), present, narrowest };
        match fetch.end_of(missing, &mut self.pace).await {
            (ticks, Ok(older)) => {
                (self.stuck, self.skips) = (None, 0);
                self.make_room(&older, room)?;
                self.coverage.fill(ticks.clone());
                self.absorb(older, ticks);
            }
            // The query works on newer data. Waiting would not mend what the series once were.
            (ticks, Err(error)) if error.is_of_the_series() => {
                (self.stuck, self.lost) = (None, self.lost.take().max(Some((ticks.end, error.to_string()))));
                self.coverage.fill(ticks);
                self.count_skip();
            }
            (_, Err(error)) => {
                self.stuck = Some((reads, error.to_string()));
                return Err(error);
            }
        }
        Ok(())
    }

    fn count_skip(&mut self) {
        self.skips = if self.is_whole() { 0 } else { (self.skips + 1).min(12) };
        self.tidy();
    }

    /// It is no fault if that fails again.
    async fn retry_postponed(&mut self, client: &Client, room: Room<'_>) -> Result<(), Error> {
        let Some(ticks) = self.coverage.retry() else { return Ok(()) };
        let present = self.coverage.span.end;
        let fetch = Fetch { client, selection: &self.selection, grid: self.grid(), present, narrowest: CHUNK };
        if let (ticks, Ok(older)) = fetch.end_of(ticks, &mut self.pace).await {
            self.make_room(&older, room)?;
            self.coverage.retried(ticks.start);
            self.absorb(older, ticks);
        }
        Ok(())
    }

    /// Drops what has grown too old, and says what the history lacks.
    fn tidy(&mut self) {
        self.reading.history.keep_last(self.span);
        let oldest = self.oldest_wanted();
        self.coverage.forget(oldest);
        self.lost.take_if(|(until, _)| *until <= oldest);
        self.postponed.take_if(|_| !self.coverage.has_postponed());
        let left_out = [&self.postponed, &self.lost]
            .into_iter()
            .flatten()
            .map(|(until, cause)| format!("some history up to {} is left out: {cause}", self.grid().time(until - 1)));
        let advice = "select fewer VMs, or give the operator more memory";
        let cut = (self.span < self.wanted).then(|| format!("only {} of history fit in memory; {advice}", self.span));
        self.reading.unread = cut.into_iter().chain(left_out).collect();
    }

    /// A series that is seen again after long takes memory for all the time between.
    fn make_room(&self, fetched: &Fetched, room: Room) -> Result<(), Error> {
        room(self.reading.history.size_with(&fetched.reading.history, self.steps())).map_err(Error::TooMuchHistory)
    }

    fn absorb(&mut self, Fetched { reading, shared_names }: Fetched, ticks: Range<Tick>) {
        let oldest = self.coverage.span.end - self.steps();
        self.distrusted.retain(|_, (_, until)| *until > oldest);
        let telling = |fault: &Fault| fault.flaw == Flaw::WrongUnit && ticks.end - ticks.start >= TELLING_STEPS;
        for (fault, detail) in reading.faults.iter().filter(|(fault, _)| telling(fault)) {
            self.distrusted.entry(fault.clone()).or_insert((detail.clone(), ticks.end));
        }
        // First, so that no series ever spans more than the history.
        if let Some(origin) = reading.history.origin().filter(|&origin| Some(origin) > self.reading.history.origin()) {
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
        self.tidy();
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
