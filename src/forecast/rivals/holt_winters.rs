//! Additive Holt-Winters with a damped trend. The grid is over the smoothing itself.

use super::{Brief, Candidate, Fit};

const DAMPING: f32 = 0.9;

struct HoltWinters {
    /// The share of each error that goes into the level, the trend and the season.
    gains: [f32; 3],
    period: usize,
}

impl Fit for HoltWinters {
    fn forecast(&self, values: &[f32], origins: &[usize], horizon: usize) -> Vec<f32> {
        let (mut level, mut trend, mut season) = (values[0], 0.0, vec![0.0; self.period]);
        let (mut known, mut means) = (0, Vec::with_capacity(origins.len() * horizon));
        for &origin in origins {
            for (step, value) in values.iter().enumerate().take(origin + 1).skip(known) {
                let own = &mut season[step % self.period];
                let error = value - (level + DAMPING * trend + *own);
                level += DAMPING * trend + self.gains[0] * error;
                trend = DAMPING * trend + self.gains[1] * error;
                *own += self.gains[2] * error;
            }
            known = origin + 1;
            let (mut level, mut trend) = (level, trend);
            means.extend((known..known + horizon).map(|step| {
                trend *= DAMPING;
                level += trend;
                level + season[step % self.period]
            }));
        }
        means
    }
}

pub fn grid(brief: Brief) -> Vec<Candidate> {
    let mut grid: Vec<Candidate> = Vec::new();
    for level in [0.5, 0.01, 0.03, 0.1, 0.2, 0.35, 0.65, 0.8, 0.9, 1.0] {
        for trend in [0.0, 0.01, 0.1, 0.5] {
            let seasons =
                [brief.day, brief.hour].into_iter().flat_map(|period| [0.1, 0.02, 0.3, 0.6].map(|gain| (period, gain)));
            for (period, season) in seasons.chain([(1, 0.0)]) {
                let gains = [level, level * trend, (1.0 - level) * season];
                grid.push(Box::new(move |_| Some(Box::new(HoltWinters { gains, period }))));
            }
        }
    }
    grid
}
