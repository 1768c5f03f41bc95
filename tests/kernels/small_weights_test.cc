// Float32 products on weights of fewer bits, against the same products on their values.
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>

#include "base/cast.h"
#include "kernels/core/invocation.h"
#include "kernels/core/product_weights.h"
#include "kernels/simd/extensions.h"
#include "pteron/thread_pool.h"
#include "tests/kernels/random_weights.h"
#include "tests/support.h"
#include "threadpool/team.h"

namespace pteron::kernels {
namespace {

using test::Must;

// One for each way of decoding.
constexpr std::string_view kFormats[] = {
    "float16-panels16",     "bfloat16-panels16", "int16-zp",           "int8",
    "int8-g64-bfloat16-zp", "int4-g32-float16",  "int4-g16-float32-zp"};

void OnEveryTarget(const std::function<void()>& check) {
  for (const std::string_view target : simd::PlainTargets()) {
    SCOPED_TRACE(target);
    ASSERT_TRUE(simd::ForceTarget(target));
    check();
  }
  simd::ForceTarget("");
}

// `run` takes weights and a number of threads. A tolerance of 0 asks for the very same sums.
void CheckFormats(const Shape& shape, double tolerance,
                  const std::function<absl::StatusOr<Floats>(const Tensor&, int)>& run) {
  for (const std::string_view name : kFormats) {
    SCOPED_TRACE(Text(name, shape));
    const RandomWeights weights(FormatNamed(name), shape);
    OnEveryTarget([&] {
      const std::vector<float> expected = Must(run(weights.values.tensor, 1)).values;
      const std::vector<float> result = Must(run(weights.tensor, 1)).values;
      for (size_t i = 0; i < expected.size(); ++i) ASSERT_NEAR(result[i], expected[i], tolerance);
      EXPECT_TRUE(Must(run(weights.tensor, 3)).values == result);
    });
  }
}

TEST(SmallWeights, AnyRangeOfEveryFormatWidensToWhatIsRead) {
  constexpr int64_t kDepth = 301;
  for (const WeightFormat& format : WeightFormats()) {
    if (!ProductWeights::AreSmall({.layout = format.layout})) continue;
    SCOPED_TRACE(format.name);
    const RandomWeights weights(format, {19, kDepth});
    const std::optional<IntegerMatrix> integers = IntegerMatrixOf(weights.tensor);
    const simd::SmallMatrix matrix =
        integers ? simd::SmallMatrix(weights.stored.data(), *integers)
                 : simd::SmallMatrix(weights.stored.data(), format.StoredForm(weights.tensor).dtype,
                                     kDepth);
    OnEveryTarget([&] {
      for (const auto& [panel, first, steps] :
           {std::array<int64_t, 3>{0, 0, kDepth}, {1, 3, 2}, {1, 253, 47}}) {
        std::vector<float> wide(steps * 16);
        simd::WidenPanel(matrix, panel, first, steps, wide.data());
        for (int64_t i = 0; i < steps * 16; ++i) {
          const int64_t row = panel * 16 + i % 16;
          ASSERT_EQ(wide[i], row < 19 ? weights.values.values[row * kDepth + first + i / 16] : 0);
        }
      }
    });
  }
}

TEST(SmallWeights, EveryFloat16WidensExactly) {
  std::vector<uint16_t> halves(1 << 16);
  std::iota(halves.begin(), halves.end(), 0);
  std::vector<float> expected(halves.size());
  CastElements(DType::kFloat16, halves.data(), DType::kFloat32, expected.data(), 1 << 16);
  OnEveryTarget([&] {
    std::vector<float> wide(halves.size());
    simd::WidenPanel({reinterpret_cast<const std::byte*>(halves.data()), DType::kFloat16, 4096}, 0,
                     0, 4096, wide.data());
    EXPECT_TRUE(std::ranges::equal(wide, expected, [](float a, float b) {
      return std::isnan(b) ? std::isnan(a)
                           : std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b);
    }));
  });
}

void CheckSmallLinear(int64_t rows, int64_t outputs, int64_t depth) {
  SCOPED_TRACE(Text(rows, " rows"));
  const Floats x({rows, depth}, 1);
  const Floats bias({outputs}, 2);
  const Floats residual({rows, outputs}, 3);
  CheckFormats({outputs, depth}, ProductWeights::AreFew(rows) ? 2e-6 * std::sqrt(depth) : 0,
               [&](const Tensor& weights, int threads) {
                 return RunKernel(native::kLinear,
                                  {x.tensor, weights, &bias.tensor, &residual.tensor, kLeaky},
                                  threads);
               });
}

TEST(SmallWeights, ServeLinear) {
  for (const int64_t rows : {1, 2, 7, 13}) {
    CheckSmallLinear(rows, 3, 200);
    CheckSmallLinear(rows, 41, 5);
    CheckSmallLinear(rows, 17, 0);
  }
  CheckSmallLinear(1, 139, 531);
  CheckSmallLinear(50, 83, 395);
}

void CheckConvolution(const Shape& input, int64_t groups, int64_t outputs, int64_t size,
                      int64_t stride, double tolerance = 0) {
  const Floats x(input, 1);
  const Floats bias({groups * outputs}, 2);
  CheckFormats({groups, outputs, size * size * input.back() / groups}, tolerance,
               [&](const Tensor& weights, int threads) {
                 return RunKernel(native::kConvolution,
                                  {.input = x.tensor,
                                   .weights = weights,
                                   .bias = &bias.tensor,
                                   .activation = kLeaky,
                                   .kernel = Shape{size, size},
                                   .strides = Shape{stride, stride},
                                   .pads = Shape::Filled(4, size / 2),
                                   .dilations = Shape{1, 1}},
                                  threads);
               });
}

TEST(SmallWeights, ServeEveryKindOfConvolution) {
  CheckConvolution({1, 12, 12, 67}, 1, 43, 3, 1);      // Winograd
  CheckConvolution({1, 8, 8, 67}, 1, 43, 3, 1);        // with a few tiles
  CheckConvolution({2, 7, 5, 45}, 1, 21, 3, 2);        // taps
  CheckConvolution({1, 9, 9, 3}, 1, 21, 3, 2);         // spans
  CheckConvolution({1, 9, 9, 1}, 1, 21, 3, 2);         // patches
  CheckConvolution({1, 5, 5, 64}, 1, 2, 3, 1);         // dots
  CheckConvolution({1, 5, 5, 15}, 3, 19, 3, 1);        // groups
  CheckConvolution({1, 5, 5, 37}, 1, 70, 1, 1);        // pointwise
  CheckConvolution({2, 1, 1, 74}, 2, 19, 1, 1, 1e-5);  // a few pixels
}

TEST(SmallWeights, ServeSeparableConvolution) {
  const Floats x({1, 15, 13, 21}, 1);
  const Floats filter({9, 21}, 2);
  CheckFormats({1, 21, 21}, 0, [&](const Tensor& weights, int threads) {
    return RunKernel(native::kSeparableConvolution,
                     {.input = x.tensor,
                      .expand_weights = &weights,
                      .expand_activation = kLeaky,
                      .filter_weights = filter.tensor,
                      .filter_activation = kLeaky,
                      .kernel = Shape{3, 3},
                      .strides = Shape{1, 1},
                      .pads = Shape{1, 1, 1, 1},
                      .dilations = Shape{1, 1},
                      .project_weights = &weights,
                      .project_activation = kLeaky},
                     threads);
  });
}

// This cell multiplies by a part of its weights, too.
TEST(SmallWeights, ServeARecurrentLayer) {
  constexpr int64_t kSize = 19;
  constexpr auto kSigmoid = static_cast<double>(Activation::Kind::kSigmoid);
  const double activations[] = {kSigmoid, 0, 0, kSigmoid, 0, 0, kSigmoid, 0, 0};
  for (const int64_t batch : {1, 11}) {
    const Floats inputs({3, batch, 3 * kSize}, 1);
    CheckFormats(
        {3 * kSize, kSize}, batch == 1 ? 1e-5 : 0, [&](const Tensor& weights, int threads) {
          const auto arguments = ListOf(Args<native::Recurrent>{.inputs = inputs.tensor,
                                                                .weights = weights,
                                                                .cell = "gru",
                                                                .activations = activations});
          Floats all({3, batch, kSize}, 2);
          Floats hidden({batch, kSize}, 2);
          Floats cell({batch, kSize}, 2);
          const std::array outputs = {&all.tensor, &hidden.tensor, &cell.tensor};
          const auto planned =
              Must(Invocation::Plan(KernelOf(native::kRecurrent), arguments, outputs));
          std::vector<CacheLine> scratch(planned.ScratchBytes(threads) / 64);
          const auto pool = Must(ThreadPool::Create({.threads = threads}));
          Must(planned.Run(Team(*pool, threads), std::as_writable_bytes(std::span(scratch))));
          return all;
        });
  }
}

PTERON_ON_EACH_TARGET(BFloat16Product);

// Without the instruction, the same loops run on a plain version of it.
TEST_P(BFloat16Product, MatchesPlainLoopsOnRoundedInputs) {
  for (const auto& [rows, outputs, depth] :
       {std::array<int64_t, 3>{9, 1, 1}, {10, 19, 32}, {13, 64, 0}, {59, 150, 201}}) {
    SCOPED_TRACE(Text(rows, " by ", outputs, " by ", depth));
    const RandomWeights weights(FormatNamed("bfloat16-panels16"), {outputs, depth});
    Floats x({rows, depth}, 1);
    if (depth > 0) x.values.back() = std::bit_cast<float>(0x7fffffff);  // a NaN that would carry
    const Floats bias({outputs}, 2);
    const Floats residual({rows, outputs}, 3);
    const auto run = [&, n = outputs, k = depth](int threads) {
      std::vector<float> out(residual.values.size());
      simd::GemmBlock block =
          DenseGemm(x.values.data(), nullptr, out.data(), x.tensor.shape[0], n, k);
      block.bias = bias.values.data();
      block.residual = residual.values.data();
      block.activation = {Activation::Kind::kLeakyRelu, 0.25};
      const ScratchSize size = ProductWeights::ScratchFor(weights.tensor, block.rows);
      std::vector<CacheLine> scratch(size.shared / 64);
      const auto pool = Must(ThreadPool::Create({.threads = threads}));
      const Team team(*pool, threads);
      const Call call =
          Call::ForRunning({}, {}, team, size, reinterpret_cast<std::byte*>(scratch.data()));
      ProductWeights(call, weights.tensor, call.shared_scratch<float>())
          .MultiplyInBFloat16(call, block);
      return out;
    };
    const std::vector<float> result = run(1);
    std::vector<uint16_t> halves(rows * depth);
    std::vector<float> rounded(rows * depth);
    CastElements(DType::kFloat32, x.values.data(), DType::kBFloat16, halves.data(), rows * depth);
    CastElements(DType::kBFloat16, halves.data(), DType::kFloat32, rounded.data(), rows * depth);
    std::vector<testing::Matcher<float>> expected;
    for (int64_t i = 0; i < rows * outputs; ++i) {
      const float* const left = rounded.data() + i / outputs * depth;
      const double sum =
          std::inner_product(left, left + depth, weights.values.values.data() + i % outputs * depth,
                             double{bias.values[i % outputs]} + residual.values[i]);
      expected.push_back(
          testing::NanSensitiveFloatNear(static_cast<float>(sum < 0 ? sum / 4 : sum), 2e-5F));
    }
    EXPECT_THAT(result, testing::ElementsAreArray(expected));
    EXPECT_EQ(std::memcmp(run(3).data(), result.data(), result.size() * sizeof(float)), 0);
  }
}

TEST(SmallWeights, NeedNoMoreScratchSpaceAsTheyGrow) {
  for (const std::string_view name : kFormats) {
    const Tensor table{DType::kFloat32, FormatNamed(name).layout, {50000, 8192}};
    EXPECT_LT(ProductWeights::ScratchFor(table).Total(1), 200 << 10) << name;
  }
}

}  // namespace
}  // namespace pteron::kernels
