#include "kernels/simd/targets.h"

#include <hwy/highway.h>

#include <span>

#include "kernels/simd/extensions.h"
#include "kernels/simd/simd.h"

#if HWY_ARCH_X86
#include <cpuid.h>
#elif HWY_ARCH_ARM_A64 && defined(__linux__)
#include <sys/auxv.h>
#elif HWY_ARCH_ARM_A64 && defined(__APPLE__)
#include <sys/sysctl.h>
#endif

namespace pteron::kernels::simd {
namespace {

struct InstructionSet {
  std::string_view name;
  int64_t target = 0;  // Highway's
  Extensions extensions;
};

// The first kernel to run may be the one that makes this, so it does not allocate.
class InstructionSets {
 public:
  InstructionSets() {
    for (int64_t rest = HWY_SUPPORTED_TARGETS & HWY_TARGETS; rest != 0; rest &= rest - 1) {
      const int64_t target = rest & -rest;
      AddExtended(target);
      Add({hwy::TargetName(target), target});
    }
    active = sets_[0].extensions;
  }

  // Best first.
  std::span<const InstructionSet> all() const { return {sets_, count_}; }

  Extensions active;

 private:
  void Add(const InstructionSet& set) { sets_[count_++] = set; }

  // Highway has checked that the system saves the registers.
  void AddExtended([[maybe_unused]] int64_t target) {
#if HWY_ARCH_X86
    const auto leaf_seven = [](unsigned subleaf) {
      struct {
        unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
      } bits;
      __get_cpuid_count(7, subleaf, &bits.eax, &bits.ebx, &bits.ecx, &bits.edx);
      return bits;
    };
    const auto first = leaf_seven(0);
    const unsigned second = first.eax >= 1 ? leaf_seven(1).eax : 0;
    constexpr unsigned kAvx512Vnni = 1U << 11;
    constexpr unsigned kAvxVnni = 1U << 4;
    constexpr unsigned kAvx512BFloat16 = 1U << 5;
    if (target == HWY_AVX3 && (first.ecx & kAvx512Vnni) != 0)
      Add({"AVX3_VNNI", target, {Dot::kVnni, (second & kAvx512BFloat16) != 0}});
    if (target == HWY_AVX2 && (second & kAvxVnni) != 0) Add({"AVX2_VNNI", target, {Dot::kVnni}});
#elif HWY_ARCH_ARM_A64 && defined(__linux__)
    constexpr uint64_t kDotProduct = 1U << 20;
    constexpr uint64_t kInt8Matrices = 1U << 13;
    if ((getauxval(AT_HWCAP) & kDotProduct) == 0) return;
    if ((getauxval(AT_HWCAP2) & kInt8Matrices) != 0) Add({"NEON_I8MM", target, {Dot::kUsdot}});
    Add({"NEON_DOT", target, {Dot::kSdot}});
#elif HWY_ARCH_ARM_A64 && defined(__APPLE__)
    const auto has = [](const char* name) {
      int value = 0;
      size_t size = sizeof(value);
      return sysctlbyname(name, &value, &size, nullptr, 0) == 0 && value != 0;
    };
    if (!has("hw.optional.arm.FEAT_DotProd")) return;
    if (has("hw.optional.arm.FEAT_I8MM")) Add({"NEON_I8MM", target, {Dot::kUsdot}});
    Add({"NEON_DOT", target, {Dot::kSdot}});
#endif
  }

  InstructionSet sets_[8];
  size_t count_ = 0;
};

InstructionSets& Sets() {
  static InstructionSets sets;
  return sets;
}

}  // namespace

Extensions ActiveExtensions() { return Sets().active; }

std::vector<std::string_view> AvailableTargets() {
  std::vector<std::string_view> names;
  for (const InstructionSet& set : Sets().all()) names.push_back(set.name);
  return names;
}

std::vector<std::string_view> PlainTargets() {
  std::vector<std::string_view> names;
  for (const InstructionSet& set : Sets().all()) {
    if (set.extensions.dot == Dot::kNone) names.push_back(set.name);
  }
  return names;
}

bool ForceTarget(std::string_view name) {
  for (const InstructionSet& set : Sets().all()) {
    if (!name.empty() && name != set.name) continue;
    hwy::SetSupportedTargetsForTest(name.empty() ? 0 : set.target);
    Sets().active = set.extensions;
    return true;
  }
  return false;
}

}  // namespace pteron::kernels::simd
