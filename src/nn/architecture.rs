//! What a network computes, with no word on how.
//!
//! There is one kind of layer. At each position `p` it computes
//!
//! ```text
//! out[p] = relu(bias + residual[p] + Σ over taps: source[reach(p)] · W_tap)
//! ```
//!
//! A convolution has a tap for each offset, a dense layer has one for each position of its source,
//! and taps on several sources concatenate them.

use std::ops::Range;

use rand::Rng;

/// An input or a layer's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node(pub(super) usize);

/// The size of a node, for one sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub positions: usize,
    pub channels: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    /// The output is shorter than the source.
    None,
    /// Zeros before the first position keep the length.
    Left,
    /// Zeros on both sides keep the length.
    Both,
}

/// One weight matrix. Output position `p` reads the source at `p + shift`, where there is one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tap {
    pub source: Node,
    pub shift: isize,
}

#[derive(Clone, Debug)]
pub struct Layer {
    pub(super) shape: Shape,
    pub(super) taps: Vec<Tap>,
    pub(super) residual: Option<Node>,
    pub(super) relu: bool,
}

impl Layer {
    /// Leaves out the ReLU.
    pub fn linear(self) -> Self {
        Self { relu: false, ..self }
    }

    /// Also reads what `other` reads, as if the two sources were concatenated.
    pub fn and(mut self, other: Self) -> Self {
        assert_eq!(self.shape, other.shape);
        self.taps.extend(other.taps);
        self
    }

    /// Adds a node before the ReLU. One with a single position is added at every position.
    pub fn plus(self, residual: Node) -> Self {
        Self { residual: Some(residual), ..self }
    }
}

/// Layers in the order of computation; the last is the output.
///
/// Plain weights follow that order. Each layer is a row-major matrix with a column for each output
/// channel: the bias is its first row, and each tap adds a row for each channel of its source.
#[derive(Clone, Debug)]
pub struct Architecture {
    /// The inputs come first, as layers without taps.
    pub(super) layers: Vec<Layer>,
    pub(super) inputs: usize,
}

impl Architecture {
    pub fn new(inputs: &[Shape]) -> Self {
        let input = |&shape| Layer { shape, taps: Vec::new(), residual: None, relu: false };
        Self { layers: inputs.iter().map(input).collect(), inputs: inputs.len() }
    }

    pub const fn input(index: usize) -> Node {
        Node(index)
    }

    /// A convolution over `source` that reads `width` positions, `dilation` apart.
    pub fn conv(&self, source: Node, width: usize, dilation: usize, padding: Padding, channels: usize) -> Layer {
        let reach = (width - 1) * dilation;
        let (before, lost) = match padding {
            Padding::None => (0, reach),
            Padding::Left => (reach, 0),
            Padding::Both => (reach / 2, 0),
        };
        let tap = |index: usize| Tap { source, shift: (index * dilation) as isize - before as isize };
        Layer {
            shape: Shape { positions: self.shape(source).positions - lost, channels },
            taps: (0..width).map(tap).collect(),
            residual: None,
            relu: true,
        }
    }

    /// The same small dense layer at each position.
    pub fn pointwise(&self, source: Node, channels: usize) -> Layer {
        self.conv(source, 1, 1, Padding::None, channels)
    }

    /// A fully connected layer over all positions of `source`.
    pub fn dense(&self, source: Node, channels: usize) -> Layer {
        self.conv(source, self.shape(source).positions, 1, Padding::None, channels)
    }

    pub fn push(&mut self, layer: Layer) -> Node {
        let fitting = [layer.shape, Shape { positions: 1, ..layer.shape }];
        assert!(layer.residual.is_none_or(|node| fitting.contains(&self.shape(node))), "a residual of another shape");
        self.layers.push(layer);
        self.output()
    }

    pub fn output(&self) -> Node {
        Node(self.layers.len() - 1)
    }

    pub fn shape(&self, node: Node) -> Shape {
        self.layers[node.0].shape
    }

    /// How many inputs each output of a layer has.
    pub(super) fn fan_in(&self, layer: &Layer) -> usize {
        layer.taps.iter().map(|tap| self.shape(tap.source).channels).sum()
    }

    /// The output positions at which a tap reads its source and not the padding.
    pub(super) fn covered(&self, layer: &Layer, tap: Tap) -> Range<usize> {
        let within = |position: isize| position.clamp(0, layer.shape.positions as isize) as usize;
        within(-tap.shift)..within(self.shape(tap.source).positions as isize - tap.shift)
    }

    pub fn weight_count(&self) -> usize {
        self.layers[self.inputs..].iter().map(|layer| (1 + self.fan_in(layer)) * layer.shape.channels).sum()
    }

    /// Zeroes the weights that read some channels of a node.
    pub fn disconnect(&self, mut weights: &mut [f32], source: Node, channels: Range<usize>) {
        for layer in &self.layers[self.inputs..] {
            let columns = layer.shape.channels;
            weights = &mut weights[columns..];
            for tap in &layer.taps {
                if tap.source == source {
                    weights[channels.start * columns..channels.end * columns].fill(0.0);
                }
                weights = &mut weights[self.shape(tap.source).channels * columns..];
            }
        }
    }

    /// Floating-point operations in the matrix products of a training step, for each sample.
    pub fn training_flops(&self) -> usize {
        let flops = |layer: &Layer, tap: Tap| {
            let passes = if tap.source.0 < self.inputs { 2 } else { 3 };
            2 * passes * self.covered(layer, tap).len() * self.shape(tap.source).channels * layer.shape.channels
        };
        self.layers.iter().flat_map(|layer| layer.taps.iter().map(|&tap| flops(layer, tap))).sum()
    }

    /// He's uniform initialisation, with the output layer's scaled by `output_gain`.
    pub fn initial_weights(&self, output_gain: f32, random: &mut impl Rng) -> Vec<f32> {
        let mut weights = Vec::with_capacity(self.weight_count());
        for (index, layer) in self.layers.iter().enumerate().skip(self.inputs) {
            let (fan_in, channels) = (self.fan_in(layer), layer.shape.channels);
            let gain = if Node(index) == self.output() { output_gain } else { 1.0 };
            let limit = gain * (6.0 / fan_in as f32).sqrt();
            weights.extend(std::iter::repeat_n(0.0, channels));
            weights.extend((0..fan_in * channels).map(|_| limit * (2.0 * random.random::<f32>() - 1.0)));
        }
        weights
    }
}
