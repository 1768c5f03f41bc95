// Elementwise rows, casts, broadcasts and chains against plain loops.
#include "kernels/simd/elements.h"

#include <bit>
#include <cfloat>
#include <cmath>

#include "base/cast.h"
#include "kernels/core/strided.h"
#include "ops/chain.h"
#include "ops/elementwise.h"
#include "tests/kernels/run_kernel.h"
#include "tests/support.h"

namespace pteron::kernels {
namespace {

using Op = simd::ElementOp;
using test::Must;

PTERON_ON_EACH_TARGET(Elements);

// Ordinary numbers of every size, and those at which a function changes its way.
std::vector<float> Awkward(int seed) {
  std::vector<float> values = test::RandomFloats(3000, seed);
  for (size_t i = 0; i < values.size(); ++i) values[i] *= std::ldexp(1.0F, int(i % 24) - 6);
  for (const float x : {0.0F, 1e-42F, FLT_MIN, 1e-20F, 0.5F, 1.0F, 1.5F, 2.5F, 80.0F, 88.5F, 104.0F,
                        39001.0F, 8388607.5F, 1e20F, FLT_MAX, INFINITY, NAN}) {
    values.insert(values.begin() + seed, {x, -x});
  }
  return values;
}

template <typename T>
T Plainly(Op op, T x, T y, T z) {
  const bool is_nan = std::isnan(x) || std::isnan(y);
  const T results[] = {x + y,
                       x - y,
                       x * y,
                       is_nan ? x + y : std::max(x, y),
                       is_nan ? x + y : std::min(x, y),
                       T(x == y),
                       T(x != y),
                       T(x < y),
                       T(x <= y),
                       T(x > y),
                       T(x >= y),
                       T(x != 0 && y != 0),
                       T(x != 0 || y != 0),
                       x != 0 ? y : z};
  return results[static_cast<int>(op)];
}

double OfOneOrQuotient(Op op, double x, double y) {
  const double results[] = {x / y,
                            x,
                            x == 0 ? 1.0 : 0.0,
                            -x,
                            std::fabs(x),
                            1 / x,
                            std::sqrt(x),
                            1 / std::sqrt(x),
                            std::nearbyint(x),
                            std::floor(x),
                            std::ceil(x),
                            std::trunc(x),
                            std::exp(x),
                            std::expm1(x),
                            std::erf(x),
                            std::log(x),
                            std::log1p(x),
                            std::log2(x),
                            std::log10(x),
                            std::sin(x),
                            std::cos(x),
                            std::atan(x),
                            std::asin(x),
                            std::acos(x),
                            x < 0 ? x * y : x,
                            std::pow(x, y)};
  return results[static_cast<int>(op) - static_cast<int>(Op::kDiv)];
}

TEST_P(Elements, EachOperationMatchesTheCLibrary) {
  const std::vector<float> x = Awkward(1), y = Awkward(4), z = Awkward(7);
  const float* const in[] = {x.data(), y.data(), z.data()};
  std::vector<float> out(x.size());
  for (int code = 0; code <= static_cast<int>(simd::kLastElementOp); ++code) {
    const auto op = static_cast<Op>(code);
    simd::MapFloats(op, in, out.data(), std::ssize(out));
    const float tolerance = op >= Op::kExp || op == Op::kRsqrt ? 5e-7F : 0;
    for (size_t i = 0; i < out.size(); ++i) {
      const float expected = TakesIntegers(op)
                                 ? Plainly(op, x[i], y[i], z[i])
                                 : static_cast<float>(OfOneOrQuotient(op, x[i], y[i]));
      if (out[i] == expected || (std::isnan(out[i]) && std::isnan(expected))) continue;
#ifdef __arm__
      // 32-bit NEON takes subnormal numbers for zeros.
      const auto is_tiny = [](float each) { return std::fpclassify(each) == FP_SUBNORMAL; };
      if (is_tiny(x[i]) || is_tiny(y[i]) || is_tiny(expected)) continue;
#endif
      // Near their zeros, sine and cosine have the error of the angle.
      const float least = op == Op::kSin || op == Op::kCos ? 1e-3F : FLT_MIN;
      ASSERT_NEAR(out[i], expected, tolerance * std::max(std::fabs(expected), least))
          << "operation " << code << " of " << x[i] << ", " << y[i];
    }
  }
}

TEST_P(Elements, PowersThatAFloatCanHoldAreExact) {
  std::vector<float> bases, exponents, expected;
  for (int root = 1; root <= 60; ++root) {
    for (const int given : {1, 2, 4}) {
      for (int wanted = 0; wanted <= 4; ++wanted) {
        bases.push_back(static_cast<float>(std::pow(root, given)));
        exponents.push_back(static_cast<float>(wanted) / static_cast<float>(given));
        expected.push_back(static_cast<float>(std::pow(root, wanted)));
      }
    }
  }
  simd::Binary(Op::kPow, bases.data(), exponents.data(), bases.data(), std::ssize(bases));
  EXPECT_EQ(bases, expected);
}

TEST_P(Elements, AnActivationOfNanHasTheSameBitsWhereverItFalls) {
  for (int kind = 0; kind <= static_cast<int>(Activation::Kind::kTanh); ++kind) {
    for (const float nan : {NAN, -NAN}) {
      std::vector<float> values(150, nan);
      simd::Activate({static_cast<Activation::Kind>(kind), 0.25F, 0.5F}, values.data(),
                     values.data(), 150);
      for (const float value : values)
        ASSERT_EQ(std::bit_cast<uint32_t>(value), std::bit_cast<uint32_t>(values[0])) << kind;
    }
  }
}

TEST_P(Elements, IntegerOperationsAreExact) {
  std::vector<int64_t> x, y, z, out(75);
  for (int64_t i = 0; i < 75; ++i) {
    x.push_back((i % 5 - 2) * 16777217);
    y.push_back((i % 3 - 1) * 16777217 + i % 2);
    z.push_back(i);
  }
  const int64_t* const in[] = {x.data(), y.data(), z.data()};
  for (int code = 0; TakesIntegers(static_cast<Op>(code)); ++code) {
    simd::MapIntegers(static_cast<Op>(code), in, out.data(), 75);
    for (int i = 0; i < 75; ++i)
      ASSERT_EQ(out[i], Plainly(static_cast<Op>(code), x[i], y[i], z[i])) << code << " at " << i;
  }
}

TEST_P(Elements, CastsGiveTheBytesOfThePlainOnes) {
  constexpr DType kTypes[] = {DType::kBool,    DType::kUInt8,   DType::kInt8,
                              DType::kInt16,   DType::kInt32,   DType::kInt64,
                              DType::kFloat16, DType::kFloat32, DType::kFloat64};
  std::vector<float> ordinary = test::RandomFloats(333, 1);
  for (size_t i = 0; i < ordinary.size(); ++i) ordinary[i] *= static_cast<float>(i % 7 * i * i);
  std::vector<float> extreme = Awkward(1);
  std::erase_if(extreme, [](float x) { return std::isnan(x); });
  for (const std::vector<float>& values : {ordinary, extreme}) {
    const int64_t count = std::ssize(values);
    for (const DType from : kTypes) {
      std::vector<int64_t> source(count, 0x0702);
      if (from != DType::kBool)
        CastElements(DType::kFloat32, values.data(), from, source.data(), count);
      for (const DType to : kTypes) {
        std::vector<int64_t> actual(count), expected(count);
        simd::Cast(from, source.data(), to, actual.data(), count);
        CastElements(from, source.data(), to, expected.data(), count);
        ASSERT_EQ(actual, expected) << Text(from, " to ", to);
      }
    }
  }
}

TEST_P(Elements, EveryBroadcastReadsTheRightElements) {
  for (const Shape& shape : {Shape{2, 3, 150, 9}, {3, 2, 3, 700}, {2, 5, 40, 16}, {2, 2, 2, 3}}) {
    const Floats x(shape, 1);
    for (int kept = 0; kept < 16; ++kept) {
      Shape smaller = shape;
      for (int dim = 0; dim < 4; ++dim) smaller[dim] = (kept >> dim & 1) != 0 ? shape[dim] : 1;
      const Floats y(smaller, 2);
      const Bytes bytes(smaller, 3);
      const Walk walk{shape, BroadcastStrides(smaller, 4)};
      const Floats sum = Must(RunKernel(aten::kAdd, {x.tensor, y.tensor}, 3));
      const Floats mixed = Must(RunKernel(aten::kMul, {x.tensor, bytes.tensor}, 1));
      for (int64_t i = 0; i < shape.element_count(); ++i) {
        ASSERT_EQ(sum.values[i], x.values[i] + y.values[walk.OffsetOf(i)]) << Text(smaller);
        ASSERT_EQ(mixed.values[i], x.values[i] * bytes.values[walk.OffsetOf(i)]) << Text(smaller);
      }
    }
  }
}

constexpr int64_t Code(Op op) { return static_cast<int64_t>(op); }

TEST_P(Elements, AChainGivesWhatItsStepsDo) {
  Floats x({3, 700, 5}, 1), slope({5}, 2), zero({}, std::vector{0.0F});
  Tensor* const operands[] = {&x.tensor, &slope.tensor, &zero.tensor};
  // y = x < 0 ? x * slope : x, and then relu(y * y - x) + y.
  const int64_t steps[] = {Code(Op::kLess),   0,  2,  2, Code(Op::kMul),           0,  1,  1,
                           Code(Op::kChoose), -1, -2, 0, Code(Op::kMul),           -3, -3, -3,
                           Code(Op::kSub),    -4, 0,  0, native::kChainActivation, -5, -5, -5,
                           Code(Op::kAdd),    -6, -3, -3};
  const double relu[] = {1, 0, INFINITY};
  for (const int threads : {1, 3}) {
    const Floats result = Must(RunKernel(native::kChain, {operands, steps, relu}, threads, 3));
    for (size_t i = 0; i < x.values.size(); ++i) {
      const float in = x.values[i];
      const float y = in < 0 ? in * slope.values[i % 5] : in;
      ASSERT_EQ(result.values[i], std::max(y * y - in, 0.0F) + y) << i;
    }
  }
}

TEST_P(Elements, AChainReadsSlicesWhereTheyLie) {
  const int64_t subtract[] = {Code(Op::kSub), 0, 1, 1};
  for (const Shape& shape : {Shape{6, 8, 10}, {4, 6, 1300}, {700, 4, 2}}) {
    Floats x(shape, 1);
    Tensor* const operands[] = {&x.tensor, &x.tensor};
    for (int dim = 0; dim < 3; ++dim) {
      // The second half, less every other entry.
      const int64_t half = shape[dim] / 2;
      const int64_t slices[] = {dim, half, half, 1, dim, 0, half, 2};
      const Floats result = Must(RunKernel(native::kChain, {operands, subtract, {}, slices}, 3, 3));
      const Around around(shape, dim);
      ASSERT_EQ(result.values.size() * 2, x.values.size());
      for (int64_t i = 0; i < std::ssize(result.values); ++i) {
        const int64_t start = i / around.inner / half * 2 * half * around.inner + i % around.inner;
        const int64_t at = i / around.inner % half;
        ASSERT_EQ(result.values[i], x.values[start + (half + at) * around.inner] -
                                        x.values[start + 2 * at * around.inner])
            << dim;
      }
    }
  }
}

TEST(Chain, RefusesSlicesThatAreNotThere) {
  Floats x({4}, 1);
  Tensor* const operands[] = {&x.tensor};
  const int64_t negate[] = {Code(Op::kNeg), 0, 0, 0};
  const std::vector<int64_t> cases[] = {{0, 0, 1},           {0, 0, 1, 1, 0, 0, 1, 1},
                                        {1, 0, 1, 1},        {0, 4, 1, 1},
                                        {0, -1, 1, 1},       {0, 1, 4, 1},
                                        {0, 0, 3, 2},        {0, 0, 2, 0},
                                        {0, 0, 3, INT64_MAX}};
  for (const std::vector<int64_t>& slices : cases) {
    EXPECT_THAT(RunKernel(native::kChain, {operands, negate, {}, slices}, 1, 1).status().ToString(),
                testing::HasSubstr("no slice"));
  }
}

TEST(Chain, RefusesStepsThatMeanNothing) {
  Floats x({4}, 1);
  Tensor* const operands[] = {&x.tensor};
  const std::pair<std::vector<int64_t>, std::string_view> cases[] = {
      {{}, "are no chain"},
      {{0, 0, 0}, "are no chain"},
      {{0, 0, 1, 0}, "refers to 1"},
      {{0, 0, 0, -1}, "refers to -1"},
      {{99, 0, 0, 0}, "operation 99 is unknown"},
      {{native::kChainActivation, 0, 0, 0}, "list of 3 numbers"}};
  for (const auto& [steps, message] : cases) {
    EXPECT_THAT(RunKernel(native::kChain, {operands, steps, {}}, 1, 1).status().ToString(),
                testing::HasSubstr(std::string(message)));
  }
}

}  // namespace
}  // namespace pteron::kernels
