// The pool beside pthreadpool and OpenMP, its cost when idle, the distance between the cores, and
// the shape engine.
#include <benchmark/benchmark.h>
#include <pthreadpool.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <ctime>
#include <thread>
#include <vector>

#include "base/text.h"
#include "pteron/thread_pool.h"
#include "shape/pool.h"
#include "threadpool/team.h"
#include "threadpool/thread_count.h"

namespace pteron {
namespace {

constexpr int kThreads = 2;

void SmallTask(int64_t task) {
  for (int i = 0; i < 200; ++i) benchmark::DoNotOptimize(task += i);
}

void DispatchPteron(benchmark::State& state) {
  const auto pool = ThreadPool::Create({.threads = kThreads});
  const Team team(**pool, kThreads);
  for (auto _ : state) team.ParallelFor(state.range(0), [](int64_t task, int) { SmallTask(task); });
}

void DispatchPthreadpool(benchmark::State& state) {
  pthreadpool_t pool = pthreadpool_create(kThreads);
  for (auto _ : state)
    pthreadpool_parallelize_1d(
        pool, [](void*, size_t task) { SmallTask(static_cast<int64_t>(task)); }, nullptr,
        state.range(0), 0);
  pthreadpool_destroy(pool);
}

void DispatchOpenMp(benchmark::State& state) {
  const int64_t tasks = state.range(0);
  for (auto _ : state) {
#pragma omp parallel for num_threads(kThreads)
    for (int64_t task = 0; task < tasks; ++task) SmallTask(task);
  }
}

// Ten times a second, twenty loops that keep both threads busy for range(0) microseconds in all.
void ShareOfACore(benchmark::State& state) {
  using Clock = std::chrono::steady_clock;
  const auto pool = ThreadPool::Create({.threads = kThreads});
  const std::chrono::microseconds each(state.range(0) / 20);
  const std::clock_t before = std::clock();
  const auto start = Clock::now();
  for (auto _ : state) {
    for (int loop = 0; each.count() > 0 && loop < 20; ++loop) {
      (*pool)->Run(kThreads, [&](int) {
        for (const auto end = Clock::now() + each; Clock::now() < end;) {
        }
      });
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  state.counters["percent_of_a_core"] = 100.0 * static_cast<double>(std::clock() - before) /
                                        CLOCKS_PER_SEC /
                                        std::chrono::duration<double>(Clock::now() - start).count();
}

// Nanoseconds to pass a cache line to the other thread. A host may move virtual cores while they
// sleep, so it is measured again and again.
void HandOverALine(benchmark::State& state) {
  constexpr int kTurns = 100'000;
  if (ChooseThreadCount(0, 0).count < kThreads) return state.SkipWithError("it needs two cores");
  const auto pool = ThreadPool::Create({.threads = kThreads});
  std::vector<double> times;
  for (auto _ : state) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    alignas(64) std::atomic<int> turn = 0;
    const auto start = std::chrono::steady_clock::now();
    (*pool)->Run(kThreads, [&](int thread) {
      for (int own = thread; own < kTurns; own += kThreads) {
        while (turn.load(std::memory_order_acquire) != own) {
        }
        turn.store(own + 1, std::memory_order_release);
      }
    });
    const std::chrono::duration<double, std::nano> taken = std::chrono::steady_clock::now() - start;
    times.push_back(taken.count() / kTurns);
  }
  std::ranges::sort(times);
  for (const int percent : {10, 50, 75, 90})
    state.counters[Text("percentile_", percent)] = times[times.size() * percent / 100];
}

void SumOfSymbolsDividedByFive(benchmark::State& state) {
  for (auto _ : state) {
    shape::Pool pool;
    shape::Expr sum;
    for (int i = 0; i < state.range(0); ++i) sum = sum + pool.NewSymbol(Text("s", i), {.min = 0});
    benchmark::DoNotOptimize(FloorDiv(sum, 5));
  }
}

BENCHMARK(ShareOfACore)->Arg(0)->Arg(1000)->Iterations(20)->Unit(benchmark::kMillisecond);
BENCHMARK(HandOverALine)->Iterations(200)->Unit(benchmark::kMillisecond);
BENCHMARK(SumOfSymbolsDividedByFive)->Arg(1000)->Unit(benchmark::kMillisecond);
BENCHMARK(DispatchPteron)->Arg(2)->Arg(8)->Arg(64)->UseRealTime();
BENCHMARK(DispatchPthreadpool)->Arg(2)->Arg(8)->Arg(64)->UseRealTime();
BENCHMARK(DispatchOpenMp)->Arg(2)->Arg(8)->Arg(64)->UseRealTime();

}  // namespace
}  // namespace pteron
