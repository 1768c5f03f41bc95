// What holds on every platform. It is built against the Linux calls and against the POSIX fallback.

#include <atomic>
#include <cfenv>
#include <mutex>
#include <set>
#include <thread>

#include "pteron/thread_pool.h"
#include "tests/support.h"
#include "threadpool/team.h"

#if PTERON_HAS_UNIX_PROCESSES
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

namespace pteron::test {
namespace {

// No job ends before all have begun, so each is on a thread of its own.
void RunOnEveryThread(ThreadPool& pool, absl::FunctionRef<void()> job) {
  std::atomic<int> begun = 0;
  pool.Run(pool.thread_count(), [&](int) {
    ++begun;
    while (begun < pool.thread_count()) std::this_thread::yield();
    job();
  });
}

int64_t SumOfTasks(const Team& team, int64_t tasks) {
  std::atomic<int64_t> sum = 0;
  team.ParallelFor(tasks, [&](int64_t task, int) { sum += task + 1; });
  return sum;
}

size_t CountThreadsUsed(const Team& team) {
  std::mutex mutex;
  std::set<std::thread::id> threads;
  team.ParallelFor(40, [&](int64_t, int) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    const std::lock_guard lock(mutex);
    threads.insert(std::this_thread::get_id());
  });
  return threads.size();
}

// WebAssembly has only one mode.
#ifndef __EMSCRIPTEN__
bool RoundsUp() {
  const volatile float one = 1;
  return one + 1e-20F > 1;
}

bool FlushesToZero() {
  const volatile float tiny = 1e-30F;
  const volatile float product = tiny * 1e-10F;
  return product == 0;
}

// MinGW's fesetenv would leave the flushing as it is.
void SetMode(int rounding, bool flushes) {
  std::fesetround(rounding);
#if defined(__x86_64__)
  __builtin_ia32_ldmxcsr((__builtin_ia32_stmxcsr() & ~0x8040) | (flushes ? 0x8040 : 0));
#elif defined(__aarch64__)
  uint64_t control = 0;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  asm volatile("msr fpcr, %0" : : "r"((control & ~(1 << 24)) | (flushes ? 1 << 24 : 0)));
#elif defined(__arm__)
  __builtin_arm_set_fpscr((__builtin_arm_get_fpscr() & ~(1 << 24)) | (flushes ? 1 << 24 : 0));
#endif
}

// A thread for each job, in the default floating-point mode, as an app's older threads would be.
class ForeignExecutor final : public Executor {
 public:
  int thread_count() const override { return 3; }
  void Run(int jobs, absl::FunctionRef<void(int)> job) override {
    for (int index = 0; index < jobs; ++index) {
      std::thread([&] {
        SetMode(FE_TONEAREST, false);
        job(index);
        EXPECT_FALSE(RoundsUp() || FlushesToZero());
      }).join();
    }
  }
};

TEST(Pool, JobsRunInTheCallersFloatingPointModeAndLeaveTheThreadItsOwn) {
  bool worker_kept_its_mode = false;
  auto pool = Must(ThreadPool::Create({.threads = 2, .on_stop = [&](int) {
                                         worker_kept_its_mode = !RoundsUp() && !FlushesToZero();
                                       }}));
  const auto expect_callers_mode = [] {
    EXPECT_TRUE(RoundsUp());
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
    EXPECT_TRUE(FlushesToZero());
  };
  ASSERT_FALSE(RoundsUp() || FlushesToZero());
  SetMode(FE_UPWARD, true);
  RunOnEveryThread(*pool, expect_callers_mode);
  ForeignExecutor foreign;
  for (const int tasks : {3, 20})
    Team(foreign, 3).ParallelFor(tasks, [&](int64_t, int) { expect_callers_mode(); });
  expect_callers_mode();
  SetMode(FE_TONEAREST, false);
  pool.reset();
  EXPECT_TRUE(worker_kept_its_mode);
}
#endif

TEST(Pool, RunsEachTaskOnceWithSlotsThatDoNotClash) {
  for (const int polling : {0, 50, 100}) {
    const auto pool = Must(ThreadPool::Create({.threads = 5, .polling = polling}));
    for (const int tasks : {0, 1, 4, 5, 6, 1000}) {
      std::vector<int> runs(tasks);
      std::vector<std::atomic<bool>> busy(5);
      Team(*pool, 5).ParallelFor(tasks, [&](int64_t task, int slot) {
        EXPECT_FALSE(busy.at(slot).exchange(true));
        ++runs[task];
        busy[slot] = false;
      });
      EXPECT_THAT(runs, testing::Each(1));
    }
  }
}

TEST(Pool, ALargeTeamRunsEachTaskOnce) {
  const auto pool = Must(ThreadPool::Create({.threads = 40}));
  for (const int tasks : {33, 41, 5000})
    EXPECT_EQ(SumOfTasks(Team(*pool, 40), tasks), tasks * (tasks + 1) / 2);
}

TEST(Pool, HelpComesFromTheFarEndOfAShare) {
  const auto pool = Must(ThreadPool::Create({.threads = 1}));
  std::vector<int64_t> order;
  Team(*pool, 2).ParallelFor(6, [&](int64_t task, int) { order.push_back(task); });
  EXPECT_THAT(order, testing::ElementsAre(0, 1, 2, 5, 4, 3));
}

TEST(Pool, CallbacksSurroundTheTasksOfEachWorkerOnItsOwnThread) {
  static thread_local int stage = 0;
  std::atomic<int> started = 0;
  std::atomic<int> stopped = 0;
  auto pool = Must(
      ThreadPool::Create({.threads = 4,
                          .on_start = [&](int worker) { started += stage++ == 0 ? worker : 100; },
                          .on_stop = [&](int worker) { stopped += stage == 2 ? worker : 100; }}));
  EXPECT_EQ(started, 1 + 2 + 3);
  EXPECT_EQ(stage, 0);
  RunOnEveryThread(*pool, [] { stage *= 2; });
  EXPECT_EQ(stopped, 0);
  pool.reset();
  EXPECT_EQ(stopped, 1 + 2 + 3);
}

TEST(Pool, ATeamUsesNoMoreThreadsThanItsSize) {
  const auto pool = Must(ThreadPool::Create({.threads = 6}));
  EXPECT_EQ(CountThreadsUsed(Team(*pool, 1)), 1);
  EXPECT_LE(CountThreadsUsed(Team(*pool, 2)), 2);
}

TEST(Pool, LeavesLoopsToTheCallerWhilePaused) {
  const auto pool = Must(ThreadPool::Create({.threads = 3, .start_paused = true}));
  EXPECT_EQ(CountThreadsUsed(Team(*pool, 3)), 1);
  pool->Resume();
  std::atomic<int> threads = 0;
  RunOnEveryThread(*pool, [&] { ++threads; });
  EXPECT_EQ(threads, 3);
  pool->Pause();
  EXPECT_EQ(CountThreadsUsed(Team(*pool, 3)), 1);
}

TEST(Pool, TakesNestedLoopsFromSeveralCallers) {
  const auto pool = Must(ThreadPool::Create({.threads = 3}));
  const Team team(*pool, 3);
  std::atomic<int64_t> total = 0;
  std::vector<std::thread> callers(4);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      for (int round = 0; round < 100; ++round)
        team.ParallelFor(7, [&](int64_t, int) { total += SumOfTasks(team, 10); });
    });
  }
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(total, 4 * 100 * 7 * 55);
}

#if PTERON_HAS_UNIX_PROCESSES
int ExitStatusOfChild(absl::FunctionRef<bool()> body) {
  const pid_t child = fork();
  if (child == 0) _exit(body() ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

TEST(Pool, AForkedChildCanRunAndDestroyIt) {
  auto pool = Must(ThreadPool::Create({.threads = 3}));
  EXPECT_EQ(SumOfTasks(Team(*pool, 3), 100), 5050);
  EXPECT_EQ(ExitStatusOfChild([&] {
              const int64_t sum = SumOfTasks(Team(*pool, 3), 100);
              pool.reset();
              return sum == 5050;
            }),
            0);
}

TEST(Pool, AThreadThatCannotBeCreatedIsAnError) {
  if (kSanitized || IsEmulated()) GTEST_SKIP() << "it needs a limit on address space";
  EXPECT_EQ(
      ExitStatusOfChild([] {
        const rlimit limit{256 << 20, 256 << 20};
        setrlimit(RLIMIT_AS, &limit);
        return ErrorOf(ThreadPool::Create({.threads = 1000})).starts_with("cannot create thread");
      }),
      0);
}
#endif

TEST(Pool, ReportsADeniedSettingAndStillRuns) {
  const auto pool = Must(ThreadPool::Create({.threads = 2, .cpus = {1023}}));
  EXPECT_THAT(pool->denied_settings(), testing::ElementsAre(testing::StartsWith("worker 1: ")));
  EXPECT_EQ(SumOfTasks(Team(*pool, 2), 100), 5050);
}

TEST(Pool, RefusesSettingsOutOfRange) {
  EXPECT_THAT(ErrorOf(ThreadPool::Create({.threads = -1})), testing::HasSubstr("thread count"));
  EXPECT_THAT(ErrorOf(ThreadPool::Create({.polling = 101})), testing::HasSubstr("polling"));
  EXPECT_THAT(ErrorOf(ThreadPool::Create({.cpus = {-1}})), testing::HasSubstr("no CPU -1"));
}

}  // namespace
}  // namespace pteron::test
