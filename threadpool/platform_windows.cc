// Only the CPUs of the process's own group, at most 64, can be named.
#include <algorithm>
#include <bit>
#include <cerrno>

#include "absl/functional/function_ref.h"
#include "base/os/win32.h"
#include "base/status.h"
#include "threadpool/platform.h"

namespace pteron::platform {
namespace {

using Relation = SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX;
constexpr int kMaskBits = std::numeric_limits<DWORD_PTR>::digits;

void ForEachRelation(LOGICAL_PROCESSOR_RELATIONSHIP kind,
                     absl::FunctionRef<void(const Relation&)> visit) {
  DWORD size = 0;
  GetLogicalProcessorInformationEx(kind, nullptr, &size);
  std::vector<std::byte> bytes(size);
  const auto at = [&](size_t offset) { return reinterpret_cast<Relation*>(bytes.data() + offset); };
  if (GetLogicalProcessorInformationEx(kind, at(0), &size) == FALSE) return;
  for (size_t offset = 0; offset < size; offset += at(offset)->Size) visit(*at(offset));
}

DWORD_PTR ProcessMask() {
  DWORD_PTR process = 0;
  DWORD_PTR system = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &process, &system);
  return process;
}

// Those in the mask that are not of the most frugal class.
int CountPerformanceCpus(DWORD_PTR mask) {
  int by_class[256] = {};
  ForEachRelation(RelationProcessorCore, [&](const Relation& core) {
    // It follows the flags. Older headers have no name for it.
    const BYTE efficiency_class = reinterpret_cast<const BYTE*>(&core.Processor)[1];
    if (core.Processor.GroupMask[0].Group == 0)
      by_class[efficiency_class] += std::popcount(core.Processor.GroupMask[0].Mask & mask);
  });
  const int* const frugal = std::ranges::find_if(by_class, [](int count) { return count > 0; });
  return frugal == std::end(by_class) ? 0 : std::popcount(mask) - *frugal;
}

}  // namespace

CpuLimits QueryCpuLimits(bool with_core_types) {
  CpuLimits limits{.online = std::max<int>(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS), 1)};
  const DWORD_PTR mask = ProcessMask();
  if (mask != 0) limits.affinity = std::popcount(mask);
  if (const int count = with_core_types ? CountPerformanceCpus(mask) : 0)
    limits.performance = count;
  return limits;
}

int64_t CoreCacheBytes() {
  // A kernel may be the first to ask, and must not allocate.
  SYSTEM_LOGICAL_PROCESSOR_INFORMATION entries[512];
  DWORD size = sizeof(entries);
  if (GetLogicalProcessorInformation(entries, &size) == FALSE) return 0;
  for (const auto& entry : std::span(entries, size / sizeof(entries[0]))) {
    if (entry.Relationship == RelationCache && entry.Cache.Level == 2) return entry.Cache.Size;
  }
  return 0;
}

std::vector<int> AllowedCpus() {
  std::vector<int> cpus;
  for (DWORD_PTR rest = ProcessMask(); rest != 0; rest &= rest - 1)
    cpus.push_back(std::countr_zero(rest));
  return cpus;
}

absl::Status RestrictToCpus(std::span<const int> cpus) {
  const DWORD_PTR allowed = ProcessMask();
  DWORD_PTR mask = 0;
  std::vector<int64_t> refused;
  for (const int cpu : cpus) {
    if (cpu < kMaskBits && (allowed >> cpu & 1) != 0) {
      mask |= DWORD_PTR{1} << cpu;
    } else {
      refused.push_back(cpu);
    }
  }
  if (mask != 0 && !os::Checked(SetThreadAffinityMask(GetCurrentThread(), mask) != 0))
    return SystemError(errno, "cannot set its CPUs");
  if (refused.empty()) return absl::OkStatus();
  return SystemError(EINVAL, Text("cannot run on the CPUs ", refused));
}

absl::Status SetPriority(ThreadPoolOptions::Priority priority) {
  using Priority = ThreadPoolOptions::Priority;
  int level = THREAD_PRIORITY_TIME_CRITICAL;
  if (priority == Priority::kLow) level = THREAD_PRIORITY_LOWEST;
  if (priority == Priority::kHigh) level = THREAD_PRIORITY_HIGHEST;
  return os::Checked(SetThreadPriority(GetCurrentThread(), level))
             ? absl::OkStatus()
             : SystemError(errno, "cannot set its priority");
}

void NameThread(const char* name) {
  // The first releases of Windows 10 lack it.
  const FARPROC found = GetProcAddress(GetModuleHandleW(L"kernel32.dll"), "SetThreadDescription");
  if (found == nullptr) return;
  wchar_t wide[32] = {};
  MultiByteToWideChar(CP_UTF8, 0, name, -1, wide, std::size(wide) - 1);
  std::bit_cast<HRESULT(WINAPI*)(HANDLE, PCWSTR)>(found)(GetCurrentThread(), wide);
}

}  // namespace pteron::platform
