// How a thread rounds, and whether it flushes tiny numbers to zero.
#pragma once

#include <cfenv>
#include <cstdint>

namespace pteron {

// Reading it takes a few cycles. Writing can drain the pipeline, so a Scope writes only a change.
class FloatMode {
 public:
  class Scope;

  static FloatMode OfThisThread() {
    FloatMode mode;
#if defined(__x86_64__)
    uint16_t x87 = 0;
    asm volatile("fnstcw %0" : "=m"(x87));
    mode.bits_ = uint64_t{x87} << 32 | (__builtin_ia32_stmxcsr() & ~kRaisedFlags);
#elif defined(__aarch64__)
    asm volatile("mrs %0, fpcr" : "=r"(mode.bits_));
#elif defined(__arm__) && defined(__ARM_FP)
    uint32_t status = 0;
    asm volatile("vmrs %0, fpscr" : "=r"(status));
    mode.bits_ = status & kArmControls;
#else
    mode.bits_ = std::fegetround();
#endif
    return mode;
  }

  bool operator==(const FloatMode&) const = default;

 private:
  // The part of MXCSR that records what has happened, and decides nothing.
  static constexpr uint32_t kRaisedFlags = 0x3f;
  // The part of FPSCR that does decide: rounding, flushing and the default NaN.
  static constexpr uint32_t kArmControls = 0xf << 22;

  void Apply() const {
#if defined(__x86_64__)
    const auto x87 = static_cast<uint16_t>(bits_ >> 32);
    asm volatile("fldcw %0" : : "m"(x87) : "memory");
    __builtin_ia32_ldmxcsr(static_cast<uint32_t>(bits_) |
                           (__builtin_ia32_stmxcsr() & kRaisedFlags));
#elif defined(__aarch64__)
    asm volatile("msr fpcr, %0" : : "r"(bits_) : "memory");
#elif defined(__arm__) && defined(__ARM_FP)
    uint32_t status = 0;
    asm volatile("vmrs %0, fpscr" : "=r"(status));
    status = (status & ~kArmControls) | static_cast<uint32_t>(bits_);
    asm volatile("vmsr fpscr, %0" : : "r"(status) : "memory");
#else
    std::fesetround(static_cast<int>(bits_));
#endif
  }

  uint64_t bits_ = 0;
};

// Lends the calling thread a mode, and gives it back its own at the end.
class FloatMode::Scope {
 public:
  explicit Scope(FloatMode lent) : own_(OfThisThread()), differs_(lent != own_) {
    if (differs_) lent.Apply();
  }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() {
    if (differs_) own_.Apply();
  }

 private:
  FloatMode own_;
  bool differs_;
};

}  // namespace pteron
