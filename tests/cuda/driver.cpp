// Stands in for libcuda on a machine without a GPU, by running the kernels' source on the CPU.
//
// A block's threads take turns from one barrier to the next, so a missing barrier gives a wrong
// result. So does a launch whose instructions need each other, since blocks run from the last to the
// first. It says nothing of speed, of nvcc's output, or of a real driver.

#include <ucontext.h>

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <vector>

struct Index {
  unsigned x;
};
static thread_local Index threadIdx, blockIdx, gridDim;
static thread_local ucontext_t scheduler, *running;
static thread_local std::function<void()> kernel;
static thread_local bool finished;

static void __syncthreads() { swapcontext(running, &scheduler); }

#define __device__ inline
#define __global__
#define __shared__ static thread_local
#define __launch_bounds__(...)
#include "../../src/forecast/fleet/head.cu"
#include "../../src/nn/cuda/kernels.cu"

static void run_block() {
  constexpr size_t STACK = 32 << 10;
  static thread_local std::vector<char> stacks(THREADS * STACK);
  static thread_local std::vector<ucontext_t> threads(THREADS);
  for (int thread = 0; thread < THREADS; thread++) {
    getcontext(&threads[thread]);
    threads[thread].uc_stack = {&stacks[thread * STACK], 0, STACK};
    threads[thread].uc_link = &scheduler;
    makecontext(&threads[thread], [] { kernel(), finished = true; }, 0);
  }
  for (int ended = 0; ended < THREADS;) {
    // Threads that end while others wait at a barrier would hang a GPU.
    if (ended) abort();
    for (threadIdx.x = 0; threadIdx.x < THREADS; threadIdx.x++) {
      finished = false;
      swapcontext(&scheduler, running = &threads[threadIdx.x]);
      ended += finished;
    }
  }
}

using Work = std::function<void()>;
using Binder = std::function<Work(void**)>;

template <typename... Types>
static Binder binder(void (*function)(Types...)) {
  return [=](void** arguments) {
    const auto next = [&] { return *arguments++; };
    const std::tuple<Types...> values{*static_cast<Types*>(next())...};
    return [=] { std::apply(function, values); };
  };
}

static std::map<std::string, Binder> kernels{
    {"train_cohort", binder(train_cohort)},
    {"run_instructions", binder(run_instructions)},
    {"gather", binder(gather)},
    {"fleet_loss", binder(head::fleet_loss)},
};

// While it is set, launches are recorded, and whatever a real capture forbids fails.
using Graph = std::vector<Work>;
static thread_local Graph* capture;
constexpr int NOT_WHILE_CAPTURING = 900;

static int handle;

extern "C" {
int cuLaunchKernel(Binder* function, int blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned, unsigned, void*, void** arguments, void**) {
  if (threads != THREADS || blocks < 1) return 1;
  const Work launch = [blocks, bound = (*function)(arguments)] {
    for (kernel = bound, blockIdx.x = gridDim.x = blocks; blockIdx.x--;) run_block();
  };
  return capture ? capture->push_back(launch) : launch(), 0;
}
int cuModuleGetFunction(Binder** function, void*, const char* name) { return *function = &kernels.at(name), 0; }
int cuStreamBeginCapture_v2(void*, int) { return capture = new Graph, 0; }
int cuStreamEndCapture(void*, Graph** graph) { return *graph = capture, capture = nullptr, 0; }
int cuGraphInstantiateWithFlags(Graph** runnable, Graph* graph, size_t) { return *runnable = new Graph(*graph), 0; }
int cuGraphLaunch(Graph* graph, void*) {
  for (const Work& launch : *graph) launch();
  return 0;
}
int cuGraphExecDestroy(Graph* graph) { return delete graph, 0; }
int cuGraphDestroy(Graph* graph) { return delete graph, 0; }
int cuStreamSynchronize(void*) { return capture ? NOT_WHILE_CAPTURING : 0; }
// Fresh memory is NaN, so that reading it shows.
int cuMemAllocAsync(void** memory, size_t bytes, void*) { return capture ? NOT_WHILE_CAPTURING : (*memory = memset(malloc(bytes), 0xff, bytes), 0); }
int cuMemFreeAsync(void* memory, void*) { return free(memory), 0; }
int cuMemsetD8Async(void* to, unsigned char value, size_t bytes, void*) { return memset(to, value, bytes), 0; }
int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes, void*) { return memcpy(to, from, bytes), 0; }
int cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes, void*) { return memcpy(to, from, bytes), 0; }
int cuDeviceGetName(char* name, int, int) { return strcpy(name, "emulated on the CPU"), 0; }
int cuDeviceGet(int* device, int) { return *device = 0; }
// Like any recent GPU, it has memory pools.
int cuDeviceGetAttribute(int* value, int, int) { return *value = 1, 0; }
#define GIVES_A_HANDLE(name) int name(void** made) { return *made = &handle, 0; }
GIVES_A_HANDLE(cuDevicePrimaryCtxRetain) GIVES_A_HANDLE(cuCtxGetCurrent) GIVES_A_HANDLE(cuStreamCreate) GIVES_A_HANDLE(cuModuleLoadData)
#define DOES_NOTHING(name) int name() { return 0; }
DOES_NOTHING(cuInit) DOES_NOTHING(cuCtxSetCurrent) DOES_NOTHING(cuCtxSynchronize)
DOES_NOTHING(cuStreamDestroy_v2) DOES_NOTHING(cuModuleUnload) DOES_NOTHING(cuDevicePrimaryCtxRelease_v2)
}
