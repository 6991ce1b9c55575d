//! Muon as instructions. A hidden matrix has no use for Adam's moments, so they hold its sum and its momentum.

use super::instruction::{Instruction, Kind};
use super::program::Program;
use crate::nn::Architecture;
use crate::nn::muon::{ITERATIONS, MOMENTUM, Matrix, POLYNOMIAL, TINY_LENGTH, WEIGHT_DECAY, hidden_matrices};

pub struct Updates {
    /// After each backward pass: the matrices' gradients are summed, and Adam moves the other weights.
    pub each_step: Vec<Instruction>,
    /// At the end of each period.
    pub matrices: Vec<Instruction>,
    /// The end of the memory that those work in, which starts at the end of the program's.
    pub memory_size: usize,
}

fn mix(out: usize, size: [usize; 2], left: usize, factors: [f32; 3]) -> Instruction {
    Instruction::new(Kind::Mix, out, [size[0], size[1], 0], left, 0).with(factors)
}

impl Updates {
    pub fn new(architecture: &Architecture, program: &Program) -> Self {
        let (mut each_step, mut by_matrix) = (Vec::new(), Vec::new());
        let (stride, mut end, mut done) = (program.stride, program.memory_size, 0);
        for matrix in hidden_matrices(architecture) {
            let start = matrix.place.start;
            each_step.push(program.adam(done..start));
            each_step.push(mix(stride + start, [1, matrix.place.len()], 3 * stride + start, [1.0, 1.0, 0.0]));
            by_matrix.push(update(&matrix, program, &mut end));
            done = matrix.place.end;
        }
        each_step.push(program.adam(done..program.weight_count));
        // All matrices take each step together.
        let steps = 0..by_matrix.first().map_or(0, Vec::len);
        let matrices = steps.flat_map(|step| by_matrix.iter().map(move |own| own[step].clone())).collect();
        Self { each_step, matrices, memory_size: end }
    }
}

/// It takes the memory that it works in from `end` on.
fn update(matrix: &Matrix, program: &Program, end: &mut usize) -> Vec<Instruction> {
    let (weights, count, columns) = (matrix.place.start, matrix.place.len(), matrix.columns);
    let (rows, sum, momentum) = (count / columns, weights + program.stride, weights + 2 * program.stride);
    let mut fresh = |size: usize| std::mem::replace(end, *end + size);
    let [mut direction, mut next, gram, squared] = [count, count, columns * columns, columns * columns].map(&mut fresh);
    let mut steps = vec![
        mix(momentum, [1, count], sum, [MOMENTUM, 1.0, 0.0]),
        mix(sum, [1, count], momentum, [1.0, MOMENTUM, 0.0]),
        Instruction::new(Kind::Normalise, direction, [1, count, 0], sum, 0).with([TINY_LENGTH, 0.0, 0.0]),
        Instruction::new(Kind::Zero, sum, [1, count, 0], 0, 0),
    ];
    for _ in 0..ITERATIONS {
        let (by_row, [constant, linear, quadratic]) = (|start| [start, columns, 1], POLYNOMIAL);
        steps.extend([
            Instruction::product(gram, [columns, columns, rows], [direction, 1, columns], by_row(direction)),
            Instruction::product(squared, [columns; 3], by_row(gram), by_row(gram)),
            mix(gram, [columns; 2], squared, [linear, quadratic, constant]),
            Instruction::product(next, [rows, columns, columns], by_row(direction), by_row(gram)),
        ]);
        (direction, next) = (next, direction);
    }
    let descend = Instruction::new(Kind::Descend, weights, [1, count, 0], direction, program.rates);
    steps.push(descend.with([matrix.step_size(), WEIGHT_DECAY, 0.0]));
    steps
}
