//! An architecture with its weights, ready to run.

use std::cell::RefCell;

use candle_core::{Result, Tensor, bail};

use super::batch::View;
use super::kernels::{Line, Plan, Scratch};
use super::{Architecture, Batch, BatchMut, Node, ops};

/// The place for a batch's inputs.
pub struct Inputs<'a> {
    network: &'a Network,
    lines: &'a mut [Line],
    samples: usize,
}

impl Inputs<'_> {
    pub fn node(&mut self, node: Node) -> BatchMut<'_> {
        self.network.node_mut(node, self.lines, self.samples)
    }
}

pub struct Network {
    pub(super) plan: Plan,
    pub(super) weights: Tensor,
    /// Every node's values from the last run.
    pub(super) values: Tensor,
    pub(super) scratch: RefCell<Scratch>,
    capacity: usize,
}

impl Network {
    /// A network for batches of up to `capacity` samples.
    pub fn new(architecture: &Architecture, weights: &[f32], capacity: usize) -> Result<Self> {
        let plan = Plan::new(architecture.clone());
        let buffer = ops::buffer(plan.weight_lines)?;
        Self::in_buffer(plan, buffer, weights, capacity)
    }

    pub(super) fn in_buffer(plan: Plan, buffer: Tensor, weights: &[f32], capacity: usize) -> Result<Self> {
        let needed = plan.architecture.weight_count();
        if weights.len() != needed {
            bail!("the network has {needed} weights, but {} were given", weights.len());
        }
        ops::write(&buffer, |lines| plan.pack(weights, lines))?;
        Ok(Self {
            values: ops::buffer(plan.node_lines * capacity)?,
            weights: buffer,
            plan,
            scratch: RefCell::default(),
            capacity,
        })
    }

    pub fn weights(&self) -> Result<Vec<f32>> {
        ops::read(&self.weights, |lines| self.plan.unpack(lines))
    }

    /// Runs the network on the `samples` that `fill` writes, and hands the output to `read`.
    pub fn run<T>(
        &mut self,
        samples: usize,
        fill: impl FnOnce(&mut Inputs),
        read: impl FnOnce(&Batch) -> T,
    ) -> Result<T> {
        self.fill(samples, fill)?;
        self.forward(samples)?;
        ops::read(&self.values, |lines| read(&self.node(self.plan.architecture.output(), lines, samples)))
    }

    pub(super) fn fill(&self, samples: usize, fill: impl FnOnce(&mut Inputs)) -> Result<()> {
        if !(1..=self.capacity).contains(&samples) {
            bail!("a batch holds 1 to {} samples, not {samples}", self.capacity);
        }
        ops::write(&self.values, |lines| fill(&mut Inputs { network: self, lines, samples }))
    }

    pub(super) fn forward(&self, samples: usize) -> Result<()> {
        self.values.inplace_op2(&self.weights, &ops::Forward { plan: &self.plan, samples, scratch: &self.scratch })
    }

    pub(super) fn node<'a>(&self, node: Node, lines: &'a [Line], samples: usize) -> Batch<'a> {
        View {
            lines: &lines[self.plan.nodes[node.0].lines(samples)],
            shape: self.plan.architecture.shape(node),
            samples,
        }
    }

    pub(super) fn node_mut<'a>(&self, node: Node, lines: &'a mut [Line], samples: usize) -> BatchMut<'a> {
        let lines = &mut lines[self.plan.nodes[node.0].lines(samples)];
        View { lines, shape: self.plan.architecture.shape(node), samples }
    }
}
