//! Dual training for each VM, with the choice made on the end of its history.

use rayon::prelude::*;

use super::PerVm;
use super::network::{VmNetwork, architecture, means};
use super::windows::{Scale, Windows};
use crate::forecast::container::Weights;
use crate::forecast::prediction::{Case, LEVELS, Subject, error_quantiles};
use crate::forecast::settings::random;
use crate::forecast::training::{Samples, rates, variants};
use crate::forecast::{Baseline, Result, Settings, Validation, Variant, Workplace};
use crate::history::{TOTAL, Tick};
use crate::nn::cohort::{Cohort, Member};

pub const STEPS: usize = 500;
pub const BATCH_SIZE: usize = 64;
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

/// One VM's samples and the weights that both its networks start from.
struct Pupil<'a> {
    training: Windows<'a>,
    validation: &'a [Tick],
    start: Vec<f32>,
}

impl Pupil<'_> {
    /// The best of the trained networks and the one being served.
    fn choose(&self, trained: &[Vec<f32>], serving: Option<&VmNetwork>) -> Result<VmNetwork> {
        let (held_out, scales) = (Windows { origins: self.validation, ..self.training }, self.training.scales);
        let try_out = |(weights, &variant): (&Vec<f32>, &Variant)| {
            let weights = Weights::round(weights);
            Ok((Tried::network(&weights, scales, &held_out)?, weights, variant))
        };
        let trained: Vec<_> =
            trained.iter().zip(variants(held_out.settings, scales.len())).map(try_out).collect::<Result<_>>()?;
        let serving =
            serving.filter(|old| old.scales.iter().map(|scale| scale.load).eq(scales.iter().map(|scale| scale.load)));
        let previous = serving.map(|old| Tried::network(&old.weights, &old.scales, &held_out)).transpose()?;
        let validation = Validation {
            plain: trained[0].0.error,
            enhanced: trained.get(1).map(|(tried, ..)| tried.error),
            last_value: Tried::baseline(Baseline::LastValue, &held_out).error,
            seasonal: Tried::baseline(Baseline::Seasonal, &held_out).error,
            pretrained: None,
            previous: previous.as_ref().map(|tried| tried.error),
        };
        // The plain one wins a tie.
        let best = trained.into_iter().min_by(|a, b| a.0.error.total_cmp(&b.0.error));
        let (tried, weights, variant) = best.expect("at least one network is trained");
        Ok(match serving.zip(previous) {
            Some((old, previous)) if previous.error < tried.error => {
                VmNetwork { validation, replaced: false, error_quantiles: previous.quantiles(), ..old.clone() }
            }
            _ => {
                let (scales, error_quantiles) = (scales.to_vec(), tried.quantiles());
                VmNetwork { variant, validation, replaced: true, scales, weights, error_quantiles }
            }
        })
    }
}

/// Trains the networks of VMs that have the same number of loads, as one cohort.
fn train_together(
    vms: &[(Subject, Split)],
    settings: &Settings,
    serving: Option<&PerVm>,
    workplace: &Workplace,
) -> Result<Vec<(String, VmNetwork)>> {
    let loads = vms[0].1.scales.len();
    let (architecture, variants) = (&architecture(loads, settings.window, settings.horizon), variants(settings, loads));
    let pupils = vms.par_iter().map(|(subject, split)| Pupil {
        training: Windows { subject: *subject, scales: &split.scales, settings, origins: &split.training },
        validation: &split.validation,
        // An output layer of zeros starts the network at the mean.
        start: architecture.initial_weights(0.0, &mut random(settings.seed, "weights", subject.name)),
    });
    let pupils: Vec<Pupil> = pupils.collect();
    let members = pupils.iter().flat_map(|Pupil { training, start, .. }| {
        let order = |variant| Box::new(training.order(variant, settings, training.subject.name));
        variants.iter().map(move |&variant| Member { start, examples: training, order: order(variant) })
    });
    let (batch_size, rates) =
        (settings.batch_size.unwrap_or(BATCH_SIZE), &rates(RATE, settings.steps.unwrap_or(STEPS)));
    let cohort = Cohort { architecture, batch_size, rates, advance: &|steps| workplace.progress.advance(steps) };
    let trained = cohort.fit(&workplace.device, members.collect())?;
    let choose = |(pupil, trained): (&Pupil, _)| {
        let name = pupil.training.subject.name;
        Ok((name.to_owned(), pupil.choose(trained, serving.and_then(|networks| networks.0.get(name)))?))
    };
    pupils.par_iter().zip(trained.par_chunks(variants.len())).map(choose).collect()
}

/// Trains every subject of the shard that has enough history. The first subject is the total.
pub fn train(
    subjects: &[Subject],
    settings: &Settings,
    serving: Option<&PerVm>,
    workplace: &Workplace,
) -> Result<PerVm> {
    // The total of one VM is that VM.
    let lone = matches!(subjects, [total, vm] if total.series == vm.series);
    let own = subjects[usize::from(lone)..].par_iter().filter(|subject| workplace.shard.holds(subject.name));
    let mut vms: Vec<(Subject, Split)> =
        own.filter_map(|&subject| Some((subject, Split::of(subject, settings)?))).collect();
    vms.sort_by_key(|(_, split)| split.scales.len());
    let networks: usize = vms.iter().map(|(_, split)| variants(settings, split.scales.len()).len()).sum();
    workplace.progress.expect(networks * settings.steps.unwrap_or(STEPS));

    let alike = vms.chunk_by(|a, b| a.1.scales.len() == b.1.scales.len());
    let cohorts: Vec<_> = alike.flat_map(|vms| vms.chunks(workplace.device.cohort_size())).collect();
    let trained = cohorts.par_iter().with_max_len(1).map(|vms| train_together(vms, settings, serving, workplace));
    let mut trained = trained.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect::<Vec<_>>();
    // Values near the limit of a float can overflow. Such a VM gets the baseline.
    trained.retain(|(_, network)| network.is_finite());
    trained.extend(trained.first().filter(|_| lone).map(|(_, network)| (TOTAL.into(), network.clone())));
    Ok(PerVm(trained.into_iter().collect()))
}
