// The fused feed-forward operators give the very bits of the operators that they stand for.

#include "ops/feed_forward.h"
#include "ops/integer.h"
#include "tests/kernels/plain_bytes.h"
#include "tests/kernels/random_weights.h"

namespace pteron::kernels {
namespace {

using test::ErrorOf;
using test::Must;
using testing::HasSubstr;

PTERON_ON_EACH_TARGET(FeedForward);

constexpr std::pair<int64_t, int64_t> kRowsAndColumns[] = {{1, 300}, {9, 41}, {200, 70}};

Floats Product(Floats a, const Floats& b) {
  for (size_t i = 0; i < a.values.size(); ++i) a.values[i] *= b.values[i];
  return a;
}

TEST_P(FeedForward, AGateOfFloatsIsTheProductOfTwoLayers) {
  for (const auto& [rows, columns] : kRowsAndColumns) {
    const Floats x({rows, 20}, 1);
    const Floats gate({columns, 20}, 2);
    const RandomWeights up(FormatNamed("int8-zp"), {columns, 20});
    const Floats bias({columns}, 3);
    const Floats expected = Product(
        Must(RunKernel(native::kLinear, {x.tensor, gate.tensor, &bias.tensor, nullptr, kSilu})),
        Must(RunKernel(native::kLinear, {.input = x.tensor, .weights = up.tensor})));
    for (const int threads : {1, 3}) {
      EXPECT_TRUE(Must(RunKernel(native::kGatedLinear,
                                 {x.tensor, gate.tensor, &bias.tensor, kSilu, up.tensor}, threads))
                      .values == expected.values);
    }
  }
}

TEST_P(FeedForward, AGateOfBlocksIsTooAndMayRoundItsResult) {
  for (const auto& [rows, columns] : kRowsAndColumns) {
    const Bytes x =
        Must(RunKernel<uint8_t>(native::kQuantizeBlocks, {Floats({rows, 40}, 1).tensor, 32}));
    const RandomWeights gate(FormatNamed("int4-g32-float16"), {columns, 40});
    const RandomWeights up(FormatNamed("int8-zp"), {columns, 40});
    const Floats bias({columns}, 3);
    const Floats expected =
        Product(Must(RunKernel(
                    native::kBlockLinear,
                    {.input = x.tensor, .weights = gate.tensor, .activation = kSilu, .block = 32})),
                Must(RunKernel(
                    native::kBlockLinear,
                    {.input = x.tensor, .weights = up.tensor, .bias = &bias.tensor, .block = 32})));
    Args<native::GatedBlockLinear> args{x.tensor, nullptr,   gate.tensor,  nullptr,
                                        kSilu,    up.tensor, &bias.tensor, 32};
    EXPECT_TRUE(Must(RunKernel(native::kGatedBlockLinear, args)).values == expected.values);
    for (const int64_t block : {16, 32}) {
      args.output_block = block;
      EXPECT_TRUE(
          Must(RunKernel<uint8_t>(native::kGatedBlockLinear, args, 3)).values ==
          Must(RunKernel<uint8_t>(native::kQuantizeBlocks, {expected.tensor, block})).values);
    }
  }
}

TEST_P(FeedForward, ANormMayRoundItsResult) {
  const Floats x({130, 75}, 1);
  const Floats weight({75}, 2);
  for (const bool centre : {false, true}) {
    const Floats norm =
        Must(RunKernel(native::kLayerNorm, {x.tensor, &weight.tensor, nullptr, 0.25, centre}));
    EXPECT_TRUE(Must(RunKernel<uint8_t>(native::kNormalizeBlocks,
                                        {x.tensor, &weight.tensor, nullptr, 0.25, centre, 32}, 3))
                    .values ==
                Must(RunKernel<uint8_t>(native::kQuantizeBlocks, {norm.tensor, 32})).values);
  }
}

TEST(FeedForwardArguments, ThatDoNotFitAreRefused) {
  const Floats x({2, 8}, 1);
  const Floats weights({4, 8}, 2);
  const Floats other({5, 8}, 3);
  EXPECT_THAT(ErrorOf(RunKernel(native::kGatedLinear,
                                {x.tensor, weights.tensor, nullptr, kSilu, other.tensor})),
              HasSubstr("cannot gate"));
  EXPECT_THAT(ErrorOf(RunKernel(native::kGatedLinear,
                                {x.tensor, weights.tensor, &x.tensor, kSilu, weights.tensor})),
              HasSubstr("a bias of shape"));
  EXPECT_THAT(ErrorOf(RunKernel<uint8_t>(native::kNormalizeBlocks,
                                         {x.tensor, &weights.tensor, nullptr, 0.25, false, 32})),
              HasSubstr("does not fit an input"));
}

}  // namespace
}  // namespace pteron::kernels
