// Calling one kernel on tensors of floats or bytes.
#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "kernels/core/kernel.h"
#include "kernels/simd/simd.h"
#include "ops/native.h"

namespace pteron::kernels {

// Activations, as an operator takes them.
inline constexpr double kRelu6[] = {static_cast<double>(Activation::Kind::kClamp), 0, 6};
inline constexpr double kSilu[] = {static_cast<double>(Activation::Kind::kSilu), 0, 0};
inline constexpr double kLeaky[] = {static_cast<double>(Activation::Kind::kLeakyRelu), 0.25, 0};

// Owns its elements, which are float or uint8_t, or in a result also int64_t.
template <typename T>
struct Owned {
  Owned(const Shape& shape, std::vector<T> elements);
  // Random.
  Owned(const Shape& shape, int seed);
  Owned(Owned&&) = default;

  std::vector<T> values;
  Tensor tensor;
};
using Floats = Owned<float>;
using Bytes = Owned<uint8_t>;

// Plans and runs it. Without `rank`, the result has that of the first argument.
template <typename T = float>
absl::StatusOr<Owned<T>> RunList(const ops::Definition& op, std::span<const Argument> arguments,
                                 int threads, std::optional<int> rank);
template <typename T = float, typename S>
absl::StatusOr<Owned<T>> RunKernel(const ops::Operator<S>& op, const Args<S>& arguments,
                                   int threads = 1, std::optional<int> rank = {}) {
  return RunList<T>(op, ListOf(arguments), threads, rank);
}

// A fixture for tests that run on each instruction set that this CPU has.
class OnEachTarget : public testing::TestWithParam<std::string_view> {
 protected:
  void SetUp() override { ASSERT_TRUE(simd::ForceTarget(GetParam())); }
  void TearDown() override { simd::ForceTarget(""); }
};
#define PTERON_ON_EACH_TARGET(suite)                                             \
  class suite : public OnEachTarget {}; /* NOLINT(bugprone-macro-parentheses) */ \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(simd::AvailableTargets()), \
                           [](const auto& each) { return std::string(each.param); })

}  // namespace pteron::kernels
