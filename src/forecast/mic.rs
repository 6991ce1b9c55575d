//! The maximal information coefficient, by the approximation of Reshef et al., "Detecting Novel
//! Associations in Large Data Sets" (2011), with its defaults α = 0.6 and c = 15.
//!
//! One axis is cut into rows of equal counts. The other is cut into the columns that leave the
//! least entropy of the rows, and since that entropy adds up over columns, a dynamic program
//! finds them.

const ALPHA: f64 = 0.6;
const CLUMPS_PER_COLUMN: usize = 15;

/// MIC of two series of one length, without gaps. It is 0 if either is constant.
pub fn mic(x: &[f32], y: &[f32]) -> f64 {
    let mut solver = Solver::new(x.len());
    let (mut first, mut second) = (Ranked::default(), Ranked::default());
    solver.rank(x, &mut first);
    solver.rank(y, &mut second);
    solver.mic(&first, &second)
}

/// What MIC needs to know of one series. It serves every pair that the series is part of.
#[derive(Clone, Default)]
pub(super) struct Ranked {
    /// The points by rising value.
    order: Vec<usize>,
    /// Where each run of equal values ends in `order`.
    ties: Vec<usize>,
    /// The axis cut into 2, 3, ... rows.
    cuts: Vec<Rows>,
}

#[derive(Clone, Default)]
struct Rows {
    of_point: Vec<usize>,
    /// Ties can leave fewer rows than were asked for.
    count: usize,
    /// The rows' entropy, times the number of points.
    entropy: f64,
}

/// Tables and scratch space for series of one length.
pub(super) struct Solver {
    points: usize,
    /// The most cells that a grid may have.
    cells: usize,
    ln: Vec<f64>,
    n_ln_n: Vec<f64>,
    clumps: Vec<usize>,
    merged: Vec<usize>,
    counts: Vec<u32>,
    costs: Vec<f64>,
    best: Vec<f64>,
}

impl Solver {
    pub fn new(points: usize) -> Self {
        let cells = (points as f64).powf(ALPHA).max(4.0) as usize;
        let ln: Vec<f64> = (0..=points.max(cells)).map(|n| (n.max(1) as f64).ln()).collect();
        let n_ln_n = ln.iter().enumerate().map(|(n, ln)| n as f64 * ln).collect();
        Self { points, cells, ln, n_ln_n, clumps: vec![], merged: vec![], counts: vec![], costs: vec![], best: vec![] }
    }

    pub fn rank(&mut self, values: &[f32], ranked: &mut Ranked) {
        assert_eq!(values.len(), self.points);
        let Ranked { order, ties, cuts } = ranked;
        order.clear();
        order.extend(0..values.len());
        order.sort_unstable_by(|&a, &b| values[a].total_cmp(&values[b]));
        ties.clear();
        ties.extend(
            (1..=values.len()).filter(|&end| end == values.len() || values[order[end]] != values[order[end - 1]]),
        );

        cuts.resize_with(self.cells / 2 - 1, Rows::default);
        for (asked, rows) in (2..).zip(cuts) {
            equipartition(ties, asked, &mut self.merged);
            rows.of_point.resize(values.len(), 0);
            (rows.count, rows.entropy) = (self.merged.len(), self.n_ln_n[values.len()]);
            let mut start = 0;
            for (row, &end) in self.merged.iter().enumerate() {
                order[start..end].iter().for_each(|&point| rows.of_point[point] = row);
                rows.entropy -= self.n_ln_n[end - start];
                start = end;
            }
        }
    }

    pub fn mic(&mut self, x: &Ranked, y: &Ranked) -> f64 {
        let mut best = 0.0_f64;
        for (across, down) in [(x, y), (y, x)] {
            for (asked, rows) in (2..).zip(&down.cuts).filter(|(_, rows)| rows.count > 1) {
                best = best.max(self.best_columns(across, rows, self.cells / asked));
            }
        }
        best.min(1.0)
    }

    /// The highest normalised mutual information of `rows` with 2 to `most` columns.
    fn best_columns(&mut self, across: &Ranked, rows: &Rows, most: usize) -> f64 {
        self.find_clumps(across, rows, most * CLUMPS_PER_COLUMN);
        let Self { clumps, counts, costs, best, n_ln_n, ln, .. } = self;
        let (last, height) = (clumps.len(), rows.count);

        // The points of each row that lie before each edge between clumps.
        counts.clear();
        counts.resize((last + 1) * height, 0);
        clumps.insert(0, 0);
        for edge in 1..=last {
            let (before, here) = counts[(edge - 1) * height..].split_at_mut(height);
            here.iter_mut().zip(before).for_each(|(here, before)| *here = *before);
            across.order[clumps[edge - 1]..clumps[edge]].iter().for_each(|&point| here[rows.of_point[point]] += 1);
        }
        let cost = |start: usize, end: usize| {
            let cells = counts[end * height..][..height].iter().zip(&counts[start * height..]);
            n_ln_n[clumps[end] - clumps[start]] - cells.map(|(end, start)| n_ln_n[(end - start) as usize]).sum::<f64>()
        };
        let score = |cost: f64, columns: usize| (rows.entropy - cost) / (self.points as f64 * ln[columns.min(height)]);

        if most == 2 {
            return score((1..last).map(|edge| cost(0, edge) + cost(edge, last)).fold(rows.entropy, f64::min), 2);
        }
        // `best[end * most + columns - 1]` is the least cost of the clumps before `end`.
        best.clear();
        best.resize((last + 1) * most, 0.0);
        for end in 1..=last {
            costs.clear();
            costs.resize(most, cost(0, end));
            for start in 1..end {
                let column = cost(start, end);
                for (least, before) in costs[1..].iter_mut().zip(&best[start * most..]) {
                    *least = if before + column < *least { before + column } else { *least };
                }
            }
            best[end * most..][..most].copy_from_slice(costs);
        }
        (2..=most).map(|columns| score(best[last * most + columns - 1], columns)).fold(0.0, f64::max)
    }

    /// Finds where clumps end: runs of points in one row, which the best columns never split.
    fn find_clumps(&mut self, across: &Ranked, rows: &Rows, most: usize) {
        self.clumps.clear();
        let (mut start, mut previous) = (0, None);
        for &end in &across.ties {
            let first = rows.of_point[across.order[start]];
            let pure = across.order[start + 1..end].iter().all(|&point| rows.of_point[point] == first);
            let row = pure.then_some(first);
            if row.is_some() && row == previous {
                self.clumps.pop();
            }
            self.clumps.push(end);
            (start, previous) = (end, row);
        }
        if self.clumps.len() > most {
            equipartition(&self.clumps, most, &mut self.merged);
            std::mem::swap(&mut self.clumps, &mut self.merged);
        }
    }
}

/// Joins runs, given by their ends, into at most `parts` parts of nearly equal size.
fn equipartition(runs: &[usize], parts: usize, ends: &mut Vec<usize>) {
    ends.clear();
    let Some(&points) = runs.last() else { return };
    let (mut part_start, mut run_start) = (0, 0);
    for &run_end in runs {
        // The run starts a new part if this one is no nearer to its due size with it than without.
        let (with, without, left) = (run_end - part_start, run_start - part_start, parts - ends.len());
        if without > 0 && (with + without) * left >= 2 * (points - part_start) {
            ends.push(run_start);
            part_start = run_start;
        }
        run_start = run_end;
    }
    ends.push(points);
}
