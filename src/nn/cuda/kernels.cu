// Runs the instructions that program.rs and muon.rs make of a network. Every block has THREADS threads,
// and every sum is taken in one order, so a run can be repeated exactly.
//
// A block has few warps to hide the wait for memory behind. So wherever a thread needs several values,
// it asks for all of them before it uses or stores any.

constexpr int THREADS = 256;
// A thread takes this much of a product's depth at a time, and holds SIDE x SIDE outputs.
constexpr int SLICE = 16;
constexpr int SIDE = 4;

// As in instruction.rs. Places count floats from the start of a network's memory.
enum Kind { PRODUCT, FOLD, ZERO, MIX, NORMALISE, DESCEND, ADAM };
enum Start { FROM_ZERO, FROM_OUT, FROM_BIAS };
enum Finish { AS_IT_IS, RELU, RELU_BACK };

struct Instruction {
  int kind, out, rows, columns, depth;
  int left, left_row, left_depth;
  int right, right_depth, right_column;
  int taps, left_tap, right_tap, left_low, left_high;
  int start, bias, residual, residual_size;
  int finish, mask, tile_height;
  float a, b, c;
};

// It holds a slice of both sides of the tallest tile.
struct alignas(16) Shared {
  float cells[SLICE * (THREADS + 16 + 8 * SIDE)];
};

// Neighbours in a row, which move in one access where they are aligned.
struct alignas(16) Four {
  float at[SIDE];
};

__device__ bool is_whole(const float* place, int known) { return known >= SIDE && (size_t)place % sizeof(Four) == 0; }

__device__ Four read(const float* from, int known) {
  if (is_whole(from, known)) return *reinterpret_cast<const Four*>(from);
  Four four;
#pragma unroll
  for (int at = 0; at < SIDE; at++) four.at[at] = at < known ? from[at] : 0.0f;
  return four;
}

__device__ void write(float* to, const Four& four, int known) {
  if (is_whole(to, known)) return void(*reinterpret_cast<Four*>(to) = four);
#pragma unroll
  for (int at = 0; at < SIDE; at++)
    if (at < known) to[at] = four.at[at];
}

// What the sums of up to four outputs from `cell` on start with.
__device__ Four start(const Instruction& it, const float* memory, int cell, int known) {
  if (it.start == FROM_ZERO || known <= 0) return {};
  if (it.start == FROM_OUT) return read(memory + it.out + cell, known);
  Four sums = read(memory + it.bias + cell % it.columns, known);
  if (it.residual_size) {
    const Four residual = read(memory + it.residual + cell % it.residual_size, known);
#pragma unroll
    for (int at = 0; at < SIDE; at++) sums.at[at] += residual.at[at];
  }
  return sums;
}

__device__ Four finish(const Instruction& it, const float* memory, Four sums, int cell, int known) {
  if (it.finish == AS_IT_IS || known <= 0) return sums;
  const Four gates = it.finish == RELU ? sums : read(memory + it.mask + cell, known);
#pragma unroll
  for (int at = 0; at < SIDE; at++) sums.at[at] = gates.at[at] > 0.0f ? sums.at[at] : 0.0f;
  return sums;
}

// One side of a product on its way to shared memory, COUNT wide and DEEP deep. Neighbouring threads read
// neighbouring addresses. The padding keeps the rows in different banks, and aligned.
template <int COUNT, int DEEP>
struct Slice {
  static constexpr int EACH = COUNT * DEEP / THREADS, ROW = COUNT + SIDE;
  int at, deep, next_at, next_deep;
  float held[EACH];

  __device__ explicit Slice(int depth_stride) {
    const int thread = threadIdx.x;
    const bool along_depth = depth_stride == 1;
    at = along_depth ? thread / DEEP : thread % COUNT, deep = along_depth ? thread % DEEP : thread / COUNT;
    next_at = along_depth ? THREADS / DEEP : 0, next_deep = along_depth ? 0 : THREADS / COUNT;
  }

  // What lies past the matrix, or outside `low` to `high`, is zero.
  __device__ void fetch(const float* memory, int first, int count, int stride, int depth, int depth_stride, int low, int high) {
#pragma unroll
    for (int own = 0; own < EACH; own++) {
      const int own_at = at + own * next_at, own_deep = deep + own * next_deep;
      const int place = first + own_at * stride + own_deep * depth_stride;
      held[own] = own_at < count && own_deep < depth && low <= place && place < high ? memory[place] : 0.0f;
    }
  }

  __device__ void share(float* cells) const {
#pragma unroll
    for (int own = 0; own < EACH; own++) cells[(deep + own * next_deep) * ROW + at + own * next_at] = held[own];
  }
};

// Where a tile has too few outputs for all threads, groups of them split its depth.
template <int HEIGHT, int WIDTH>
__device__ void product(const Instruction& it, float* memory, Shared& shared, int block, int blocks) {
  constexpr int LANES = HEIGHT * WIDTH / (SIDE * SIDE), GROUPS = THREADS / LANES, DEEP = SLICE * GROUPS;
  Slice<HEIGHT, DEEP> left(it.left_depth);
  Slice<WIDTH, DEEP> right(it.right_depth);
  static_assert(DEEP * (HEIGHT + WIDTH + 2 * SIDE) * sizeof(float) <= sizeof(Shared));
  float *lefts = shared.cells, *rights = lefts + DEEP * left.ROW;
  const int lane = threadIdx.x % LANES, group = threadIdx.x / LANES;
  const int own_row = lane / (WIDTH / SIDE) * SIDE, own_column = lane % (WIDTH / SIDE) * SIDE;
  const int across = (it.columns + WIDTH - 1) / WIDTH, down = (it.rows + HEIGHT - 1) / HEIGHT;
  for (int tile = block; tile < across * down; tile += blocks) {
    const int top = tile / across * HEIGHT, side = tile % across * WIDTH;
    const auto cell = [&](int row) { return (top + own_row + row) * it.columns + side + own_column; };
    const auto known = [&](int row) { return top + own_row + row < it.rows ? it.columns - side - own_column : 0; };
    const auto corner = [&](int tap) { return it.left + tap * it.left_tap + top * it.left_row; };
    const auto is_padding = [&](int tap) { return corner(tap) >= it.left_high || corner(tap) + HEIGHT * it.left_row <= it.left_low; };
    int tap = 0, deep = 0, taps = it.taps;
    while (tap < taps && is_padding(tap)) tap++;
    while (tap < taps && is_padding(taps - 1)) taps--;
    const auto fetch = [&] {
      const int right_corner = it.right + tap * it.right_tap + side * it.right_column + deep * it.right_depth;
      left.fetch(memory, corner(tap) + deep * it.left_depth, it.rows - top, it.left_row, it.depth - deep, it.left_depth, it.left_low, it.left_high);
      right.fetch(memory, right_corner, it.columns - side, it.right_column, it.depth - deep, it.right_depth, 0, 0x7fffffff);
    };

    if (tap < taps) fetch();
    Four sums[SIDE];
#pragma unroll
    for (int row = 0; row < SIDE; row++) sums[row] = start(it, memory, cell(row), group ? 0 : known(row));
    while (tap < taps) {
      left.share(lefts), right.share(rights);
      __syncthreads();
      // The next slice arrives while this one is multiplied.
      if ((deep += DEEP) >= it.depth) deep = 0, tap++;
      if (tap < taps) fetch();
      if (known(0) > 0) {
#pragma unroll
        for (int k = 0; k < SLICE; k++) {
          const Four column = *reinterpret_cast<const Four*>(lefts + (group * SLICE + k) * left.ROW + own_row);
          const Four line = *reinterpret_cast<const Four*>(rights + (group * SLICE + k) * right.ROW + own_column);
#pragma unroll
          for (int row = 0; row < SIDE; row++)
#pragma unroll
            for (int at = 0; at < SIDE; at++) sums[row].at[at] += column.at[row] * line.at[at];
        }
      }
      __syncthreads();
    }

    if (GROUPS > 1) {
      Four* parts = reinterpret_cast<Four*>(shared.cells);
#pragma unroll
      for (int row = 0; row < SIDE; row++) parts[row * THREADS + threadIdx.x] = sums[row];
      __syncthreads();
      for (int other = 1; other < GROUPS && !group; other++)
#pragma unroll
        for (int row = 0; row < SIDE; row++)
#pragma unroll
          for (int at = 0; at < SIDE; at++) sums[row].at[at] += parts[row * THREADS + other * LANES + lane].at[at];
      __syncthreads();
    }
    if (group) continue;
#pragma unroll
    for (int row = 0; row < SIDE; row++) sums[row] = finish(it, memory, sums[row], cell(row), known(row));
#pragma unroll
    for (int row = 0; row < SIDE; row++) write(memory + it.out + cell(row), sums[row], known(row));
  }
}

// Adds up `depth` rows. Where they are many, several threads share each column.
__device__ void fold(const Instruction& it, float* memory, Shared& shared, int block, int blocks) {
  const int groups = it.tile_height, lanes = THREADS / groups, lane = threadIdx.x % lanes, group = threadIdx.x / lanes;
  for (int first = block * lanes; first < it.columns; first += blocks * lanes) {
    const int cell = first + lane, depth = cell < it.columns ? it.depth : 0;
    float sum = 0.0f;
#pragma unroll 8
    for (int deep = group; deep < depth; deep += groups) sum += memory[it.left + deep * it.columns + cell];
    shared.cells[threadIdx.x] = sum;
    __syncthreads();
    if (depth && !group) {
      Four sums = start(it, memory, cell, 1);
      for (int other = 0; other < groups; other++) sums.at[0] += shared.cells[other * lanes + lane];
      memory[it.out + cell] = finish(it, memory, sums, cell, 1).at[0];
    }
    __syncthreads();
  }
}

__device__ float block_sum(float own, Shared& shared) {
  shared.cells[threadIdx.x] = own;
  __syncthreads();
  float sum = 0.0f;
  for (int thread = 0; thread < THREADS; thread++) sum += shared.cells[thread];
  __syncthreads();
  return sum;
}

// Sets each output to what `value` makes of its cell.
template <typename Value>
__device__ void each(const Instruction& it, float* memory, int block, int blocks, Value value) {
  const int count = it.rows * it.columns;
  for (int first = block * SIDE * THREADS + threadIdx.x; first < count; first += blocks * SIDE * THREADS) {
    Four held;
#pragma unroll
    for (int at = 0; at < SIDE; at++) held.at[at] = first + at * THREADS < count ? value(first + at * THREADS) : 0.0f;
#pragma unroll
    for (int at = 0; at < SIDE; at++)
      if (first + at * THREADS < count) memory[it.out + first + at * THREADS] = held.at[at];
  }
}

// It has a single block.
__device__ void normalise(const Instruction& it, float* memory, Shared& shared) {
  float squares = 0.0f;
#pragma unroll 8
  for (int cell = threadIdx.x; cell < it.columns; cell += THREADS) squares += memory[it.left + cell] * memory[it.left + cell];
  const float length = sqrtf(block_sum(squares, shared)) + it.a;
  each(it, memory, 0, 1, [&](int cell) { return memory[it.left + cell] / length; });
}

__device__ void adam(const Instruction& it, float* memory, int block, int blocks) {
  const float rate = memory[it.right];
  for (int cell = (block * THREADS + threadIdx.x) * SIDE; cell < it.columns; cell += blocks * THREADS * SIDE) {
    float* place = memory + it.out + cell;
    const int known = it.columns - cell;
    Four weight = read(place, known), mean = read(place + it.depth, known), square = read(place + 2 * it.depth, known);
    const Four gradient = read(place + 3 * it.depth, known);
#pragma unroll
    for (int at = 0; at < SIDE; at++) {
      mean.at[at] = it.a * mean.at[at] + (1.0f - it.a) * gradient.at[at];
      square.at[at] = it.b * square.at[at] + (1.0f - it.b) * gradient.at[at] * gradient.at[at];
      weight.at[at] -= rate * mean.at[at] / (sqrtf(square.at[at]) + it.c);
    }
    write(place, weight, known), write(place + it.depth, mean, known), write(place + 2 * it.depth, square, known);
  }
}

// One of `blocks` blocks' share of an instruction.
__device__ void execute(const Instruction& it, float* memory, Shared& shared, int block, int blocks) {
  const float *out = memory + it.out, *left = memory + it.left;
  switch (it.kind) {
    case PRODUCT:
      if (it.tile_height == 32) return product<32, 32>(it, memory, shared, block, blocks);
      if (it.tile_height == 64) return product<64, 64>(it, memory, shared, block, blocks);
      if (it.tile_height == 128) return product<128, 32>(it, memory, shared, block, blocks);
      return product<256, 16>(it, memory, shared, block, blocks);
    case FOLD: return fold(it, memory, shared, block, blocks);
    case NORMALISE: return normalise(it, memory, shared);
    case ADAM: return adam(it, memory, block, blocks);
    case ZERO: return each(it, memory, block, blocks, [](int) { return 0.0f; });
    case MIX:
      return each(it, memory, block, blocks, [&](int cell) { return it.a * out[cell] + it.b * left[cell] + (cell % (it.columns + 1) ? 0.0f : it.c); });
    case DESCEND:
      return each(it, memory, block, blocks, [&](int cell) { return out[cell] - memory[it.right] * (it.a * left[cell] + it.b * out[cell]); });
  }
}

// Its fields would take too many registers, so an instruction is read from shared memory.
__device__ void run(const Instruction* instruction, float* memory, Shared& shared, int block, int blocks) {
  __shared__ Instruction it;
  if (threadIdx.x == 0) it = *instruction;
  __syncthreads();
  execute(it, memory, shared, block, blocks);
  __syncthreads();
}

struct Share {
  int instruction, block, blocks;
};

// Some instructions of one large network, of which none disturbs another.
extern "C" __global__ void __launch_bounds__(THREADS, 2) run_instructions(const Instruction* program, const Share* shares, float* memory) {
  __shared__ Shared shared;
  const Share share = shares[blockIdx.x];
  run(program + share.instruction, memory, shared, share.block, share.blocks);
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

// Writes the loss's gradient. A label that is NaN adds nothing.
__device__ void rmse(const Schedule& plan, const float* labels, int row_size, const unsigned* picked, float* memory, Shared& shared) {
  const int cells = plan.batch_size * plan.outputs;
  float squares = 0.0f, known = 0.0f;
  for (int cell = threadIdx.x; cell < cells; cell += THREADS) {
    const float label = labels[(size_t)picked[cell / plan.outputs] * row_size + cell % plan.outputs];
    const float miss = label == label ? memory[plan.output + cell] - label : 0.0f;
    memory[plan.output_gradient + cell] = miss;
    squares += miss * miss;
    known += label == label;
  }
  squares = block_sum(squares, shared);
  known = block_sum(known, shared);
  const float slope = squares > 0.0f ? 1.0f / sqrtf(squares * known) : 0.0f;
  for (int cell = threadIdx.x; cell < cells; cell += THREADS) memory[plan.output_gradient + cell] *= slope;
}

// Each block trains one small network through all its steps. A row of `examples` is an input and
// its labels, and `order` names a row for each network, step and sample.
extern "C" __global__ void __launch_bounds__(THREADS, 2) train_cohort(
    Schedule plan, const Instruction* program, const float* rates, const float* examples, const unsigned* order, float* memories) {
  __shared__ Shared shared;
  float* memory = memories + (size_t)blockIdx.x * plan.memory_size;
  const int input_size = plan.positions * plan.channels, row_size = input_size + plan.outputs;
  for (int step = 0; step < plan.steps; step++) {
    const unsigned* picked = order + ((size_t)blockIdx.x * plan.steps + step) * plan.batch_size;
    for (int cell = threadIdx.x; cell < plan.batch_size * input_size; cell += THREADS) {
      const int sample = cell / input_size, position = cell % input_size / plan.channels, channel = cell % plan.channels;
      memory[plan.input + (position * plan.batch_size + sample) * plan.channels + channel] =
          examples[(size_t)picked[sample] * row_size + cell % input_size];
    }
    if (threadIdx.x == 0) memory[plan.rates + 1] = rates[step];
    for (int at = 0; at < plan.instruction_count; at++) {
      if (at == plan.forward_count) rmse(plan, examples + input_size, row_size, picked, memory, shared);
      run(program + at, memory, shared, 0, 1);
    }
  }
}
