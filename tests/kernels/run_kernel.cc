#include "tests/kernels/run_kernel.h"

#include <cmath>

#include "kernels/core/invocation.h"
#include "pteron/thread_pool.h"
#include "tests/support.h"
#include "threadpool/team.h"

namespace pteron::kernels {

template <typename T>
constexpr DType kTypeOf = std::is_same_v<T, uint8_t> ? DType::kUInt8 : kDTypeOf<T>;

template <typename T>
Owned<T>::Owned(const Shape& shape, std::vector<T> elements)
    : values(std::move(elements)), tensor{kTypeOf<T>, Layout::kRowMajor, shape, values.data()} {}

template <typename T>
Owned<T>::Owned(const Shape& shape, int seed)
    : Owned(shape, std::vector<T>(shape.element_count())) {
  std::ranges::transform(test::RandomFloats(values.size(), seed), values.begin(), [](float x) {
    return static_cast<T>(std::is_same_v<T, float> ? x : std::min((x + 1) * 128, 255.0F));
  });
}

template <typename T>
absl::StatusOr<Owned<T>> RunList(const ops::Definition& op, std::span<const Argument> arguments,
                                 int threads, std::optional<int> rank) {
  Tensor out{.dtype = kTypeOf<T>,
             .shape = Shape::Filled(rank ? *rank : arguments[0].tensor->rank(), 0)};
  const std::array outputs = {&out};
  PTERON_ASSIGN_OR_RETURN(const Invocation planned,
                          Invocation::Plan(KernelOf(op), arguments, outputs));
  const auto unwritten = static_cast<T>(std::is_same_v<T, float> ? NAN : 0xA5);
  Owned<T> result(out.shape, std::vector<T>(out.element_count(), unwritten));
  if (result.values.empty()) return result;
  out.data = result.values.data();
  // Exactly as large as declared, so that a sanitizer sees an overrun, and NaN wherever it is
  // stale.
  CacheLine stale{};
  std::ranges::fill(stale.bytes, std::byte{0xFF});
  std::vector<CacheLine> scratch(planned.ScratchBytes(threads) / 64, stale);
  const auto pool = test::Must(ThreadPool::Create({.threads = threads}));
  const Team team(*pool, threads);
  PTERON_RETURN_IF_ERROR(planned.Run(team, std::as_writable_bytes(std::span(scratch))));
  return result;
}

template struct Owned<float>;
template struct Owned<uint8_t>;
template absl::StatusOr<Floats> RunList(const ops::Definition&, std::span<const Argument>, int,
                                        std::optional<int>);
template absl::StatusOr<Owned<int64_t>> RunList(const ops::Definition&, std::span<const Argument>,
                                                int, std::optional<int>);
template absl::StatusOr<Bytes> RunList(const ops::Definition&, std::span<const Argument>, int,
                                       std::optional<int>);

}  // namespace pteron::kernels
