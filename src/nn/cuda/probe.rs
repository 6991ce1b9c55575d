//! For the tests: a network's two passes on the GPU, with any loss between them on the CPU.

use candle_core::Result;

use super::learner::Pass;
use super::program::Program;
use super::{Gpu, failed};
use crate::nn::kernels::LANES;
use crate::nn::{Batch, BatchMut, Network, Node, Shape, ops};

/// In the GPU's order.
fn cells(shape: Shape, samples: usize) -> impl Iterator<Item = (usize, usize, usize)> {
    (0..shape.positions).flat_map(move |p| (0..samples).flat_map(move |s| (0..shape.channels).map(move |c| (s, p, c))))
}

impl Gpu {
    /// The loss of the batch that the network has been filled with, and the plain weights' gradient.
    pub fn differentiate(
        &self,
        network: &Network,
        samples: usize,
        loss: impl FnOnce(&Batch, &mut BatchMut) -> f32,
    ) -> Result<(f32, Vec<f32>)> {
        let architecture = &network.plan.architecture;
        let (program, output) = (Program::new(architecture, samples), architecture.output());
        let plain = |node: Node, lines: &[[f32; LANES]]| -> Vec<f32> {
            let batch = network.node(node, lines, samples);
            cells(batch.shape, samples).map(|(s, p, c)| batch.get(s, p, c)).collect()
        };
        let (mut values, weights) = (ops::read(&network.values, <[_]>::to_vec)?, network.weights()?);
        let differentiate = || {
            let stream = self.context.new_stream()?;
            let mut memory = stream.alloc_zeros(program.memory_size)?;
            stream.memcpy_htod(&weights, &mut memory.slice_mut(..weights.len()))?;
            for node in (0..architecture.inputs).map(Node) {
                stream.memcpy_htod(&plain(node, &values), &mut memory.slice_mut(program.values(node)))?;
            }
            let (forward, backward) =
                (Pass::new(self, &stream, &program.forward)?, Pass::new(self, &stream, &program.backward)?);
            forward.run(&stream, &mut memory)?;
            let outputs = stream.clone_dtoh(&memory.slice(program.values(output)))?;
            stream.synchronize()?;

            let (mut slopes, mut batch) = (values.clone(), network.node_mut(output, &mut values, samples));
            cells(batch.shape, samples).zip(outputs).for_each(|((s, p, c), value)| batch.set(s, p, c, value));
            let loss =
                loss(&network.node(output, &values, samples), &mut network.node_mut(output, &mut slopes, samples));
            stream.memcpy_htod(&plain(output, &slopes), &mut memory.slice_mut(program.gradient(output)))?;
            backward.run(&stream, &mut memory)?;
            let gradient = stream.clone_dtoh(&memory.slice(program.weight_gradients()))?;
            stream.synchronize().map(|()| (loss, gradient))
        };
        differentiate().map_err(failed)
    }
}
