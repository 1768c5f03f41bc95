// Pools of floats against plain loops.
#include <cmath>
#include <numeric>

#include "tests/kernels/run_kernel.h"
#include "tests/support.h"

namespace pteron::kernels {
namespace {

using test::Must;

struct PoolLayer {
  Shape input;
  int64_t kernel, stride, pad;

  // What one result's window has inside the input.
  std::vector<double> WindowOf(const Floats& x, const Shape& result, int64_t i) const {
    const int64_t pixel = i / result[3];
    std::vector<double> values;
    for (int64_t tap = 0; tap < kernel * kernel; ++tap) {
      const int64_t line = pixel / result[2] % result[1] * stride - pad + tap / kernel;
      const int64_t column = pixel % result[2] * stride - pad + tap % kernel;
      if (line < 0 || line >= input[1] || column < 0 || column >= input[2]) continue;
      const int64_t image = pixel / result[2] / result[1];
      values.push_back(
          x.values[((image * input[1] + line) * input[2] + column) * input[3] + i % result[3]]);
    }
    return values;
  }
};

PTERON_ON_EACH_TARGET(Pools);

TEST_P(Pools, MatchPlainLoops) {
  // By a row table, by reaches, and by joined pixels.
  const PoolLayer layers[] = {{{2, 9, 13, 35}, 3, 2, 1}, {{1, 4, 3, 5}, 5, 1, 2},
                              {{1, 7, 8, 128}, 5, 1, 2}, {{2, 5, 37, 1}, 3, 1, 1},
                              {{1, 4, 400, 3}, 4, 1, 2}, {{1, 8, 11, 20}, 3, 1, 0}};
  for (const PoolLayer& layer : layers) {
    SCOPED_TRACE(Text(layer.input));
    Floats x(layer.input, 1);
    for (float& value : x.values) value -= 2;  // below any padding of zeros
    x.values[x.values.size() / 2] = NAN;
    const Shape kernel = Shape::Filled(2, layer.kernel), strides = Shape::Filled(2, layer.stride),
                pads = Shape::Filled(4, layer.pad), dilations = {1, 1};
    const auto average = [&](bool count_pads) {
      return Must(RunKernel(native::kAveragePool,
                            {x.tensor, kernel, strides, pads, dilations, false, count_pads}, 3));
    };
    const Floats most =
        Must(RunKernel(native::kMaxPool, {x.tensor, kernel, strides, pads, dilations}, 2));
    const Floats of_inside = average(false), of_all = average(true);
    for (int64_t i = 0; i < std::ssize(most.values); ++i) {
      const std::vector<double> window = layer.WindowOf(x, most.tensor.shape, i);
      const double total = std::reduce(window.begin(), window.end());
      ASSERT_EQ(std::isnan(most.values[i]), std::isnan(total)) << i;
      ASSERT_EQ(std::isnan(of_inside.values[i]), std::isnan(total)) << i;
      if (std::isnan(total)) continue;
      ASSERT_EQ(most.values[i], std::ranges::max(window)) << i;
      ASSERT_NEAR(of_inside.values[i], total / static_cast<double>(window.size()), 2e-6) << i;
      ASSERT_NEAR(of_all.values[i], total / static_cast<double>(kernel.element_count()), 2e-6) << i;
    }
  }
}

}  // namespace
}  // namespace pteron::kernels
