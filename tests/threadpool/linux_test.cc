// Choosing the count, and the settings that Linux has.
#include <sys/resource.h>

#include "pteron/thread_pool.h"
#include "tests/support.h"
#include "threadpool/linux_cpus.h"
#include "threadpool/platform.h"
#include "threadpool/thread_count.h"

namespace pteron::test {
namespace {

using platform::CgroupCpuQuota;
using platform::CountPerformanceCores;
using Reason = ThreadCount::Reason;

auto Is(int count, Reason reason) { return testing::FieldsAre(count, reason); }

TEST(ThreadCount, TheCallerWinsAndTheRestIsClamped) {
  EXPECT_THAT(ChooseThreadCount(500, 2), Is(500, Reason::kRequested));
  EXPECT_THAT(FitThreadCount(3, {.online = 8}), Is(3, Reason::kHeader));
  EXPECT_THAT(FitThreadCount(0xFFFFFFFF, {.online = 8}), Is(8, Reason::kOnlineCpus));
  EXPECT_THAT(FitThreadCount(6, {.online = 8, .affinity = 4}), Is(4, Reason::kAffinityMask));
  EXPECT_THAT(FitThreadCount(6, {.online = 8, .affinity = 4, .quota = 2}),
              Is(2, Reason::kCgroupQuota));
  EXPECT_THAT(FitThreadCount(0, {.online = 8, .performance = 3}), Is(3, Reason::kPerformanceCores));
  EXPECT_THAT(FitThreadCount(6, {.online = 8, .performance = 3}), Is(6, Reason::kHeader));
}

TEST(Cgroup, TakesTheTightestAncestorInEitherVersion) {
  const TempFolder root;
  EXPECT_EQ(CgroupCpuQuota(root.path()), std::nullopt);
  WriteAll(root / "proc/self/cgroup", "0::/a/b\n");
  WriteAll(root / "sys/fs/cgroup/a/b/cpu.max", "max 100000\n");
  WriteAll(root / "sys/fs/cgroup/a/cpu.max", "250000 100000\n");
  EXPECT_EQ(CgroupCpuQuota(root.path()), 3);
  WriteAll(root / "proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/c\n");
  WriteAll(root / "sys/fs/cgroup/cpu/c/cpu.cfs_quota_us", "50000\n");
  WriteAll(root / "sys/fs/cgroup/cpu/c/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(CgroupCpuQuota(root.path()), 1);
}

TEST(PerformanceCores, AreToldByCapacityOrByList) {
  const TempFolder root;
  const std::vector<int> cpus = {0, 1, 2, 3};
  for (const int cpu : cpus) {
    WriteAll(root / Text("sys/devices/system/cpu/cpu", cpu, "/cpu_capacity"),
             cpu < 3 ? "400\n" : "1024\n");
  }
  EXPECT_EQ(CountPerformanceCores(root.path(), cpus), 1);
  EXPECT_EQ(CountPerformanceCores(root.path(), std::span(cpus).first(3)), std::nullopt);
  WriteAll(root / "sys/devices/cpu_core/cpus", "0-1,3\n");
  EXPECT_EQ(CountPerformanceCores(root.path(), cpus), 3);
}

TEST(LinuxPool, PlacesWorkersAndLowersTheirPriorityButNotTheCallers) {
  const std::vector<int> cpus = platform::AllowedCpus();
  const int own_priority = getpriority(PRIO_PROCESS, 0);
  std::vector<std::vector<int>> masks(3);
  std::vector<int> priorities(3);
  const auto pool = Must(ThreadPool::Create({.threads = 3,
                                             .on_start =
                                                 [&](int worker) {
                                                   masks[worker] = platform::AllowedCpus();
                                                   priorities[worker] =
                                                       getpriority(PRIO_PROCESS, 0);
                                                 },
                                             .strict_placement = true,
                                             .priority = ThreadPoolOptions::Priority::kLow}));
  for (const int worker : {1, 2}) {
    EXPECT_THAT(masks[worker], testing::ElementsAre(cpus[worker % cpus.size()]));
    EXPECT_GE(priorities[worker], std::min(own_priority + 1, 19));
  }
  EXPECT_EQ(platform::AllowedCpus(), cpus);
  EXPECT_EQ(getpriority(PRIO_PROCESS, 0), own_priority);
}

}  // namespace
}  // namespace pteron::test
