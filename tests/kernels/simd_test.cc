// Each vectorised loop against a plain one, on every instruction set that this CPU runs.
#include "kernels/simd/simd.h"
#include "kernels/simd/elements.h"
#include "kernels/simd/extensions.h"
#include "kernels/simd/window_rows.h"

#include <cmath>
#include <functional>
#include <numbers>

#include "kernels/core/packing.h"
#include "tests/support.h"

namespace pteron::kernels::simd {
namespace {

using test::RandomFloats;
using Kind = Activation::Kind;

class Simd : public testing::TestWithParam<std::string_view> {
 protected:
  void SetUp() override { ASSERT_TRUE(ForceTarget(GetParam())); }
  void TearDown() override { ForceTarget(""); }
};

INSTANTIATE_TEST_SUITE_P(, Simd, testing::ValuesIn(PlainTargets()),
                         [](const auto& each) { return std::string(each.param); });

double Plainly(Activation activation, double x) {
  const double alpha = activation.alpha;
  const double beta = activation.beta;
  const double hard = std::clamp(alpha * x + beta, 0.0, 1.0);
  switch (activation.kind) {
    case Kind::kNone:
      return x;
    case Kind::kClamp:
      return std::clamp(x, alpha, beta);
    case Kind::kGelu:
      return x / 2 * std::erfc(-x / std::sqrt(2));
    case Kind::kGeluTanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Kind::kSilu:
      return x / (1 + std::exp(-x));
    case Kind::kHardSwish:
      return x * hard;
    case Kind::kHardSigmoid:
      return hard;
    case Kind::kLeakyRelu:
      return x < 0 ? alpha * x : x;
    case Kind::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case Kind::kTanh:
      return std::tanh(x);
  }
  return NAN;
}

void ExpectClose(const std::vector<float>& actual, double tolerance,
                 const std::function<double(int64_t)>& plain) {
  for (int64_t i = 0; i < std::ssize(actual); ++i) {
    const double expected = plain(i);
    ASSERT_NEAR(actual[i], expected, tolerance * std::max(1.0, std::abs(expected)))
        << "at " << i << " of " << actual.size();
  }
}

std::vector<const float*> RowTable(const std::vector<float>& input, int64_t rows, int64_t length) {
  std::vector<const float*> table(rows);
  for (int64_t i = 0; i < rows; ++i) table[i] = input.data() + (rows - 1 - i) * length;
  return table;
}

void CheckGemm(int64_t rows, int64_t columns, int64_t segments, int64_t length,
               Activation activation) {
  const int64_t depth = segments * length;
  const std::vector<float> left = RandomFloats(rows * depth, 1);
  const std::vector<float> right = RandomFloats(columns * depth, 2);
  const std::vector<float> bias = RandomFloats(columns, 3);
  const std::vector<float> residual = RandomFloats(rows * columns, 4);
  const std::vector<const float*> table = RowTable(left, rows * segments, length);
  std::vector<float> packed(kernels::PackedSize(columns, depth));
  kernels::PackMatrix(right.data(), columns, depth, depth, 1, packed.data());
  std::vector<float> out(rows * columns, NAN);
  Gemm({.rows = rows,
        .columns = columns,
        .segments = segments,
        .segment_length = length,
        .row_table = segments > 1 ? table.data() : nullptr,
        .left = left.data(),
        .left_stride = depth,
        .right = packed.data(),
        .panel_stride = depth * kPanelWidth,
        .bias = bias.data(),
        .residual = residual.data(),
        .activation = activation,
        .out = out.data(),
        .out_stride = columns});
  ExpectClose(out, 1e-4, [&](int64_t i) {
    const int64_t r = i / columns;
    double sum = double{bias[i % columns]} + residual[i];
    for (int64_t k = 0; k < depth; ++k) {
      const float x = segments > 1 ? table[k / length * rows + r][k % length] : left[r * depth + k];
      sum += double{x} * right[i % columns * depth + k];
    }
    return Plainly(activation, sum);
  });
}

TEST_P(Simd, RoundingGoesToEvenAndKeepsTheSign) {
  const std::vector<float> in = {0.5F,  1.5F,       -2.5F,      -0.25F,  0.49999997F,
                                 -0.0F, 4194304.5F, 8388607.5F, 8388609, -16777215,
                                 3e38F, -INFINITY,  NAN};
  std::vector<float> out(in.size());
  Unary(ElementOp::kRound, in.data(), out.data(), std::ssize(in));
  for (size_t i = 0; i + 1 < in.size(); ++i) {
    EXPECT_EQ(out[i], std::nearbyint(in[i])) << in[i];
    EXPECT_EQ(std::signbit(out[i]), std::signbit(in[i])) << in[i];
  }
  EXPECT_TRUE(std::isnan(out.back()));
}

TEST_P(Simd, Gemm) {
  for (const int64_t rows : {1, 2, 3, 4, 5, 6, 7, 13}) {
    for (const int64_t columns : {1, 7, 16, 17, 40, 64, 85, 150}) {
      CheckGemm(rows, columns, 1, 19, {});
      CheckGemm(rows, columns, 3, 5, Activation::Relu());
    }
  }
  CheckGemm(5, 20, 1, 0, {});
  CheckGemm(14, 70, 1, 1601, {Kind::kGelu});
  CheckGemm(14, 33, 9, 200, Activation::Relu());
}

TEST_P(Simd, GemmKeepsALongSumAccurateAndTheSameInEveryTiling) {
  // As one running sum, these would be off by 4e-4 of their total.
  constexpr int64_t kDepth = 38'400;
  const std::vector<float> left(kDepth, 0.1F);
  const std::vector<float> right(kDepth * kPanelWidth, 1);
  std::vector<float> results;
  for (const int64_t rows : {1, 6, 20}) {
    std::vector<float> out(rows);
    Gemm({.rows = rows,
          .columns = 1,
          .segment_length = kDepth,
          .left = left.data(),
          .right = right.data(),
          .out = out.data(),
          .out_stride = 1});
    results.insert(results.end(), out.begin(), out.end());
  }
  EXPECT_NEAR(results[0], 3840, 3840 * 1e-5);
  EXPECT_THAT(results, testing::Each(results[0]));
}

TEST_P(Simd, Windows) {
  constexpr int64_t kTaps = 9;
  for (const int64_t pixels : {1, 8, 19}) {
    for (const int64_t channels : {1, 5, 16, 43}) {
      const std::vector<float> input = RandomFloats(kTaps * pixels * channels, 1);
      const std::vector<float> weights = RandomFloats(kTaps * channels, 2);
      const std::vector<float> bias = RandomFloats(channels, 3);
      const std::vector<const float*> table = RowTable(input, kTaps * pixels, channels);
      std::vector<float> out(pixels * channels);
      const WindowBlock block{table.data(), pixels, kTaps, channels, out.data()};
      const auto fold = [&](int64_t i, double sum, auto step) {
        for (int64_t t = 0; t < kTaps; ++t)
          sum = step(sum, double{table[t * pixels + i / channels][i % channels]},
                     weights[t * channels + i % channels]);
        return sum;
      };
      WindowSum(block);
      ExpectClose(out, 1e-6, [&](int64_t i) {
        return fold(i, 0, [](double s, double x, float) { return s + x; });
      });
      WindowMax(block);
      ExpectClose(out, 0, [&](int64_t i) {
        return fold(i, -2, [](double s, double x, float) { return std::max(s, x); });
      });
      WindowWeightedSum(block, weights.data(), bias.data(), Activation::Relu());
      ExpectClose(out, 1e-6, [&](int64_t i) {
        return std::max(0.0, fold(i, bias[i % channels],
                                  [](double s, double x, float w) { return s + x * w; }));
      });
    }
  }
}

std::vector<float> Sweep() {
  std::vector<float> values = {0, 1e-20F, -1e-6F, 80, -80, -1000};
  for (int i = -1200; i <= 1200; ++i) values.push_back(static_cast<float>(i) / 99);
  return values;
}

TEST_P(Simd, Activations) {
  const std::vector<float> in = Sweep();
  std::vector<float> out(in.size());
  for (int kind = 0; kind <= static_cast<int>(Kind::kTanh); ++kind) {
    SCOPED_TRACE(kind);
    const Activation activation{static_cast<Kind>(kind), 0.2F, 0.5F};
    Activate(activation, in.data(), out.data(), std::ssize(in));
    ExpectClose(out, 1e-6, [&](int64_t i) { return Plainly(activation, in[i]); });
    float lone = NAN;
    Activate(activation, &lone, &lone, 1);
    EXPECT_TRUE(std::isnan(lone));
  }
}

TEST_P(Simd, TanhAndSiluKeepTheirDigitsAndTheirLimits) {
  std::vector<float> in;
  for (int i = 0; i < 100000; ++i) {
    in.push_back(std::exp2(3 - static_cast<float>(i) / 4000));
    in.push_back(-in.back());
  }
  std::vector<float> out(in.size());
  for (const auto& [kind, error] : {std::pair(Kind::kTanh, 3e-7), {Kind::kSilu, 7e-7}}) {
    Activate({kind}, in.data(), out.data(), std::ssize(in));
    for (size_t i = 0; i < in.size(); ++i)
      ASSERT_NEAR(out[i] / Plainly({kind}, in[i]), 1, error) << in[i];
  }
  const auto at_limits = [](Kind kind) {
    std::vector<float> far = {-3e38F, -90, 0, 90, 3e38F, INFINITY};
    Activate({kind}, far.data(), far.data(), std::ssize(far));
    return far;
  };
  EXPECT_THAT(at_limits(Kind::kTanh), testing::ElementsAre(-1, -1, 0, 1, 1, 1));
  for (const Kind kind : {Kind::kSilu, Kind::kGeluTanh})
    EXPECT_THAT(at_limits(kind), testing::ElementsAre(0, 0, 0, 90, 3e38F, INFINITY));
}

TEST_P(Simd, GeluIsCloseAtEveryJoinOfItsPiecesAndExactFarOut) {
  std::vector<float> in;
  for (int i = -7 * 256; i <= 7 * 256; ++i) {
    in.push_back(static_cast<float>(i) / 256);
    in.push_back(std::nextafter(in.back(), 0.0F));
  }
  std::vector<float> out(in.size());
  Activate({Kind::kGelu}, in.data(), out.data(), std::ssize(in));
  ExpectClose(out, 3e-7, [&](int64_t i) { return Plainly({Kind::kGelu}, in[i]); });

  std::vector<float> far = {-INFINITY, -1e30F, -6, 0, 0x1p-60F, 6, 1e30F, INFINITY};
  Activate({Kind::kGelu}, far.data(), far.data(), std::ssize(far));
  EXPECT_THAT(far, testing::ElementsAre(0, 0, 0, 0, 0x1p-61F, 6, 1e30F, INFINITY));
}

TEST_P(Simd, AMaximumKeepsANaNFromAnyTap) {
  for (int place = 0; place < 3; ++place) {
    float taps[] = {1, 3, 2};
    taps[place] = NAN;
    const float* const table[] = {&taps[0], &taps[1], &taps[2]};
    float out = 0;
    WindowMax({table, 1, 3, 1, &out});
    EXPECT_TRUE(std::isnan(out)) << place;
  }
}

TEST_P(Simd, UnaryAndBinary) {
  const std::vector<float> a = Sweep();
  const std::vector<float> b = RandomFloats(a.size());
  std::vector<float> out(a.size());
  const int64_t count = std::ssize(a);
  Unary(ElementOp::kErf, a.data(), out.data(), count);
  ExpectClose(out, 5e-7, [&](int64_t i) { return std::erf(double{a[i]}); });
  Unary(ElementOp::kExp, a.data(), out.data(), count);
  ExpectClose(out, 5e-7, [&](int64_t i) { return std::exp(double{a[i]}); });
  const std::vector<float> positive = out;
  Unary(ElementOp::kSqrt, positive.data(), out.data(), count);
  ExpectClose(out, 0, [&](int64_t i) { return std::sqrt(positive[i]); });
  for (int op = 0; op < 4; ++op) {
    using enum ElementOp;
    Binary(std::array{kAdd, kSub, kMul, kDiv}[op], a.data(), b.data(), out.data(), count);
    ExpectClose(out, 0, [&](int64_t i) {
      return std::array{a[i] + b[i], a[i] - b[i], a[i] * b[i], a[i] / b[i]}[op];
    });
  }
}

TEST_P(Simd, EluKeepsItsDigits) {
  std::vector<float> in = {-INFINITY, INFINITY, 0, -1e38F};
  for (int i = -3000; i < 300; ++i)
    in.push_back(std::exp2(static_cast<float>(i) / 37) * (i % 5 == 0 ? 1.0F : -1.0F));
  in.push_back(NAN);
  std::vector<float> out(in.size());
  Elu(in.data(), 1.5F, 2, 0.75F, out.data(), std::ssize(in));
  EXPECT_TRUE(std::isnan(out.back()));
  for (size_t i = 0; i + 1 < in.size(); ++i) {
    const double exact = in[i] >= 0 ? 2.0 * in[i] : 3 * std::expm1(0.75 * in[i]);
    ASSERT_FLOAT_EQ(out[i], static_cast<float>(exact)) << in[i];
  }
}

TEST_P(Simd, SoftmaxAndNormalize) {
  constexpr int64_t kRows = 11;
  for (const int64_t count : {1, 3, 16, 50, 3001}) {
    const std::vector<float> all = RandomFloats(kRows * count, 1);
    const std::vector<float> weight = RandomFloats(count, 2);
    const std::vector<float> bias = RandomFloats(count, 3);
    std::vector<float> shares(all.size());
    std::vector<float> logarithms = all;
    std::vector<float> normalized(all.size());
    float means[kRows];
    float scales[kRows];
    Softmax(all.data(), false, shares.data(), kRows, count);
    Softmax(logarithms.data(), true, logarithms.data(), kRows, count);
    Normalize({weight.data(), bias.data(), 1e-5F, true, means, scales}, all.data(),
              normalized.data(), kRows, count);
    for (int64_t row = 0; row < kRows; ++row) {
      const std::span in(all.data() + row * count, count);
      double total = 0;
      double mean = 0;
      double variance = 0;
      for (const float x : in) total += std::exp(double{x});
      for (const float x : in) mean += double{x} / static_cast<double>(count);
      for (const float x : in) variance += (x - mean) * (x - mean) / static_cast<double>(count);
      for (int64_t i = 0; i < count; ++i) {
        ASSERT_NEAR(shares[row * count + i] * total / std::exp(double{in[i]}), 1, 2e-6);
        ASSERT_NEAR(logarithms[row * count + i], in[i] - std::log(total), 2e-6);
      }
      const double scale = 1 / std::sqrt(variance + 1e-5);
      EXPECT_NEAR(means[row], mean, 2e-7);
      EXPECT_NEAR(scales[row] / scale, 1, 2e-6);
      const auto own = normalized.begin() + row * count;
      ExpectClose(std::vector(own, own + count), 2e-6,
                  [&](int64_t i) { return (in[i] - mean) * scale * weight[i] + bias[i]; });
    }
  }
}

}  // namespace
}  // namespace pteron::kernels::simd
