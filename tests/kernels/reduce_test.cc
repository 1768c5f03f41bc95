// Reductions and softmax along each kind of axis, against plain loops.
#include "ops/reduce.h"

#include <cmath>

#include "kernels/core/strided.h"
#include "ops/index.h"
#include "ops/layers.h"
#include "tests/kernels/run_kernel.h"
#include "tests/support.h"

namespace pteron::kernels {
namespace {

using test::Must;

PTERON_ON_EACH_TARGET(MiddleAxis);

// Short and long rows, narrow and wide columns, and matrices that are cut into parts.
const Shape kShapes[] = {{300, 2, 1}, {150, 3, 1},   {600, 8, 1},  {70, 21, 1},
                         {5, 33, 1},  {2, 70001, 1}, {3, 1, 7},    {2, 37, 3},
                         {2, 9, 300}, {2, 3001, 24}, {1, 200, 530}};
constexpr int64_t kMiddle[] = {1};

std::vector<double> LineOf(const Floats& x, int64_t line) {
  const Around around(x.tensor.shape, 1);
  std::vector<double> values(around.size);
  for (int64_t i = 0; i < around.size; ++i)
    values[i] = x.values[around.StartOf(line) + i * around.inner];
  return values;
}

TEST_P(MiddleAxis, ReductionsAreRightAndTheSameOnAnyNumberOfThreads) {
  for (const Shape& shape : kShapes) {
    SCOPED_TRACE(Text(shape));
    Floats x(shape, 1);
    x.values[x.values.size() / 2] = NAN;
    const auto run = [&](const auto& op, int threads = 1) {
      return Must(RunKernel(op, {.self = x.tensor, .dim = kMiddle, .keepdim = true}, threads))
          .values;
    };
    const auto mean = run(aten::kMean), most = run(aten::kAmax), least = run(aten::kAmin, 2);
    const auto shared = run(aten::kMean, 3);
    for (int64_t line = 0; line < std::ssize(mean); ++line) {
      const std::vector<double> values = LineOf(x, line);
      double total = 0;
      for (const double value : values) total += value;
      if (std::isnan(total)) {
        ASSERT_TRUE(std::isnan(mean[line]) && std::isnan(most[line]) && std::isnan(least[line]));
        continue;
      }
      ASSERT_FLOAT_EQ(mean[line], static_cast<float>(total / static_cast<double>(shape[1])));
      ASSERT_EQ(shared[line], mean[line]);
      ASSERT_EQ(most[line], std::ranges::max(values));
      ASSERT_EQ(least[line], std::ranges::min(values));
    }
  }
}

TEST_P(MiddleAxis, TheFirstExtremeOrNanIsFound) {
  for (const Shape& shape : kShapes) {
    Floats x(shape, 1);
    for (float& value : x.values) value = std::round(value * 4) - 4;
    for (size_t i = x.values.size() / 2; i < x.values.size(); i += 29) x.values[i] = NAN;
    for (const int sign : {1, -1}) {
      const auto found = Must(RunKernel<int64_t>(sign > 0 ? aten::kArgmax : aten::kArgmin,
                                                 {.self = x.tensor, .dim = 1, .keepdim = true}, 3));
      for (int64_t line = 0; line < shape[0] * shape[2]; ++line) {
        const std::vector<double> values = LineOf(x, line);
        const auto rank = [&](double value) { return std::isnan(value) ? HUGE_VAL : sign * value; };
        ASSERT_EQ(found.values[line], std::ranges::max_element(values, {}, rank) - values.begin())
            << Text(shape) << " at " << line;
      }
    }
  }
}

TEST_P(MiddleAxis, RunningTotalsAreRoundedOnce) {
  for (const Shape& shape : kShapes) {
    const Floats x(shape, 1);
    const Floats totals = Must(RunKernel(aten::kCumsum, {.self = x.tensor, .dim = 1}, 3));
    for (int64_t line = 0; line < shape[0] * shape[2]; ++line) {
      std::vector<double> expected = LineOf(x, line);
      double total = 0;
      for (double& each : expected) each = static_cast<float>(total += each);
      ASSERT_TRUE(LineOf(totals, line) == expected) << Text(shape) << " at " << line;
    }
  }
}

TEST_P(MiddleAxis, SoftmaxAndItsLogarithm) {
  for (const Shape& shape : kShapes) {
    SCOPED_TRACE(Text(shape));
    Floats x(shape, 1);
    for (float& value : x.values) value = 1000 + 8 * value;
    const Floats shares = Must(RunKernel(aten::kSoftmax, {x.tensor, 1, false}, 2));
    const Floats logarithms = Must(RunKernel(aten::kLogSoftmax, {x.tensor, 1, false}, 3));
    for (int64_t line = 0; line < shape[0] * shape[2]; ++line) {
      const auto in = LineOf(x, line), share = LineOf(shares, line),
                 logarithm = LineOf(logarithms, line);
      double total = 0;
      for (const double value : in) total += std::exp(value - 1000);
      for (size_t i = 0; i < in.size(); ++i) {
        ASSERT_NEAR(share[i] * total / std::exp(in[i] - 1000), 1, 2e-6);
        ASSERT_NEAR(logarithm[i], in[i] - 1000 - std::log(total), 3e-6);
      }
    }
  }
}

}  // namespace
}  // namespace pteron::kernels
