//! The kernels on an NVIDIA GPU. They need only the driver, which is looked for at run time.

mod program;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use candle_core::{Error, Result, bail};
use cudarc::driver::{
    CudaContext, CudaFunction, CudaSlice, CudaStream, DeviceRepr, DriverError, LaunchConfig, PushKernelArg,
};

use self::program::{Instruction, Program};
use super::cohort::{Cohort, Member};
use super::kernels::adam::{EPSILON, MEAN_DECAY, SQUARE_DECAY, corrected_rate};
use super::{Architecture, Node};

const THREADS: u32 = 256;
/// An instruction gets a block for so many of its outputs.
const OUTPUTS_FOR_A_BLOCK: usize = 2_048;

fn failed(error: DriverError) -> Error {
    Error::Msg(format!(
        "the GPU failed with {:?}; check its free memory, and that the driver is for CUDA 12.6 or later",
        error.0
    ))
}

fn on_blocks(blocks: u32) -> LaunchConfig {
    LaunchConfig { grid_dim: (blocks, 1, 1), block_dim: (THREADS, 1, 1), shared_mem_bytes: 0 }
}

/// A struct of `kernels.cu` whose fields all have four bytes, passed by value.
#[repr(C)]
struct Fields<const N: usize>([i32; N]);

// SAFETY: it is plain integers, without padding.
unsafe impl<const N: usize> DeviceRepr for Fields<N> {}

/// The kernels count places in 32 bits.
fn compile(architecture: &Architecture, samples: usize) -> Result<Program> {
    let program = Program::new(architecture, samples);
    if i32::try_from(program.memory_size()).is_err() {
        bail!("a batch of {samples} is too large for the GPU");
    }
    Ok(program)
}

pub struct Gpu {
    pub name: String,
    context: Arc<CudaContext>,
    run_instruction: CudaFunction,
    train_cohort: CudaFunction,
}

impl Gpu {
    pub fn open() -> Result<Self> {
        // SAFETY: this loads the driver's library, whose initialisers ask nothing of the caller.
        if !unsafe { cudarc::driver::sys::is_culib_present() } {
            bail!("there is no NVIDIA driver (libcuda); in a pod, set the runtime class that provides it");
        }
        let open = || {
            let context = CudaContext::new(0)?;
            // SAFETY: each buffer is only ever used on the stream that made it.
            unsafe { context.disable_event_tracking() };
            let module = context.load_module(include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx")).into())?;
            let (run_instruction, train_cohort) =
                (module.load_function("run_instruction")?, module.load_function("train_cohort")?);
            Ok(Self { name: context.name()?, context, run_instruction, train_cohort })
        };
        open().map_err(failed)
    }

    /// One launch takes every member through every step. Each caller has a stream of its own, so
    /// cohorts from several threads run side by side.
    pub fn fit(&self, cohort: &Cohort, members: Vec<Member>) -> Result<Vec<Vec<f32>>> {
        let Cohort { architecture, batch_size, rates, advance } = *cohort;
        let (program, input, output) =
            (compile(architecture, batch_size)?, Architecture::input(0), architecture.output());
        let (shape, outputs, size) =
            (architecture.shape(input), architecture.shape(output).channels, program.memory_size());
        let starts: Vec<&[f32]> = members.iter().map(|member| member.start).collect();
        let (examples, order) = tabulate(members, rates.len() * batch_size, shape.positions * shape.channels, outputs);
        let counts = [
            rates.len(),
            batch_size,
            program.forward.len(),
            program.backward.len(),
            program.weight_count,
            size,
            program.values(input).start,
            shape.positions,
            shape.channels,
            program.values(output).start,
            program.gradient(output).start,
            outputs,
        ];
        let decays = [MEAN_DECAY, SQUARE_DECAY, EPSILON].map(|value| value.to_bits().cast_signed());
        let schedule = Fields::<15>(std::array::from_fn(|at| {
            counts.get(at).map_or_else(|| decays[at - 12], |&count| count as i32)
        }));
        let rates: Vec<f32> = rates.iter().zip(1..).map(|(&rate, step)| corrected_rate(rate, step)).collect();

        let train = || {
            let stream = self.context.new_stream()?;
            let instructions = stream.clone_htod([&program.forward[..], &program.backward].concat().as_flattened())?;
            let (rates, examples, order) =
                (stream.clone_htod(&rates)?, stream.clone_htod(&examples)?, stream.clone_htod(&order)?);
            let mut memories = stream.alloc_zeros::<f32>(starts.len() * size)?;
            let weights = |member: usize| member * size..member * size + program.weight_count;
            for (member, start) in starts.iter().enumerate() {
                stream.memcpy_htod(*start, &mut memories.slice_mut(weights(member)))?;
            }
            let mut launch = stream.launch_builder(&self.train_cohort);
            launch.arg(&schedule).arg(&instructions).arg(&rates).arg(&examples).arg(&order).arg(&mut memories);
            // SAFETY: the arguments have the kernel's types. Each block stays within its own `size` floats, as the
            // program's places do, and `order` names only rows of `examples`.
            unsafe { launch.launch(on_blocks(starts.len() as u32)) }?;
            let trained = (0..starts.len()).map(|member| stream.clone_dtoh(&memories.slice(weights(member))));
            let trained = trained.collect::<std::result::Result<Vec<_>, _>>()?;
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

/// The two passes of one large network, whose loss and optimiser stay on the CPU.
pub struct Passes {
    gpu: Arc<Gpu>,
    stream: Arc<CudaStream>,
    program: Program,
    memory: CudaSlice<f32>,
    output: Node,
}

impl Passes {
    pub fn new(gpu: &Arc<Gpu>, architecture: &Architecture, samples: usize) -> Result<Self> {
        let (program, stream) = (compile(architecture, samples)?, gpu.context.new_stream().map_err(failed)?);
        let memory = stream.alloc_zeros(program.memory_size()).map_err(failed)?;
        Ok(Self { gpu: gpu.clone(), stream, program, memory, output: architecture.output() })
    }

    /// The inputs and the result are by position, sample and channel.
    pub fn forward(&mut self, weights: &[f32], inputs: &[Vec<f32>]) -> Result<Vec<f32>> {
        let inputs = inputs.iter().enumerate().map(|(node, values)| (self.program.values(Node(node)), &values[..]));
        let given: Vec<_> = inputs.chain([(0..weights.len(), weights)]).collect();
        self.run(given, &self.program.forward.clone(), self.program.values(self.output)).map_err(failed)
    }

    /// The plain weights' gradient, given the output's.
    pub fn backward(&mut self, gradient: &[f32]) -> Result<Vec<f32>> {
        let given = vec![(self.program.gradient(self.output), gradient)];
        self.run(given, &self.program.backward.clone(), self.program.weight_gradients()).map_err(failed)
    }

    fn run(
        &mut self,
        given: Vec<(Range<usize>, &[f32])>,
        pass: &[Instruction],
        wanted: Range<usize>,
    ) -> std::result::Result<Vec<f32>, DriverError> {
        for (place, values) in given {
            self.stream.memcpy_htod(values, &mut self.memory.slice_mut(place))?;
        }
        for instruction in pass.iter().map(|&instruction| Fields(instruction)) {
            let blocks = program::outputs(&instruction.0).div_ceil(OUTPUTS_FOR_A_BLOCK) as u32;
            let mut launch = self.stream.launch_builder(&self.gpu.run_instruction);
            launch.arg(&instruction).arg(&mut self.memory);
            // SAFETY: the arguments have the kernel's types, and the program's places lie within `memory`.
            unsafe { launch.launch(on_blocks(blocks)) }?;
        }
        let result = self.stream.clone_dtoh(&self.memory.slice(wanted))?;
        self.stream.synchronize().map(|()| result)
    }
}
