//! How many steps one query may hold.

use std::time::Duration;

use crate::history::Tick;

/// The most. Far below Prometheus's 11,000.
pub const CHUNK: Tick = 576;
/// Steps in the first query, which shows what a step costs.
pub const FIRST_CHUNK: Tick = 48;
/// Steps that it takes to tell a wrong unit from a few stray values.
pub const TELLING_STEPS: Tick = 24;
/// A chunk is halved each time the server finds it too heavy, down to this.
pub const SMALLEST_CHUNK: Tick = 4;
/// After this many queries in a row have passed, it is doubled again.
const PASSES_TO_GROW: u32 = 16;
/// Queries are sized to about this many points in the answer, and this time in the server.
const POINTS_IN_A_QUERY: usize = 500_000;
const TIME_FOR_A_QUERY: Duration = Duration::from_secs(2);

/// What one load's answer took.
pub struct Cost {
    pub series: usize,
    pub took: Duration,
}

pub struct Pace {
    /// By the server's limits.
    allowed: Tick,
    /// By its speed, and the fleet's size.
    affordable: Tick,
    passes: u32,
    /// A query that has neither passed nor been refused: its steps, and whether they are older ones. Its
    /// caller may have given up waiting.
    unanswered: Option<(Tick, bool)>,
    /// The last query for the newest steps took far longer than one should.
    pub is_slow: bool,
}

impl Default for Pace {
    fn default() -> Self {
        Self { allowed: CHUNK, affordable: FIRST_CHUNK, passes: 0, unanswered: None, is_slow: false }
    }
}

impl Pace {
    /// The steps for the next query, of those that are `wanted`. Unless it is then answered, the one after has fewer.
    pub fn start(&mut self, wanted: Tick, is_old: bool) -> Tick {
        if let Some((steps, was_old)) = self.unanswered {
            self.passes = 0;
            self.is_slow |= !was_old;
            if steps > SMALLEST_CHUNK {
                self.allowed = (steps / 2).max(SMALLEST_CHUNK);
            }
        }
        self.unanswered.insert((wanted.min(self.allowed).min(self.affordable), is_old)).0
    }

    /// It failed, but not for its size.
    pub fn refused(&mut self) {
        self.unanswered = None;
    }

    pub fn passed(&mut self, costs: &[Cost]) {
        let Some((steps, is_old)) = self.unanswered.take() else { return };
        let steps = steps as f64;
        let affordable = costs.iter().map(|Cost { series, took }| {
            // An empty range says nothing of what a full one costs.
            let in_size = POINTS_IN_A_QUERY.checked_div(*series).map_or(2.0 * steps, |steps| steps as f64);
            in_size.min(steps * TIME_FOR_A_QUERY.div_duration_f64(*took))
        });
        self.affordable = (affordable.fold(CHUNK as f64, f64::min) as Tick).max(TELLING_STEPS);
        if !is_old {
            self.is_slow = costs.iter().any(|cost| cost.took > 2 * TIME_FOR_A_QUERY);
        }
        self.passes = (self.passes + 1) % PASSES_TO_GROW;
        if self.passes == 0 {
            self.allowed = (2 * self.allowed).min(CHUNK);
        }
    }
}
