// Runs a grid one block at a time, with a fiber for each thread. A fiber runs until it must wait
// for its warp or block, so most missing barriers give wrong answers here, and do so every time.
#include <cuda_runtime.h>
#include <setjmp.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>

namespace emulator {
namespace {

constexpr uint32_t kWarp = 32, kMaxThreads = 1024;

enum class State { kReady, kAtWarp, kAtBlock, kDone };

// Switching by _longjmp avoids the system call that swapcontext makes.
struct Fiber {
  State state;
  bool is_started;
  jmp_buf resume;
  alignas(64) char stack[1 << 16];
};

Fiber fibers[kMaxThreads];
jmp_buf scheduler;
const std::function<void()>* current_kernel;
uint64_t brought[kMaxThreads], warp_values[kMaxThreads], block_values[kMaxThreads];

void pause(State state) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.state = state;
  if (!_setjmp(fiber.resume)) _longjmp(scheduler, 1);
}

void serve() {
  while (true) {
    (*current_kernel)();
    pause(State::kDone);
  }
}

[[gnu::noinline]] void run_until_pause(uint32_t thread) {
  threadIdx.x = thread;
  if (_setjmp(scheduler)) return;
  Fiber& fiber = fibers[threadIdx.x];
  if (fiber.is_started) _longjmp(fiber.resume, 1);
  fiber.is_started = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {fiber.stack, 0, sizeof(fiber.stack)};
  makecontext(&context, serve, 0);
  setcontext(&context);
}

// Returns the state that all lanes end in. Odd blocks run their lanes backwards.
State run_warp(uint32_t first) {
  while (true) {
    for (uint32_t i = 0; i < kWarp; ++i)
      run_until_pause(first + (blockIdx.x % 2 ? kWarp - 1 - i : i));
    const State state = fibers[first].state;
    for (uint32_t thread = first; thread < first + kWarp; ++thread) {
      if (fibers[thread].state == state) continue;
      fputs("the lanes of a warp wait at different barriers\n", stderr);
      abort();
    }
    if (state != State::kAtWarp) return state;
    memcpy(warp_values + first, brought + first, kWarp * sizeof(uint64_t));
  }
}

void run_block() {
  for (uint32_t thread = 0; thread < blockDim.x; ++thread) fibers[thread].state = State::kReady;
  for (bool is_waiting = true; is_waiting;) {
    is_waiting = false;
    for (uint32_t first = 0; first < blockDim.x; first += kWarp) {
      if (fibers[first].state != State::kDone) is_waiting |= run_warp(first) == State::kAtBlock;
    }
    memcpy(block_values, brought, blockDim.x * sizeof(uint64_t));
  }
}

}  // namespace

const uint64_t* meet_warp(uint64_t value) {
  brought[threadIdx.x] = value;
  pause(State::kAtWarp);
  return warp_values + threadIdx.x / kWarp * kWarp;
}

const uint64_t* meet_block(uint64_t value) {
  brought[threadIdx.x] = value;
  pause(State::kAtBlock);
  return block_values;
}

void run_grid(dim3 blocks, uint32_t threads, const std::function<void()>& kernel) {
  static std::mutex one_grid_at_a_time;
  const std::lock_guard<std::mutex> lock(one_grid_at_a_time);
  current_kernel = &kernel;
  gridDim = blocks, blockDim = threads;
  for (blockIdx.y = 0; blockIdx.y < blocks.y; ++blockIdx.y) {
    for (blockIdx.x = 0; blockIdx.x < blocks.x; ++blockIdx.x) run_block();
  }
}

}  // namespace emulator
