//! The kernels as candle operations that work in place, so a training step allocates no tensor.

use std::cell::{Cell, RefCell};

use candle_core::{CpuStorage, Device, InplaceOp1, InplaceOp2, InplaceOp3, Layout, Result, Storage, Tensor, bail};

use super::kernels::{self, LANES, Line, Plan, Scratch, dispatch};

/// A tensor of zeros that starts on a cache line.
pub fn buffer(lines: usize) -> Result<Tensor> {
    let values = vec![0_f32; (lines + 1) * LANES];
    let (len, skipped) = (values.len(), kernels::to_cache_line(&values));
    Tensor::from_vec(values, len, &Device::Cpu)?.narrow(0, skipped, lines * LANES)
}

fn lines<'a>(storage: &'a CpuStorage, layout: &Layout) -> Result<&'a [Line]> {
    match (storage, layout.contiguous_offsets()) {
        (CpuStorage::F32(values), Some((start, end))) => Ok(values[start..end].as_chunks().0),
        _ => bail!("the kernels need contiguous float32 tensors"),
    }
}

fn lines_mut<'a>(storage: &'a mut CpuStorage, layout: &Layout) -> Result<&'a mut [Line]> {
    match (storage, layout.contiguous_offsets()) {
        (CpuStorage::F32(values), Some((start, end))) => Ok(values[start..end].as_chunks_mut().0),
        _ => bail!("the kernels need contiguous float32 tensors"),
    }
}

/// Looks at a buffer where it lies.
pub fn read<T>(tensor: &Tensor, look: impl FnOnce(&[Line]) -> T) -> Result<T> {
    let (storage, layout) = tensor.storage_and_layout();
    let Storage::Cpu(storage) = &*storage else { bail!("the buffer is not in main memory") };
    Ok(look(lines(storage, layout)?))
}

/// Changes a buffer where it lies.
pub fn write(tensor: &Tensor, change: impl FnOnce(&mut [Line])) -> Result<()> {
    struct Write<F>(Cell<Option<F>>);

    impl<F: FnOnce(&mut [Line])> InplaceOp1 for Write<F> {
        fn name(&self) -> &'static str {
            "write"
        }

        fn cpu_fwd(&self, storage: &mut CpuStorage, layout: &Layout) -> Result<()> {
            if let Some(change) = self.0.take() {
                change(lines_mut(storage, layout)?);
            }
            Ok(())
        }
    }

    tensor.inplace_op1(&Write(Some(change).into()))
}

/// Changes the nodes' values; reads the weights.
pub struct Forward<'a> {
    pub plan: &'a Plan,
    pub samples: usize,
    pub scratch: &'a RefCell<Scratch>,
}

impl InplaceOp2 for Forward<'_> {
    fn name(&self) -> &'static str {
        "forward"
    }

    fn cpu_fwd(&self, values: &mut CpuStorage, at: &Layout, weights: &CpuStorage, weights_at: &Layout) -> Result<()> {
        let (weights, values) = (lines(weights, weights_at)?, lines_mut(values, at)?);
        dispatch(kernels::Forward {
            plan: self.plan,
            samples: self.samples,
            weights,
            values,
            scratch: &mut self.scratch.borrow_mut(),
        });
        Ok(())
    }
}

/// Changes the gradients, the weights' and then the nodes'; reads the weights and the values.
pub struct Backward<'a> {
    pub plan: &'a Plan,
    pub samples: usize,
    pub scratch: &'a RefCell<Scratch>,
}

impl InplaceOp3 for Backward<'_> {
    fn name(&self) -> &'static str {
        "backward"
    }

    fn cpu_fwd(
        &self,
        gradients: &mut CpuStorage,
        at: &Layout,
        weights: &CpuStorage,
        weights_at: &Layout,
        values: &CpuStorage,
        values_at: &Layout,
    ) -> Result<()> {
        let (weight_gradients, node_gradients) = lines_mut(gradients, at)?.split_at_mut(self.plan.weight_lines);
        let (weights, values) = (lines(weights, weights_at)?, lines(values, values_at)?);
        let (plan, samples, scratch) = (self.plan, self.samples, &mut *self.scratch.borrow_mut());
        dispatch(kernels::Backward { plan, samples, weights, values, node_gradients, weight_gradients, scratch });
        Ok(())
    }
}

/// Changes the weights and their two moments; reads the gradients.
pub struct Adam {
    pub rate: f32,
    pub step: i32,
}

impl InplaceOp2 for Adam {
    fn name(&self) -> &'static str {
        "adam"
    }

    fn cpu_fwd(
        &self,
        state: &mut CpuStorage,
        at: &Layout,
        gradients: &CpuStorage,
        gradients_at: &Layout,
    ) -> Result<()> {
        let state = lines_mut(state, at)?;
        let gradient = &lines(gradients, gradients_at)?[..state.len() / 3];
        dispatch(kernels::AdamStep { state, gradient, rate: self.rate, step: self.step });
        Ok(())
    }
}
