//! Spatial feature enhancement: more of the samples whose loads depend on each other.

use rand::Rng;
use rand::seq::SliceRandom;

use rand::distr::weighted::WeightedIndex;

use super::mic::{Ranked, Solver};
use super::training::Samples;
use super::{Settings, Sfe};

/// Φ for each of `count` samples: the mean MIC over all pairs of loads in its window.
///
/// `read(sample, window)` appends the sample's loads, `length` values each.
pub fn dependence(count: usize, length: usize, mut read: impl FnMut(usize, &mut Vec<f32>)) -> Vec<f32> {
    let mut solver = Solver::new(length);
    let (mut window, mut ranked) = (Vec::new(), Vec::<Ranked>::new());
    let phi = |sample| {
        window.clear();
        read(sample, &mut window);
        let loads = window.len() / length;
        ranked.resize_with(loads, Ranked::default);
        let mut sum = 0.0;
        for (load, values) in window.chunks_exact(length).enumerate() {
            solver.rank(values, &mut ranked[load]);
            sum += ranked[..load].iter().map(|earlier| solver.mic(earlier, &ranked[load])).sum::<f64>();
        }
        if loads < 2 { 0.0 } else { (sum / (loads * (loads - 1) / 2) as f64) as f32 }
    };
    (0..count).map(phi).collect()
}

/// The second network's samples, as many as the first's.
pub(super) fn enhanced(samples: &impl Samples, settings: &Settings, random: &mut impl Rng) -> Vec<usize> {
    let count = samples.count();
    let phi = |length| dependence(count, length, |sample, values| samples.window(sample, length, values));
    match settings.experiment.sfe {
        Sfe::Paper => enhance(&phi(settings.window), settings.delta, random),
        Sfe::Long => enhance(&phi(4 * settings.window), settings.delta, random),
        Sfe::Random => enhance(&vec![0.0; count], settings.delta, random),
        Sfe::Weighted => {
            let weights = WeightedIndex::new(phi(settings.window)).ok();
            let mut other = || {
                weights.as_ref().filter(|_| random.random_bool(settings.delta)).map(|weights| random.sample(weights))
            };
            (0..count).map(|sample| other().unwrap_or(sample)).collect()
        }
    }
}

/// Keeps the share `1 - delta` of the samples with the highest Φ, then draws from those until there
/// are as many as before.
fn enhance(phi: &[f32], delta: f64, random: &mut impl Rng) -> Vec<usize> {
    let mut samples: Vec<usize> = (0..phi.len()).collect();
    // A short window has few distinct values of Φ. Without a shuffle, time would break the ties.
    samples.shuffle(random);
    samples.sort_by(|&a, &b| phi[b].total_cmp(&phi[a]));
    let kept = (((1.0 - delta) * phi.len() as f64).round() as usize).max(1);
    for dropped in kept..samples.len() {
        samples[dropped] = samples[random.random_range(..kept)];
    }
    samples
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::forecast::settings::random;

    #[test]
    fn phi_is_the_mean_over_pairs() {
        let (rising, constant) = ([1., 2., 3., 4., 5., 6., 7., 8.], [3.; 8]);
        let phi = dependence(3, 8, |sample, window| window.extend([rising, rising, constant][..=sample].concat()));
        assert_eq!(phi, [0.0, 1.0, 1.0 / 3.0]);
    }

    #[test]
    fn the_weakest_share_is_replaced_by_copies_of_the_rest() {
        let phi: Vec<f32> = (0..100).map(|sample| sample as f32).collect();
        let samples = enhance(&phi, 0.1, &mut random(0, "", ""));
        assert_eq!(samples.len(), 100);
        assert_eq!(BTreeSet::from_iter(samples), (10..100).collect());
    }

    #[test]
    fn ties_are_broken_by_the_seed_and_not_by_time() {
        let kept = |seed| BTreeSet::from_iter(enhance(&[0.5; 1000], 0.5, &mut random(seed, "", "")));
        assert_eq!(kept(1), kept(1));
        assert_ne!(kept(1), kept(2));
        assert!((200..300).contains(&kept(1).range(..500).count()));
    }
}
