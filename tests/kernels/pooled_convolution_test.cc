// The fused operator against the two that it stands for.
#include "kernels/simd/extensions.h"
#include "tests/kernels/run_kernel.h"
#include "tests/support.h"

namespace pteron::kernels {
namespace {

using test::Must;

struct PooledLayer {
  Shape input;
  int64_t outputs;
  Shape kernel, strides, pads, pool;
};

void CheckPooledLayer(const PooledLayer& layer) {
  const Floats x(layer.input, 1);
  const Floats weights({1, layer.outputs, layer.kernel.element_count() * layer.input.back()}, 2);
  const Floats bias({layer.outputs}, 3);
  const Shape ones = Shape::Filled(layer.kernel.rank(), 1);
  const Floats whole =
      Must(RunKernel(native::kConvolution, {x.tensor, weights.tensor, &bias.tensor, nullptr, kSilu,
                                            layer.kernel, layer.strides, layer.pads, ones}));
  const Floats pooled =
      Must(RunKernel(native::kMaxPool, {whole.tensor, layer.pool, layer.pool,
                                        Shape::Filled(layer.pads.rank(), 0), ones}));
  for (const int threads : {1, 3}) {
    const Floats fused = Must(RunKernel(native::kPooledConvolution,
                                        {x.tensor, weights.tensor, &bias.tensor, kSilu,
                                         layer.kernel, layer.strides, layer.pads, ones, layer.pool},
                                        threads));
    EXPECT_EQ(fused.tensor.shape, pooled.tensor.shape);
    EXPECT_TRUE(fused.values == pooled.values) << threads << " threads";
  }
}

PTERON_ON_EACH_TARGET(PooledConvolution);

// These are too thin for a convolution alone to go by Winograd, which rounds otherwise.
TEST_P(PooledConvolution, GivesTheBitsOfItsStagesOnAnyNumberOfThreads) {
  const PooledLayer layers[] = {
      // Several lines in a piece, one, and a part of one, each with pixels that fill no block.
      {{2, 23, 11, 1}, 20, {3, 3}, {1, 1}, {1, 1, 1, 1}, {2, 2}},
      {{2, 9, 131, 1}, 33, {3, 3}, {1, 1}, {1, 0, 0, 1}, {3, 2}},
      {{2, 11, 911, 2}, 16, {5, 3}, {2, 2}, {2, 1, 2, 1}, {2, 3}},
      // In place, and from patches.
      {{1, 8, 30, 4}, 9, {1, 1}, {1, 1}, {0, 0, 0, 0}, {1, 4}},
      {{2, 40, 70, 3}, 12, {2, 2}, {7, 7}, {1, 1, 1, 1}, {2, 2}},
      // Lines, with blocks that are shorter and longer than a piece.
      {{3, 3000, 1}, 24, {20}, {4}, {3, 0}, {4}},
      {{2, 700, 2}, 10, {3}, {1}, {1, 1}, {300}},
  };
  for (const PooledLayer& layer : layers) {
    SCOPED_TRACE(&layer - layers);
    CheckPooledLayer(layer);
  }
}

TEST_P(PooledConvolution, RefusesWhatDoesNotFit) {
  const auto error = [](const Shape& weights, const Shape& pool) {
    return std::string(
        RunKernel(native::kPooledConvolution, {.input = Floats({1, 6, 6, 2}, 1).tensor,
                                               .weights = Floats(weights, 2).tensor,
                                               .activation = kSilu,
                                               .kernel = Shape{3, 3},
                                               .strides = Shape{1, 1},
                                               .pads = Shape{0, 0, 0, 0},
                                               .dilations = Shape{1, 1},
                                               .pool = pool})
            .status()
            .message());
  };
  EXPECT_EQ(error({1, 8, 18}, {2, 2}), "");
  EXPECT_THAT(error({1, 8, 27}, {2, 2}), testing::HasSubstr("the weights are for 3"));
  EXPECT_THAT(error({2, 8, 9}, {2, 2}), testing::HasSubstr("groups cannot be fused"));
  EXPECT_NE(error({1, 8, 18}, {2}), "");
  EXPECT_NE(error({1, 8, 18}, {2, 0}), "");
}

}  // namespace
}  // namespace pteron::kernels
