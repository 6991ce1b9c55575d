// The gradient of head.rs's two losses, for a row that gpu.rs has written. A test holds the two together.

namespace head {

constexpr int THREADS = 256;
constexpr int BLOCK = 12, GUESSES = 56, STEP_CHANNELS = 72, FACTS = 240;
constexpr int COUNT = 6, GROUPS = 3, CORRECTIONS = GROUPS * GUESSES, MEAN_WEIGHTS = CORRECTIONS + COUNT;
constexpr int OUTPUTS = MEAN_WEIGHTS + COUNT;
constexpr float SQUASHED_WEIGHT = 0.3f, STEEPEST = 20.0f, MEAN_WEIGHT = 0.5f, SQUARED_UP_TO = 3.0f;

// The truth is NaN where a step has none.
struct Label {
  float truth, on_floor, on_ceiling, mean_change, rms_change;
};

struct Row {
  float steps[BLOCK][STEP_CHANNELS], facts[FACTS];
  Label labels[BLOCK];
};

struct Scored {
  int samples, rows, output, gradient;
};

__device__ float eighth_power(float value) { return value *= value, value *= value, value * value; }
__device__ float squash(float value) { return copysignf(8.0f * (sqrtf(sqrtf(sqrtf(1.0f + fabsf(value)))) - 1.0f), value); }
__device__ float stretch(float value) { return copysignf(eighth_power(1.0f + fabsf(value) / 8.0f) - 1.0f, value); }
__device__ float root(float score) { return sqrtf(score * score / 64.0f + 1.0f); }
__device__ float weight(float score) { return eighth_power(score / 8.0f + root(score)) + 1e-20f; }

// A weighted mean of some values, and the sum of its weights.
struct Mix {
  float mean, total;
};

__device__ Mix mix(const float* scores, const float* values, int count) {
  float sum = 0.0f, total = 0.0f;
  for (int at = 0; at < count; at++) sum += weight(scores[at]) * values[at], total += weight(scores[at]);
  return {sum / total, total};
}

__device__ void unmix(Mix mixed, const float* scores, const float* values, int count, float slope, float* gradient) {
  for (int at = 0; at < count; at++)
    gradient[at] = slope * (weight(scores[at]) / mixed.total) / root(scores[at]) * (values[at] - mixed.mean);
}

extern "C" __global__ void __launch_bounds__(THREADS) fleet_loss(Scored places, float* memory) {
  const int cell = blockIdx.x * THREADS + threadIdx.x, position = cell / places.samples;
  if (position >= BLOCK) return;
  const Row& row = reinterpret_cast<const Row*>(memory + places.rows)[cell % places.samples];
  const Label label = row.labels[position];
  const float *output = memory + places.output + cell * OUTPUTS, *guesses = row.steps[position];
  float* gradient = memory + places.gradient + cell * OUTPUTS;
  if (label.truth != label.truth) {
    for (int at = 0; at < OUTPUTS; at++) gradient[at] = 0.0f;
    return;
  }

  const float levels[COUNT] = {0.1f, 0.5f, 0.75f, 0.9f, 0.96f, 0.99f}, level_weights[COUNT] = {1.0f, 1.0f, 0.2f, 1.0f, 0.3f, 0.3f};
  const float mean_offsets[COUNT] = {-1.0f, 0.0f, -1.0f, -1.5f, -3.0f, -4.0f};
  const int group_of_level[COUNT] = {0, 1, 1, 2, 2, 2};
  const float share = 1.0f / (places.samples * BLOCK), linear_weight = 1.0f / (label.mean_change + 0.5f);
  const float knee = 8.0f * (powf(STEEPEST / linear_weight, 1.0f / 7.0f) - 1.0f), truth = squash(label.truth);
  Mix groups[GROUPS];
  float group_slopes[GROUPS] = {}, quantiles[COUNT], mean_scores[COUNT];
  for (int group = 0; group < GROUPS; group++) groups[group] = mix(output + group * GUESSES, guesses, GUESSES);
  for (int level = 0; level < COUNT; level++) {
    const float forecast = groups[group_of_level[level]].mean + output[CORRECTIONS + level];
    const bool over = forecast > truth, forgiven = (over ? label.on_ceiling : label.on_floor) != 0.0f;
    const float base = 1.0f + fminf(fabsf(forecast), knee) / 8.0f, slope = SQUASHED_WEIGHT + linear_weight * eighth_power(base) / base;
    gradient[CORRECTIONS + level] = forgiven ? 0.0f : share * level_weights[level] * (over - levels[level]) * slope;
    group_slopes[group_of_level[level]] += gradient[CORRECTIONS + level];
    quantiles[level] = stretch(forecast);
    mean_scores[level] = output[MEAN_WEIGHTS + level] + mean_offsets[level];
  }
  for (int group = 0; group < GROUPS; group++)
    unmix(groups[group], output + group * GUESSES, guesses, GUESSES, group_slopes[group], gradient + group * GUESSES);

  const Mix mean = mix(mean_scores, quantiles, COUNT);
  const float unit = label.rms_change + 0.5f + 0.1f * fabsf(quantiles[COUNT - 1] - quantiles[0]);
  const float miss = fminf(fmaxf((mean.mean - label.truth) / unit, -SQUARED_UP_TO), SQUARED_UP_TO);
  unmix(mean, mean_scores, quantiles, COUNT, share * 2.0f * MEAN_WEIGHT * miss / unit, gradient + MEAN_WEIGHTS);
}

}  // namespace head
