//! Where each node and weight lies in the flat buffers. All offsets count [`Line`]s.
//!
//! A node is indexed by block of 16 channels, position and sample, so a shifted tap is a shifted
//! slice. A layer's weights are one panel for each block of outputs, with a line for each row of
//! its plain matrix.

use std::ops::Range;

use super::{LANES, Line};
use crate::nn::{Architecture, Node};

/// The product of one tap with one block of its source's channels.
#[derive(Clone, Debug)]
pub struct Link {
    pub source: Node,
    pub block: usize,
    /// Channels in the block; the last one may have fewer than [`LANES`].
    pub depth: usize,
    /// The first of its rows in a panel.
    pub row: usize,
    /// The output positions that it feeds, and the source position of the first.
    pub outputs: Range<usize>,
    pub first_input: usize,
}

#[derive(Clone, Debug)]
pub struct Placed {
    pub positions: usize,
    pub channels: usize,
    pub blocks: usize,
    pub links: Vec<Link>,
    /// Where the node starts, for a batch of one sample.
    start: usize,
    panels: usize,
    panel_len: usize,
}

impl Placed {
    pub fn lines(&self, samples: usize) -> Range<usize> {
        self.block(0, samples).start..self.block(self.blocks, samples).start
    }

    pub fn block(&self, block: usize, samples: usize) -> Range<usize> {
        let start = (self.start + block * self.positions) * samples;
        start..start + self.positions * samples
    }

    pub fn panel(&self, block: usize) -> Range<usize> {
        let start = self.panels + block * self.panel_len;
        start..start + self.panel_len
    }

    pub fn depth(&self, block: usize) -> usize {
        LANES.min(self.channels - block * LANES)
    }
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub architecture: Architecture,
    pub nodes: Vec<Placed>,
    /// Lines of all nodes, for one sample.
    pub node_lines: usize,
    pub weight_lines: usize,
}

impl Plan {
    pub fn new(architecture: Architecture) -> Self {
        let (mut nodes, mut start, mut panels) = (Vec::<Placed>::new(), 0, 0);
        for layer in &architecture.layers {
            let mut links = Vec::new();
            let mut row = usize::from(!layer.taps.is_empty());
            for &tap in &layer.taps {
                let outputs = architecture.covered(layer, tap);
                let first_input = outputs.start.saturating_add_signed(tap.shift);
                let source = &nodes[tap.source.0];
                for block in 0..source.blocks {
                    let depth = source.depth(block);
                    links.push(Link { source: tap.source, block, depth, row, outputs: outputs.clone(), first_input });
                    row += depth;
                }
            }
            let (positions, channels) = (layer.shape.positions, layer.shape.channels);
            let blocks = channels.div_ceil(LANES);
            nodes.push(Placed { positions, channels, blocks, links, start, panels, panel_len: row });
            start += blocks * positions;
            panels += blocks * row;
        }
        Self { architecture, nodes, node_lines: start, weight_lines: panels }
    }

    /// Each weight line with its number of used lanes, in the order of the plain weights.
    fn plain_order(&self) -> impl Iterator<Item = (usize, usize)> + '_ {
        self.nodes.iter().flat_map(|node| {
            let row = move |row| (0..node.blocks).map(move |block| (node.panel(block).start + row, node.depth(block)));
            (0..node.panel_len).flat_map(row)
        })
    }

    pub fn pack(&self, mut plain: &[f32], lines: &mut [Line]) {
        for (line, used) in self.plain_order() {
            let (row, rest) = plain.split_at(used);
            lines[line][..used].copy_from_slice(row);
            plain = rest;
        }
    }

    pub fn unpack(&self, lines: &[Line]) -> Vec<f32> {
        let mut plain = Vec::with_capacity(self.architecture.weight_count());
        self.plain_order().for_each(|(line, used)| plain.extend_from_slice(&lines[line][..used]));
        plain
    }
}
