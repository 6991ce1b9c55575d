//! Gradient descent on a network on the CPU.

use candle_core::{Result, Tensor, bail};

use super::kernels::{LANES, Plan};
use super::muon::Muon;
use super::{Architecture, Batch, BatchMut, Inputs, Network, ops};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Optimiser {
    Adam,
    /// For the hidden matrices, with Adam for the rest.
    Muon,
}

pub struct Trainer {
    network: Network,
    /// The network's weights, then Adam's two moments.
    state: Tensor,
    /// The weights' gradients, then the nodes'.
    gradients: Tensor,
    batch_size: usize,
    steps: i32,
    muon: Option<Muon>,
}

impl Trainer {
    pub fn new(architecture: &Architecture, weights: &[f32], batch_size: usize, optimiser: Optimiser) -> Result<Self> {
        if architecture.layers[architecture.output().0].relu {
            bail!("the output layer must be linear");
        }
        let plan = Plan::new(architecture.clone());
        let state = ops::buffer(3 * plan.weight_lines)?;
        let gradients = ops::buffer(plan.weight_lines + plan.node_lines * batch_size)?;
        let shared = state.narrow(0, 0, plan.weight_lines * LANES)?;
        let network = Network::in_buffer(plan, shared, weights, batch_size)?;
        Ok(Self {
            network,
            state,
            gradients,
            batch_size,
            steps: 0,
            muon: (optimiser == Optimiser::Muon).then(|| Muon::new(architecture)),
        })
    }

    pub fn weights(&self) -> Result<Vec<f32>> {
        self.network.weights()
    }

    /// Takes one step and returns the loss before it.
    ///
    /// `fill` writes the batch. `loss` reads the output, and writes the loss's gradient for it.
    pub fn step(
        &mut self,
        rate: f32,
        fill: impl FnOnce(&mut Inputs),
        loss: impl FnOnce(&Batch, &mut BatchMut) -> f32,
    ) -> Result<f32> {
        let loss = self.differentiate(fill, loss)?;
        self.steps += 1;
        if let Some(muon) = &mut self.muon {
            let plan = &self.network.plan;
            let mut gradient = ops::read(&self.gradients, |lines| plan.unpack(lines))?;
            if muon.take(&mut gradient, self.steps) {
                let mut weights = self.network.weights()?;
                muon.update(&mut weights, rate);
                ops::write(&self.network.weights, |lines| plan.pack(&weights, lines))?;
            }
            ops::write(&self.gradients, |lines| plan.pack(&gradient, lines))?;
        }
        self.state.inplace_op2(&self.gradients, &ops::Adam { rate, step: self.steps })?;
        Ok(loss)
    }

    fn differentiate(
        &mut self,
        fill: impl FnOnce(&mut Inputs),
        loss: impl FnOnce(&Batch, &mut BatchMut) -> f32,
    ) -> Result<f32> {
        self.network.fill(self.batch_size, fill)?;
        self.network.forward(self.batch_size)?;
        let (network, samples, mut value) = (&self.network, self.batch_size, 0.0);
        let (plan, output) = (&network.plan, network.plan.architecture.output());
        ops::read(&network.values, |values| {
            ops::write(&self.gradients, |gradients| {
                let mut gradient = network.node_mut(output, &mut gradients[plan.weight_lines..], samples);
                value = loss(&network.node(output, values, samples), &mut gradient);
            })
        })??;
        let backward = ops::Backward { plan, samples, scratch: &network.scratch };
        self.gradients.inplace_op3(&network.weights, &network.values, &backward).map(|()| value)
    }

    /// The loss and its gradient for the plain weights, without a step.
    #[cfg(test)]
    pub fn gradient(
        &mut self,
        device: &super::Device,
        fill: impl FnOnce(&mut Inputs),
        loss: impl FnOnce(&Batch, &mut BatchMut) -> f32,
    ) -> Result<(f32, Vec<f32>)> {
        match device {
            super::Device::Cpu => Ok((
                self.differentiate(fill, loss)?,
                ops::read(&self.gradients, |lines| self.network.plan.unpack(lines))?,
            )),
            #[cfg(feature = "cuda")]
            super::Device::Cuda(gpu) => {
                self.network.fill(self.batch_size, fill)?;
                gpu.differentiate(&self.network, self.batch_size, loss)
            }
        }
    }
}
