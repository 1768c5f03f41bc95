#include <cmath>

#include "kernels/simd/extensions.h"
#include "tests/kernels/run_kernel.h"
#include "tests/support.h"

namespace pteron::kernels {
namespace {

using test::Must;

constexpr double kEpsilon = 1e-5;

// For [images, pixels, channels], before the weight and the bias.
std::vector<double> PlainlyNormalized(const Floats& x, int64_t groups) {
  const Shape& shape = x.tensor.shape;
  const int64_t size = shape[2] / groups;
  const auto count = static_cast<double>(shape[1] * size);
  const auto group_of = [&](int64_t i) {
    return i / (shape[1] * shape[2]) * groups + i % shape[2] / size;
  };
  std::vector<double> result(x.values.begin(), x.values.end());
  std::vector<double> means(shape[0] * groups);
  std::vector<double> variances = means;
  for (int64_t i = 0; i < std::ssize(result); ++i) means[group_of(i)] += result[i] / count;
  for (int64_t i = 0; i < std::ssize(result); ++i) {
    result[i] -= means[group_of(i)];
    variances[group_of(i)] += result[i] * result[i] / count;
  }
  for (int64_t i = 0; i < std::ssize(result); ++i)
    result[i] /= std::sqrt(variances[group_of(i)] + kEpsilon);
  return result;
}

PTERON_ON_EACH_TARGET(GroupNorm);

TEST_P(GroupNorm, MatchesPlainLoopsAndIsTheSameOnAnyNumberOfThreads) {
  for (const Shape& shape : {Shape{2, 1, 12}, Shape{3, 130, 42}, Shape{1, 3001, 18}}) {
    const int64_t channels = shape[2];
    Floats x(shape, 1);
    // A mean that dwarfs the spread would spoil a sum of plain squares.
    for (size_t i = 0; i < x.values.size(); ++i) x.values[i] += i % channels < 6 ? 30.0F : 0.0F;
    const Floats weight({channels}, 2);
    const Floats bias({channels}, 3);
    for (const int64_t groups : {int64_t{1}, channels / 6, channels}) {
      const auto run = [&](int threads) {
        return Must(RunKernel(native::kGroupNorm,
                              {x.tensor, &weight.tensor, &bias.tensor, kLeaky, groups, kEpsilon},
                              threads))
            .values;
      };
      const std::vector<float> result = run(1);
      const std::vector<double> plain = PlainlyNormalized(x, groups);
      for (size_t i = 0; i < result.size(); ++i) {
        const double y = plain[i] * weight.values[i % channels] + bias.values[i % channels];
        ASSERT_NEAR(result[i], y < 0 ? y / 4 : y, 1e-5) << Text(shape, ", ", groups, ", ", i);
      }
      EXPECT_EQ(run(3), result);
    }
  }
}

TEST_P(GroupNorm, RefusesWhatDoesNotFit) {
  const Floats x({1, 5, 6}, 1);
  const auto error = [&](int64_t groups, const Tensor* bias) {
    return std::string(
        RunKernel(native::kGroupNorm, {x.tensor, nullptr, bias, kLeaky, groups, kEpsilon})
            .status()
            .message());
  };
  EXPECT_THAT(error(4, nullptr), testing::HasSubstr("cannot have 4 groups"));
  EXPECT_THAT(error(0, nullptr), testing::HasSubstr("cannot have 0 groups"));
  EXPECT_THAT(error(2, &x.tensor), testing::HasSubstr("parameters of shape [1, 5, 6]"));
}

}  // namespace
}  // namespace pteron::kernels
