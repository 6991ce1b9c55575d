//! Tuning on a GPU. Each example's views are made once, and both networks gather their batches from them there.

use super::course::Course;
use super::network::Example;
use super::rows::BLOCK;
use super::views::{FACTS, STEP_CHANNELS};
use crate::forecast::Result;
use crate::nn::cuda::{Gpu, Learner, Loss, Table};

const LOSS: Loss = Loss { module: include_bytes!(concat!(env!("OUT_DIR"), "/head.fatbin")), name: "fleet_loss" };
/// The floats of `head.cu`'s `Row`.
const WIDTH: usize = BLOCK * STEP_CHANNELS + FACTS + BLOCK * 5;
/// How far the host may run ahead of the GPU.
const STEPS_AT_ONCE: usize = 40;

fn write(Example { views, labels }: &Example, row: &mut [f32]) {
    let labels = labels.map(|label| {
        label.map_or([f32::NAN; 5], |it| {
            [it.truth, it.on_floor.into(), it.on_ceiling.into(), it.mean_change, it.rms_change]
        })
    });
    row.copy_from_slice(&[views.steps.as_flattened(), &views.facts, labels.as_flattened()].concat());
}

/// Trains a network for each order of the `count` examples.
pub fn fit(
    gpu: &Gpu,
    course: &Course,
    count: usize,
    example: impl Fn(usize) -> Example + Sync,
    orders: Vec<impl Iterator<Item = usize> + Send>,
) -> Result<Vec<Vec<f32>>> {
    let Course { architecture, start, rates, batch_size, progress } = *course;
    let listed = |order: &mut dyn Iterator<Item = usize>| -> Vec<u32> {
        order.take(rates.len() * batch_size).map(|example| example as u32).collect()
    };
    // SFE runs while the views are made.
    let (table, orders) = rayon::join(
        || Table::new(gpu, count, WIDTH, |index, row| write(&example(index), row)),
        || orders.into_iter().map(|mut order| listed(&mut order)).collect::<Vec<_>>(),
    );
    let table = table?;
    let learners = orders.iter().map(|order| Learner::new(&table, architecture, start, &LOSS, batch_size, order));
    let mut learners = learners.collect::<crate::nn::Result<Vec<_>>>()?;
    for rates in rates.chunks(STEPS_AT_ONCE) {
        for &rate in rates {
            learners.iter_mut().try_for_each(|learner| learner.step(rate))?;
        }
        learners.iter().try_for_each(Learner::wait)?;
        progress.advance(rates.len() * learners.len());
    }
    Ok(learners.iter().map(Learner::weights).collect::<crate::nn::Result<_>>()?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::forecast::fleet::network::{fill_with, loss};
    use crate::forecast::fleet::{PRETRAINED, architecture};
    use crate::forecast::prediction::{Case, Subject};
    use crate::history::Span;
    use crate::history::example;
    use crate::nn::{Optimiser, Trainer};

    /// Among them are steps without a label, and labels on both bounds.
    fn examples(count: usize) -> Vec<Example> {
        let mut history = example::fleet(1, Span::from_minutes(5), Span::from_days(2), example::END);
        let cpu = &mut history.vm_mut("web-1")[0];
        cpu.filter_map(|tick, value| (tick % 7 != 0).then_some([value, 0.0, value, 1.0][tick as usize / 30 % 4]));
        let (subject, end) = (Subject::vm(&history, history.vms.first_key_value().unwrap()), history.origin().unwrap());
        let cases = (1..).flat_map(|back| Case::all(subject, end - 23 * back));
        let examples: Vec<_> = cases.take(count).map(|case| Example::new(case, 8, 0)).collect();
        let labels = || examples.iter().flat_map(|example| example.labels);
        assert!(labels().any(|label| label.is_none()) && labels().flatten().any(|label| label.on_floor));
        assert!(labels().flatten().any(|label| label.on_ceiling));
        examples
    }

    /// How far two vectors are apart, as a share of the second's distance from `base`.
    fn apart(ours: &[f32], reference: &[f32], base: &[f32]) -> f32 {
        let distance = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum::<f32>().sqrt();
        distance(ours, reference) / distance(reference, base)
    }

    #[test]
    fn the_gpu_has_the_cpus_gradient_and_takes_the_cpus_steps() {
        let (gpu, architecture, start) = (Gpu::open().unwrap(), architecture(), PRETRAINED.widen());
        let (examples, order) = (examples(24), (0..8).flat_map(|step| (0..23).map(move |at| (step + 5 * at) % 24)));
        let order: Vec<u32> = order.collect();
        let lessons: Vec<Vec<Example>> =
            order.chunks(23).map(|batch| batch.iter().map(|&at| examples[at as usize].clone()).collect()).collect();
        let table = Table::new(&gpu, examples.len(), WIDTH, |index, row| write(&examples[index], row)).unwrap();
        let mut learner = Learner::new(&table, &architecture, &start, &LOSS, 23, &order).unwrap();
        let mut trainer = Trainer::new(&architecture, &start, 23, Optimiser::Muon).unwrap();

        for (step, lesson) in lessons.iter().enumerate() {
            let rate = 2e-4 * (1.0 + step as f32);
            learner.step(rate).unwrap();
            if step == 0 {
                let on_cpu =
                    trainer.gradient(&Default::default(), |to| fill_with(lesson, to), |out, to| loss(lesson, out, to));
                let apart = apart(&learner.gradient().unwrap(), &on_cpu.unwrap().1, &vec![0.0; start.len()]);
                assert!(apart < 1e-4, "{apart}");
            }
            trainer
                .step(rate, |inputs| fill_with(lesson, inputs), |output, slopes| loss(lesson, output, slopes))
                .unwrap();
        }
        let apart = apart(&learner.weights().unwrap(), &trainer.weights().unwrap(), &start);
        assert!(apart < 0.01, "{apart}");
    }
}
