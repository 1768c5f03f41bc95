#include "tests/kernels/run_kernel.h"

#include <cmath>

#include "pteron/thread_pool.h"
#include "tests/support.h"
#include "threadpool/team.h"

namespace pteron::kernels {

Floats::Floats(const Shape& shape, std::vector<float> elements)
    : values(std::move(elements)),
      tensor{DType::kFloat32, Layout::kRowMajor, shape, values.data()} {}

Floats::Floats(const Shape& shape, int seed)
    : Floats(shape, test::RandomFloats(shape.element_count(), seed)) {}

absl::StatusOr<Floats> RunKernel(std::string_view name, const Steps::Arguments& given,
                                 int threads) {
  const std::vector<Argument> arguments(given.begin(), given.end());
  Tensor out = *arguments[0].tensor;
  const std::array outputs = {&out};
  const Kernel& kernel = *FindKernel(name);
  Call plan = Call::ForPlanning(arguments, outputs);
  PTERON_RETURN_IF_ERROR(kernel.function(plan));
  Floats result(out.shape, std::vector<float>(out.element_count(), NAN));
  if (result.values.empty()) return result;
  out.data = result.values.data();
  // Exactly as large as declared, so that a sanitizer sees an overrun, and NaN wherever it is
  // stale.
  struct alignas(64) Line {
    std::byte bytes[64];
  };
  Line stale{};
  std::ranges::fill(stale.bytes, std::byte{0xFF});
  std::vector<Line> scratch(plan.scratch_size().Total(threads) / 64, stale);
  const auto pool = test::Must(ThreadPool::Create({.threads = threads}));
  const Team team(*pool, threads);
  Call run = Call::ForRunning(arguments, outputs, team, plan.scratch_size(),
                              reinterpret_cast<std::byte*>(scratch.data()));
  PTERON_RETURN_IF_ERROR(kernel.function(run));
  return result;
}

}  // namespace pteron::kernels
