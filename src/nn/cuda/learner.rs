//! One large network that learns on the GPU from examples that lie there. Between its first step and
//! its last, nothing is copied to or from the host.

use std::sync::Arc;

use candle_core::{Result, bail};
use cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use cudarc::driver::{CudaFunction, CudaGraph, CudaSlice, CudaStream, PushKernelArg};
use cudarc::nvrtc::Ptx;
use rayon::prelude::*;

use super::instruction::{Instruction, encode, launches};
use super::muon::Updates;
use super::program::Program;
use super::{Driven, Fields, Gpu, THREADS, check_size, failed, on_blocks};
use crate::nn::kernels::adam::corrected_rate;
use crate::nn::muon::PERIOD;
use crate::nn::{Architecture, Node};

/// Examples that the host holds at a time.
const EXAMPLES_IN_A_COPY: usize = 4_096;

/// A row for each example: its inputs, each by position and channel, and then its labels.
pub struct Table<'a> {
    gpu: &'a Gpu,
    rows: CudaSlice<f32>,
    width: usize,
}

impl<'a> Table<'a> {
    /// `write` fills an example's row.
    pub fn new(gpu: &'a Gpu, count: usize, width: usize, write: impl Fn(usize, &mut [f32]) + Sync) -> Result<Self> {
        let upload = || {
            let stream = gpu.context.new_stream()?;
            let (mut rows, mut part) = (stream.alloc_zeros(count * width)?, Vec::new());
            for first in (0..count).step_by(EXAMPLES_IN_A_COPY) {
                part.resize(EXAMPLES_IN_A_COPY.min(count - first) * width, 0.0);
                part.par_chunks_mut(width).enumerate().for_each(|(index, row)| write(first + index, row));
                stream.memcpy_htod(&part, &mut rows.slice_mut(first * width..first * width + part.len()))?;
                stream.synchronize()?;
            }
            Ok(Self { gpu, rows, width })
        };
        upload().map_err(failed)
    }
}

/// A kernel that writes the output's gradient, with a thread for each position of each sample. It takes
/// `struct { int samples, rows, output, gradient; }` and the network's memory, in which those are the
/// places of the batch's rows, the output and its gradient.
pub struct Loss {
    /// What nvcc made of its source.
    pub module: &'static [u8],
    pub name: &'static str,
}

/// Instructions on the device.
pub(super) struct Pass {
    kernel: CudaFunction,
    instructions: CudaSlice<i32>,
    /// For each launch, what each block does.
    launches: Vec<CudaSlice<i32>>,
}

impl Pass {
    pub fn new(gpu: &Gpu, stream: &Arc<CudaStream>, instructions: &[Instruction]) -> Driven<Self> {
        let launches = launches(instructions).into_iter().map(|blocks| stream.clone_htod(blocks.as_flattened()));
        let (launches, instructions) = (launches.collect::<Driven<_>>()?, stream.clone_htod(&encode(instructions))?);
        Ok(Self { kernel: gpu.kernel("run_instructions")?, instructions, launches })
    }

    /// `memory` must be of the size that the instructions were made for.
    pub fn run(&self, stream: &CudaStream, memory: &mut CudaSlice<f32>) -> Driven<()> {
        for blocks in &self.launches {
            let mut launch = stream.launch_builder(&self.kernel);
            launch.arg(&self.instructions).arg(blocks).arg(&mut *memory);
            // SAFETY: the arguments have the kernel's types, and a program's places lie within its memory.
            unsafe { launch.launch(on_blocks(blocks.len() / 3)) }?;
        }
        Ok(())
    }
}

/// What `launch` would have run, to be replayed with one call.
fn record(stream: &Arc<CudaStream>, launch: impl FnOnce() -> Driven<()>) -> Driven<CudaGraph> {
    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
    let (launched, graph) = (launch(), stream.end_capture(CUgraphInstantiate_flags(0)));
    Ok(launched.and(graph)?.expect("a capture that succeeds gives a graph"))
}

/// It has a stream of its own, so several learn side by side. Its optimiser is Muon.
pub struct Learner<'a> {
    /// Both passes with the loss and Adam, and the update of the hidden matrices.
    graphs: [CudaGraph; 2],
    /// The graphs point into these.
    _recorded: ([Pass; 3], CudaFunction),
    table: &'a Table<'a>,
    stream: Arc<CudaStream>,
    gather: CudaFunction,
    program: Program,
    memory: CudaSlice<f32>,
    batch: Fields<4>,
    /// The place, the positions and the channels of each input.
    inputs: CudaSlice<i32>,
    order: CudaSlice<u32>,
    batch_size: usize,
    steps: usize,
}

impl<'a> Learner<'a> {
    /// `order` has a batch of the table's rows for each step.
    pub fn new(
        table: &'a Table,
        architecture: &Architecture,
        start: &[f32],
        loss: &Loss,
        batch_size: usize,
        order: &[u32],
    ) -> Result<Self> {
        let (gpu, output, program) = (table.gpu, architecture.output(), Program::new(architecture, batch_size));
        let updates = Updates::new(architecture, &program);
        let (rows, size) = (updates.memory_size, updates.memory_size + batch_size * table.width);
        check_size(size, batch_size)?;
        let inputs: Vec<_> =
            (0..architecture.inputs).map(|node| (Node(node), architecture.shape(Node(node)))).collect();
        if order.iter().any(|&row| row as usize >= table.rows.len() / table.width)
            || inputs.iter().map(|(_, shape)| shape.positions * shape.channels).sum::<usize>() > table.width
        {
            bail!("the table does not hold the examples");
        }
        let places =
            inputs.iter().flat_map(|&(node, shape)| [program.values(node).start, shape.positions, shape.channels]);
        let places: Vec<i32> = places.map(|field| field as i32).collect();

        let prepare = || {
            let stream = gpu.context.new_stream()?;
            let mut memory = stream.alloc_zeros(size)?;
            stream.memcpy_htod(start, &mut memory.slice_mut(..program.weight_count))?;
            let backward = [&program.backward[..], &updates.each_step].concat();
            let pass = |instructions| Pass::new(gpu, &stream, instructions);
            let (forward, backward, matrices) = (pass(&program.forward)?, pass(&backward)?, pass(&updates.matrices)?);
            let loss = gpu.context.load_module(Ptx::from_binary(loss.module.into()))?.load_function(loss.name)?;
            let scored = Fields::from([batch_size, rows, program.values(output).start, program.gradient(output).start]);
            let step = record(&stream, || {
                forward.run(&stream, &mut memory)?;
                let blocks = (batch_size * architecture.shape(output).positions).div_ceil(THREADS);
                // SAFETY: the arguments are those that `Loss` asks for, and the places lie within `memory`.
                unsafe { stream.launch_builder(&loss).arg(&scored).arg(&mut memory).launch(on_blocks(blocks)) }?;
                backward.run(&stream, &mut memory)
            })?;
            let update = record(&stream, || matrices.run(&stream, &mut memory))?;
            Ok(Self {
                graphs: [step, update],
                _recorded: ([forward, backward, matrices], loss),
                table,
                gather: gpu.kernel("gather")?,
                memory,
                batch: Fields::from([table.width, inputs.len(), rows, program.rates]),
                inputs: stream.clone_htod(&places)?,
                order: stream.clone_htod(order)?,
                program,
                stream,
                batch_size,
                steps: 0,
            })
        };
        prepare().map_err(failed)
    }

    /// Returns before the GPU has taken the step.
    pub fn step(&mut self, rate: f32) -> Result<()> {
        let picked = self.order.slice(self.steps * self.batch_size..(self.steps + 1) * self.batch_size);
        self.steps += 1;
        let corrected = corrected_rate(rate, self.steps as i32);
        let mut launch = self.stream.launch_builder(&self.gather);
        launch.arg(&self.batch).arg(&self.inputs).arg(&self.table.rows).arg(&picked);
        launch.arg(&rate).arg(&corrected).arg(&mut self.memory);
        // SAFETY: the arguments have the kernel's types, and `new` has checked the order and the rows' width.
        unsafe { launch.launch(on_blocks(self.batch_size)) }.map_err(failed)?;
        let due = if self.steps.is_multiple_of(PERIOD as usize) { 2 } else { 1 };
        self.graphs[..due].iter().try_for_each(CudaGraph::launch).map_err(failed)
    }

    /// Waits for the steps so far.
    pub fn wait(&self) -> Result<()> {
        self.stream.synchronize().map_err(failed)
    }

    fn read(&self, place: std::ops::Range<usize>) -> Result<Vec<f32>> {
        let values = self.stream.clone_dtoh(&self.memory.slice(place)).map_err(failed)?;
        self.wait().map(|()| values)
    }

    pub fn weights(&self) -> Result<Vec<f32>> {
        self.read(0..self.program.weight_count)
    }

    /// That of the last step.
    #[cfg(test)]
    pub fn gradient(&self) -> Result<Vec<f32>> {
        self.read(self.program.weight_gradients())
    }
}

impl Drop for Learner<'_> {
    /// After an error, steps that read the table may still be under way.
    fn drop(&mut self) {
        self.wait().ok();
    }
}
