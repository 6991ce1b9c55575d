//! Many small networks, trained inside one kernel.

use std::collections::HashMap;

use candle_core::Result;
use cudarc::driver::PushKernelArg;

use super::instruction::encode;
use super::program::Program;
use super::{Driven, Fields, Gpu, check_size, failed, on_blocks};
use crate::nn::Architecture;
use crate::nn::cohort::{Cohort, Member};
use crate::nn::kernels::adam::corrected_rate;

impl Gpu {
    /// One launch takes every member through every step. Each caller has a stream of its own, so
    /// cohorts from several threads run side by side.
    pub fn fit(&self, cohort: &Cohort, members: Vec<Member>) -> Result<Vec<Vec<f32>>> {
        let Cohort { architecture, batch_size, rates, advance } = *cohort;
        let (program, input, output) =
            (Program::new(architecture, batch_size), Architecture::input(0), architecture.output());
        let (shape, outputs, size) =
            (architecture.shape(input), architecture.shape(output).channels, program.memory_size);
        check_size(size, batch_size)?;
        let starts: Vec<&[f32]> = members.iter().map(|member| member.start).collect();
        let (examples, order) = tabulate(members, rates.len() * batch_size, shape.positions * shape.channels, outputs);
        let instructions = [&program.forward[..], &program.backward, &[program.adam(0..program.weight_count)]].concat();
        let schedule = Fields::from([
            rates.len(),
            batch_size,
            program.forward.len(),
            instructions.len(),
            size,
            program.rates,
            program.values(input).start,
            shape.positions,
            shape.channels,
            program.values(output).start,
            program.gradient(output).start,
            outputs,
        ]);
        let rates: Vec<f32> = rates.iter().zip(1..).map(|(&rate, step)| corrected_rate(rate, step)).collect();

        let _turn = self.cohorts[rayon::current_thread_index().unwrap_or(0) % self.cohorts.len()].lock();
        let train = || {
            let (stream, kernel) = (self.context.new_stream()?, self.kernel("train_cohort")?);
            let instructions = stream.clone_htod(&encode(&instructions))?;
            let (rates, examples, order) =
                (stream.clone_htod(&rates)?, stream.clone_htod(&examples)?, stream.clone_htod(&order)?);
            let mut memories = stream.alloc_zeros::<f32>(starts.len() * size)?;
            let weights = |member: usize| member * size..member * size + program.weight_count;
            for (member, start) in starts.iter().enumerate() {
                stream.memcpy_htod(*start, &mut memories.slice_mut(weights(member)))?;
            }
            let mut launch = stream.launch_builder(&kernel);
            launch.arg(&schedule).arg(&instructions).arg(&rates).arg(&examples).arg(&order).arg(&mut memories);
            // SAFETY: the arguments have the kernel's types. Each block stays within its own `size` floats, as the
            // program's places do, and `order` names only rows of `examples`.
            unsafe { launch.launch(on_blocks(starts.len())) }?;
            // A copy that waited for the kernel would hold up those of other threads.
            stream.synchronize()?;
            let trained = (0..starts.len()).map(|member| stream.clone_dtoh(&memories.slice(weights(member))));
            let trained = trained.collect::<Driven<Vec<_>>>()?;
            stream.synchronize().map(|()| trained)
        };
        train().map_err(failed).inspect(|_| advance(starts.len() * rates.len()))
    }
}

/// A row for each example that is used, and the rows that the members meet. A VM's two networks share theirs.
fn tabulate(members: Vec<Member>, length: usize, inputs: usize, outputs: usize) -> (Vec<f32>, Vec<u32>) {
    let (mut table, mut order) = (Vec::new(), Vec::with_capacity(members.len() * length));
    let mut rows = HashMap::<*const (), Vec<Option<u32>>>::new();
    for Member { examples, order: own, .. } in members {
        let rows = rows.entry(std::ptr::from_ref(examples).cast()).or_default();
        for example in own.take(length) {
            rows.resize(rows.len().max(example + 1), None);
            order.push(*rows[example].get_or_insert_with(|| {
                let start = table.len();
                table.resize(start + inputs + outputs, 0.0);
                let (input, labels) = table[start..].split_at_mut(inputs);
                examples.input(example, input);
                examples.labels(example, labels);
                (start / (inputs + outputs)) as u32
            }));
        }
    }
    // The kernel relies on it.
    assert!(order.len().is_multiple_of(length), "an order has no end");
    (table, order)
}
