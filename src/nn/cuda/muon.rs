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
        let (count, mut end, mut done) = (program.weight_count, program.memory_size(), 0);
        for matrix in hidden_matrices(architecture) {
            let start = matrix.place.start;
            each_step.push(program.adam(done..start));
            each_step.push(mix(count + start, [1, matrix.place.len()], 3 * count + start, [1.0, 1.0, 0.0]));
            by_matrix.push(update(&matrix, program, &mut end));
            done = matrix.place.end;
        }
        each_step.push(program.adam(done..count));
        // All matrices take each step together.
        let steps = 0..by_matrix.first().map_or(0, Vec::len);
        let steps = steps.flat_map(|step| by_matrix.iter().map(move |own| own[step]));
        let matrices = [Instruction::zero(program.memory_size()..end)].into_iter().chain(steps).collect();
        Self { each_step, matrices, memory_size: end }
    }
}

/// It takes zeroed memory from `end` on.
fn update(matrix: &Matrix, program: &Program, end: &mut usize) -> Vec<Instruction> {
    let (weights, count, columns) = (matrix.place.start, matrix.place.len(), matrix.columns);
    let (rows, sum, momentum) = (count / columns, weights + program.weight_count, weights + 2 * program.weight_count);
    let mut fresh = |size: usize| std::mem::replace(end, *end + size);
    let mut direction = fresh(count);
    let mut steps = vec![
        mix(momentum, [1, count], sum, [MOMENTUM, 1.0, 0.0]),
        mix(sum, [1, count], momentum, [1.0, MOMENTUM, 0.0]),
        Instruction::new(Kind::Normalise, direction, [1, count, 0], sum, 0).with([TINY_LENGTH, 0.0, 0.0]),
        Instruction::zero(sum..sum + count),
    ];
    for _ in 0..ITERATIONS {
        let [gram, squared, next] = [columns * columns, columns * columns, count].map(&mut fresh);
        let (by_row, [constant, linear, quadratic]) = (|start| [start, columns, 1], POLYNOMIAL);
        steps.extend([
            Instruction::product(gram, [columns, columns, rows], [direction, 1, columns], by_row(direction)),
            Instruction::product(squared, [columns; 3], by_row(gram), by_row(gram)),
            mix(gram, [columns; 2], squared, [linear, quadratic, constant]),
            Instruction::product(next, [rows, columns, columns], by_row(direction), by_row(gram)),
        ]);
        direction = next;
    }
    let descend = Instruction::new(Kind::Descend, weights, [1, count, 0], direction, program.rates());
    steps.push(descend.with([matrix.step_size(), WEIGHT_DECAY, 0.0]));
    steps
}
