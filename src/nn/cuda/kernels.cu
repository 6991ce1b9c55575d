// Runs the instructions that program.rs and muon.rs make of a network. Every block has THREADS threads, and
// every sum is taken in one order, so a run can be repeated exactly.

constexpr int THREADS = 256;
// A product goes through its depth in slices of this many, and each thread holds SIDE x SIDE outputs.
constexpr int SLICE = 16;
constexpr int SIDE = 4;

enum Kind { START, PRODUCT, RELU, RELU_BACK, FOLD, ZERO, MIX, NORMALISE, DESCEND, ADAM };

// As in instruction.rs. Places count floats from the start of a network's memory.
struct Instruction {
  int kind, out, rows, columns, depth;
  int left, left_row, left_depth;
  int right, right_depth, right_column;
  float a, b, c;
};

// The padding keeps the rows of a slice in different banks, and 16-byte aligned.
struct alignas(16) Shared {
  float left[SLICE][THREADS + SIDE];
  float right[SLICE][64 + SIDE];
};

// Copies a slice of a matrix, with neighbouring threads on neighbouring addresses.
template <int WIDTH>
__device__ void load(float (*slice)[WIDTH], const float* from, int count, int known, int stride, int depth, int depth_stride) {
  for (int cell = threadIdx.x; cell < SLICE * count; cell += THREADS) {
    const int at = depth_stride == 1 ? cell / SLICE : cell % count;
    const int deep = depth_stride == 1 ? cell % SLICE : cell / count;
    slice[deep][at] = at < known && deep < depth ? from[at * stride + deep * depth_stride] : 0.0f;
  }
}

// A tile is as narrow as the output allows, so that small layers keep all threads busy.
template <int WIDTH>
__device__ void product(const Instruction& it, float* memory, Shared& shared, int block, int blocks) {
  constexpr int HEIGHT = THREADS * SIDE * SIDE / WIDTH;
  const int across = (it.columns + WIDTH - 1) / WIDTH, down = (it.rows + HEIGHT - 1) / HEIGHT;
  const int own_row = threadIdx.x / (WIDTH / SIDE) * SIDE, own_column = threadIdx.x % (WIDTH / SIDE) * SIDE;
  for (int tile = block; tile < across * down; tile += blocks) {
    const int top = tile / across * HEIGHT, side = tile % across * WIDTH;
    const bool works = top + own_row < it.rows && side + own_column < it.columns;
    float sums[SIDE][SIDE] = {};
    for (int deep = 0; deep < it.depth; deep += SLICE) {
      const float* left = memory + it.left + top * it.left_row + deep * it.left_depth;
      const float* right = memory + it.right + side * it.right_column + deep * it.right_depth;
      load(shared.left, left, HEIGHT, it.rows - top, it.left_row, it.depth - deep, it.left_depth);
      load(shared.right, right, WIDTH, it.columns - side, it.right_column, it.depth - deep, it.right_depth);
      __syncthreads();
      if (works) {
#pragma unroll
        for (int k = 0; k < SLICE; k++)
#pragma unroll
          for (int row = 0; row < SIDE; row++)
#pragma unroll
            for (int column = 0; column < SIDE; column++)
              sums[row][column] += shared.left[k][own_row + row] * shared.right[k][own_column + column];
      }
      __syncthreads();
    }
#pragma unroll
    for (int row = 0; row < SIDE; row++)
#pragma unroll
      for (int column = 0; column < SIDE; column++) {
        const int at_row = top + own_row + row, at_column = side + own_column + column;
        if (at_row < it.rows && at_column < it.columns) memory[it.out + at_row * it.columns + at_column] += sums[row][column];
      }
  }
}

// Adds up `depth` matrices. Where they are small, several threads share each cell.
__device__ void fold(const Instruction& it, float* memory, Shared& shared, int block, int blocks) {
  const int count = it.rows * it.columns, lanes = count < THREADS ? count : THREADS, groups = THREADS / lanes;
  const int lane = threadIdx.x % lanes, group = threadIdx.x / lanes;
  for (int first = block * lanes; first < count; first += blocks * lanes) {
    const bool works = group < groups && first + lane < count;
    float sum = 0.0f;
    for (int deep = group; works && deep < it.depth; deep += groups) sum += memory[it.left + deep * count + first + lane];
    shared.left[0][threadIdx.x] = sum;
    __syncthreads();
    if (works && group == 0) {
      for (int other = 1; other < groups; other++) sum += shared.left[0][other * lanes + lane];
      memory[it.out + first + lane] += sum;
    }
    __syncthreads();
  }
}

__device__ float block_sum(float own, Shared& shared) {
  shared.left[0][threadIdx.x] = own;
  __syncthreads();
  float sum = 0.0f;
  for (int thread = 0; thread < THREADS; thread++) sum += shared.left[0][thread];
  __syncthreads();
  return sum;
}

// It has a single block.
__device__ void normalise(const Instruction& it, float* memory, Shared& shared) {
  float squares = 0.0f;
  for (int cell = threadIdx.x; cell < it.columns; cell += THREADS) squares += memory[it.left + cell] * memory[it.left + cell];
  const float length = sqrtf(block_sum(squares, shared)) + it.a;
  for (int cell = threadIdx.x; cell < it.columns; cell += THREADS) memory[it.out + cell] = memory[it.left + cell] / length;
}

__device__ void adam(const Instruction& it, float* weight, float rate) {
  const float gradient = weight[3 * it.depth];
  const float mean = weight[it.depth] = it.a * weight[it.depth] + (1.0f - it.a) * gradient;
  const float square = weight[2 * it.depth] = it.b * weight[2 * it.depth] + (1.0f - it.b) * gradient * gradient;
  *weight -= rate * mean / (sqrtf(square) + it.c);
}

// One of `blocks` blocks' share of an instruction.
__device__ void execute(const Instruction it, float* memory, Shared& shared, int block, int blocks) {
  if (it.kind == FOLD) return fold(it, memory, shared, block, blocks);
  if (it.kind == NORMALISE) return normalise(it, memory, shared);
  if (it.kind == PRODUCT && it.columns <= 16) return product<16>(it, memory, shared, block, blocks);
  if (it.kind == PRODUCT && it.columns <= 32) return product<32>(it, memory, shared, block, blocks);
  if (it.kind == PRODUCT) return product<64>(it, memory, shared, block, blocks);
  for (int cell = block * THREADS + threadIdx.x; cell < it.rows * it.columns; cell += blocks * THREADS) {
    float& out = memory[it.out + cell];
    if (it.kind == START) out = memory[it.left + cell % it.columns] + (it.depth ? memory[it.right + cell % it.depth] : 0.0f);
    if (it.kind == RELU) out = out > 0.0f ? out : 0.0f;
    if (it.kind == RELU_BACK) out = memory[it.left + cell] > 0.0f ? out : 0.0f;
    if (it.kind == ZERO) out = 0.0f;
    if (it.kind == MIX) out = it.a * out + it.b * memory[it.left + cell] + (cell % (it.columns + 1) ? 0.0f : it.c);
    if (it.kind == DESCEND) out -= memory[it.right] * (it.a * memory[it.left + cell] + it.b * out);
    if (it.kind == ADAM) adam(it, &out, memory[it.right]);
  }
}

struct Share {
  int instruction, block, blocks;
};

// Some instructions of one large network, of which none disturbs another.
extern "C" __global__ void __launch_bounds__(THREADS) run_instructions(const Instruction* program, const Share* shares, float* memory) {
  __shared__ Shared shared;
  const Share share = shares[blockIdx.x];
  execute(program[share.instruction], memory, shared, share.block, share.blocks);
}

struct Input {
  int place, positions, channels;
};

struct Batch {
  int width, inputs, rows, rates;
};

// Starts a step of one large network. Each block brings one sample's row into its memory.
extern "C" __global__ void __launch_bounds__(THREADS) gather(
    Batch batch, const Input* inputs, const float* table, const unsigned* picked, float rate, float corrected_rate, float* memory) {
  const float* row = table + (size_t)picked[blockIdx.x] * batch.width;
  for (int cell = threadIdx.x; cell < batch.width; cell += THREADS) memory[batch.rows + blockIdx.x * batch.width + cell] = row[cell];
  for (int at = 0; at < batch.inputs; at++) {
    const Input input = inputs[at];
    for (int cell = threadIdx.x; cell < input.positions * input.channels; cell += THREADS)
      memory[input.place + (cell / input.channels * gridDim.x + blockIdx.x) * input.channels + cell % input.channels] = row[cell];
    row += input.positions * input.channels;
  }
  if (blockIdx.x == 0 && threadIdx.x == 0) memory[batch.rates] = rate, memory[batch.rates + 1] = corrected_rate;
}

struct Schedule {
  int steps, batch_size, forward_count, instruction_count, memory_size, rates;
  int input, positions, channels, output, output_gradient, outputs;
};

// Each block trains one small network through all its steps. A row of `examples` is an input and
// its labels, and `order` names a row for each network, step and sample.
extern "C" __global__ void __launch_bounds__(THREADS, 2) train_cohort(
    Schedule plan, const Instruction* program, const float* rates, const float* examples, const unsigned* order, float* memories) {
  __shared__ Shared shared;
  float* memory = memories + (size_t)blockIdx.x * plan.memory_size;
  const int input_size = plan.positions * plan.channels, row_size = input_size + plan.outputs;
  const int cells = plan.batch_size * plan.outputs;
  for (int step = 0; step < plan.steps; step++) {
    const unsigned* picked = order + ((size_t)blockIdx.x * plan.steps + step) * plan.batch_size;
    for (int cell = threadIdx.x; cell < plan.batch_size * input_size; cell += THREADS) {
      const int sample = cell / input_size, position = cell % input_size / plan.channels, channel = cell % plan.channels;
      memory[plan.input + (position * plan.batch_size + sample) * plan.channels + channel] =
          examples[(size_t)picked[sample] * row_size + cell % input_size];
    }
    if (threadIdx.x == 0) memory[plan.rates + 1] = rates[step];
    __syncthreads();
    for (int at = 0; at < plan.forward_count; at++) {
      execute(program[at], memory, shared, 0, 1);
      __syncthreads();
    }

    // RMSE. A label that is NaN adds nothing.
    float squares = 0.0f, known = 0.0f;
    for (int cell = threadIdx.x; cell < cells; cell += THREADS) {
      const float label = examples[(size_t)picked[cell / plan.outputs] * row_size + input_size + cell % plan.outputs];
      const float miss = label == label ? memory[plan.output + cell] - label : 0.0f;
      memory[plan.output_gradient + cell] = miss;
      squares += miss * miss;
      known += label == label;
    }
    squares = block_sum(squares, shared);
    known = block_sum(known, shared);
    const float slope = squares > 0.0f ? 1.0f / sqrtf(squares * known) : 0.0f;
    for (int cell = threadIdx.x; cell < cells; cell += THREADS) memory[plan.output_gradient + cell] *= slope;
    __syncthreads();

    for (int at = plan.forward_count; at < plan.instruction_count; at++) {
      execute(program[at], memory, shared, 0, 1);
      __syncthreads();
    }
  }
}
