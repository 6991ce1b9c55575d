//! Dual training for each VM, with the choice made on the end of its history.

use rayon::prelude::*;

use super::PerVm;
use super::network::{VmNetwork, architecture, means};
use super::windows::{Scale, Windows};
use crate::forecast::container::Weights;
use crate::forecast::prediction::{Case, LEVELS, Subject, error_quantiles};
use crate::forecast::settings::random;
use crate::forecast::training::{Course, network_count};
use crate::forecast::{Baseline, Outcome, Progress, Result, Settings, Validation};
use crate::history::Tick;
use crate::nn::Optimiser;

const STEPS: usize = 500;
const BATCH_SIZE: usize = 64;
const RATE: f32 = 1e-3;

/// One in this many samples, the newest, is for validation.
const VALIDATION_SHARE: usize = 5;
const FEWEST_SAMPLES: usize = 100;

pub fn steps_needed(settings: &Settings) -> usize {
    FEWEST_SAMPLES + settings.window + 2 * settings.horizon
}

pub fn can_train(subject: Subject, settings: &Settings) -> bool {
    Split::of(subject, settings).is_some()
}

struct Split {
    scales: Vec<Scale>,
    training: Vec<Tick>,
    validation: Vec<Tick>,
}

impl Split {
    fn of(subject: Subject, settings: &Settings) -> Option<Self> {
        let newest = subject.series.iter().map(|series| series.ticks().end - 1).max()?;
        let usable = subject.series.iter().enumerate().filter(|(_, series)| {
            series.current(newest).is_some() && series.samples().count() >= steps_needed(settings)
        });
        let scales: Vec<Scale> = usable.map(|(load, series)| Scale::of(load, series)).collect();
        let series = || scales.iter().map(|scale| &subject.series[scale.load]);
        let first = series().map(|series| series.ticks().start).max()? + settings.window as Tick - 1;
        let alive = |&origin: &Tick| series().all(|series| series.current(origin).is_some());
        let mut training: Vec<Tick> = (first..=newest - settings.horizon as Tick).filter(alive).collect();
        if training.len() < FEWEST_SAMPLES + settings.horizon {
            return None;
        }
        let validation = training.split_off(training.len() - (training.len() - settings.horizon) / VALIDATION_SHARE);
        // No label of a training sample may also be one of a validation sample.
        training.retain(|origin| origin + settings.horizon as Tick <= validation[0]);
        Some(Self { scales, training, validation })
    }
}

/// A forecaster's errors on the validation span.
struct Tried {
    /// The paper's measure, in deviations: the mean over the loads of each one's RMSE.
    error: f64,
    /// By load and step.
    misses: Vec<Vec<f32>>,
}

impl Tried {
    /// `mean` takes a sample, a place in the scales and a step from 0.
    fn new(windows: &Windows, mean: impl Fn(usize, usize, usize) -> f32) -> Self {
        let (mut error, mut misses) = (0.0, Vec::new());
        for (load, scale) in windows.scales.iter().enumerate() {
            let (mut sum, mut count) = (0.0, 0);
            for step in 0..windows.settings.horizon {
                let miss = |sample| Some(windows.truth(sample, scale, step + 1)? - mean(sample, load, step));
                let missed: Vec<f32> = (0..windows.origins.len()).filter_map(miss).collect();
                sum += missed.iter().map(|&miss| f64::from(scale.measure(miss)).powi(2)).sum::<f64>();
                count += missed.len();
                misses.push(missed);
            }
            error += (sum / count.max(1) as f64).sqrt() / windows.scales.len() as f64;
        }
        Self { error, misses }
    }

    fn network(weights: &Weights, own_scales: &[Scale], windows: &Windows) -> Result<Self> {
        let means = means(weights, &Windows { scales: own_scales, ..*windows })?;
        let (loads, horizon) = (own_scales.len(), windows.settings.horizon);
        Ok(Self::new(windows, |sample, load, step| means[(sample * loads + load) * horizon + step]))
    }

    fn baseline(baseline: Baseline, windows: &Windows) -> Self {
        Self::new(windows, |sample, load, step| {
            let case = Case::new(windows.subject, windows.scales[load].load, windows.origins[sample]);
            baseline.point(&case, case.origin, step as Tick + 1).expect("every load is alive at a sample's origin")
        })
    }

    fn quantiles(self) -> Vec<[f32; LEVELS.len()]> {
        self.misses.into_iter().map(|mut misses| error_quantiles(&mut misses).unwrap_or_default()).collect()
    }
}

struct Trained {
    network: VmNetwork,
    validation: Validation,
    replaced: bool,
}

fn train_one(
    subject: Subject,
    split: Split,
    settings: &Settings,
    serving: Option<&VmNetwork>,
    progress: &dyn Progress,
) -> Result<Trained> {
    let architecture = &architecture(split.scales.len(), settings.window, settings.horizon);
    // An output layer of zeros starts the network at the mean.
    let start = &architecture.initial_weights(0.0, &mut random(settings.seed, "weights", subject.name));
    let (steps, batch_size) = (settings.steps.unwrap_or(STEPS), settings.batch_size.unwrap_or(BATCH_SIZE));
    let course = Course { architecture, start, steps, batch_size, rate: RATE, optimiser: Optimiser::Adam, progress };
    let training = Windows { subject, scales: &split.scales, settings, origins: &split.training };
    let held_out = Windows { origins: &split.validation, ..training };
    let pair = course.fit_both(&training, settings, subject.name)?.try_map(|weights| {
        let weights = Weights::round(&weights);
        Ok((Tried::network(&weights, &split.scales, &held_out)?, weights))
    })?;

    let same_loads =
        |old: &&VmNetwork| old.scales.iter().map(|scale| scale.load).eq(split.scales.iter().map(|scale| scale.load));
    let serving = serving.filter(same_loads);
    let previous = serving.map(|old| Tried::network(&old.weights, &old.scales, &held_out)).transpose()?;
    let validation = Validation {
        plain: pair.plain.0.error,
        enhanced: pair.enhanced.as_ref().map(|(tried, _)| tried.error),
        last_value: Tried::baseline(Baseline::LastValue, &held_out).error,
        seasonal: Tried::baseline(Baseline::Seasonal, &held_out).error,
        pretrained: None,
        previous: previous.as_ref().map(|tried| tried.error),
    };
    let (variant, (tried, weights)) = pair.better(|(tried, _)| tried.error);
    let (network, replaced) = match serving.zip(previous) {
        Some((old, previous)) if previous.error < tried.error => {
            (VmNetwork { error_quantiles: previous.quantiles(), ..old.clone() }, false)
        }
        _ => (VmNetwork { variant, scales: split.scales, weights, error_quantiles: tried.quantiles() }, true),
    };
    Ok(Trained { network, validation, replaced })
}

/// Trains every subject that has enough history. The figures are means over the VMs.
pub fn train(
    subjects: &[Subject],
    settings: &Settings,
    serving: Option<&PerVm>,
    progress: &dyn Progress,
) -> Result<(PerVm, Validation, Outcome)> {
    let networks = |subject: &Subject| Some(network_count(settings, Split::of(*subject, settings)?.scales.len()));
    progress.expect(subjects.iter().filter_map(networks).sum::<usize>() * settings.steps.unwrap_or(STEPS));
    let trained = subjects.par_iter().with_max_len(1).filter_map(|&subject| {
        let serving = serving.and_then(|networks| networks.0.get(subject.name));
        let trained = train_one(subject, Split::of(subject, settings)?, settings, serving, progress);
        Some(trained.map(|trained| (subject.name, trained)))
    });
    let mut trained: Vec<(&str, Trained)> = trained.collect::<Result<_>>()?;
    // Values near the limit of a float can overflow. Such a VM gets the baseline.
    trained.retain(|(_, trained)| trained.network.is_finite());

    let vms: Vec<&Validation> =
        trained.iter().filter(|(name, _)| !name.is_empty()).map(|(_, vm)| &vm.validation).collect();
    let mean = |figure: fn(&Validation) -> f64| vms.iter().map(|vm| figure(vm)).sum::<f64>() / vms.len().max(1) as f64;
    let validation = Validation {
        plain: mean(|vm| vm.plain),
        enhanced: vms.iter().any(|vm| vm.enhanced.is_some()).then(|| mean(|vm| vm.enhanced.unwrap_or(vm.plain))),
        last_value: mean(|vm| vm.last_value),
        seasonal: mean(|vm| vm.seasonal),
        pretrained: None,
        previous: vms.iter().any(|vm| vm.previous.is_some()).then(|| mean(|vm| vm.previous.unwrap_or(vm.last_value))),
    };
    let outcome = if trained.iter().any(|(_, vm)| vm.replaced) { Outcome::Replaced } else { Outcome::KeptPrevious };
    Ok((PerVm(trained.into_iter().map(|(name, vm)| (name.to_owned(), vm.network)).collect()), validation, outcome))
}
