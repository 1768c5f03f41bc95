// The fused convolution against the three that it stands for.
#include "kernels/simd/extensions.h"
#include "kernels/simd/simd.h"
#include "tests/kernels/run_kernel.h"
#include "tests/support.h"

namespace pteron::kernels {
namespace {

using test::Must;

constexpr std::span<const double> kActivations[] = {kSilu, kRelu6, kLeaky};

struct Block {
  Shape input;
  int64_t expanded;  // 0 leaves that stage out
  int64_t outputs;   // likewise
  Shape kernel, strides, pads;
};

Floats Pointwise(const Tensor& x, const Floats& weights, const Floats& bias, const Tensor* residual,
                 int stage) {
  return Must(RunKernel(native::kConvolution, {.input = x,
                                               .weights = weights.tensor,
                                               .bias = &bias.tensor,
                                               .residual = residual,
                                               .activation = kActivations[stage],
                                               .kernel = Shape{1, 1},
                                               .strides = Shape{1, 1},
                                               .pads = Shape{0, 0, 0, 0},
                                               .dilations = Shape{1, 1}}));
}

void CheckBlock(const Block& block) {
  const bool expands = block.expanded > 0;
  const bool projects = block.outputs > 0;
  const int64_t channels = expands ? block.expanded : block.input.back();
  const Floats x(block.input, 1);
  const Floats weights[] = {{{1, channels, block.input.back()}, 2},
                            {{block.kernel.element_count(), channels}, 3},
                            {{1, block.outputs, channels}, 4}};
  const Floats biases[] = {{{channels}, 5}, {{channels}, 6}, {{block.outputs}, 7}};

  const Floats expanded = Pointwise(x.tensor, weights[0], biases[0], nullptr, 0);
  const Floats filtered =
      Must(RunKernel(native::kDepthwiseConvolution, {.input = expands ? expanded.tensor : x.tensor,
                                                     .weights = weights[1].tensor,
                                                     .bias = &biases[1].tensor,
                                                     .activation = kActivations[1],
                                                     .kernel = block.kernel,
                                                     .strides = block.strides,
                                                     .pads = block.pads,
                                                     .dilations = Shape{1, 1}}));
  Shape shape = filtered.tensor.shape;
  shape.back() = block.outputs;
  const Floats residual(shape, 8);
  const Floats projected = Pointwise(filtered.tensor, weights[2], biases[2], &residual.tensor, 2);

  const auto given = [](bool is_there, const Floats& floats) {
    return is_there ? &floats.tensor : nullptr;
  };
  for (const int threads : {1, 2, 7}) {
    const Floats fused = Must(RunKernel(native::kSeparableConvolution,
                                        {.input = x.tensor,
                                         .expand_weights = given(expands, weights[0]),
                                         .expand_bias = given(expands, biases[0]),
                                         .expand_activation = kActivations[0],
                                         .filter_weights = weights[1].tensor,
                                         .filter_bias = &biases[1].tensor,
                                         .filter_activation = kActivations[1],
                                         .kernel = block.kernel,
                                         .strides = block.strides,
                                         .pads = block.pads,
                                         .dilations = Shape{1, 1},
                                         .project_weights = given(projects, weights[2]),
                                         .project_bias = given(projects, biases[2]),
                                         .project_activation = kActivations[2],
                                         .residual = given(projects, residual)},
                                        threads));
    EXPECT_TRUE(fused.values == (projects ? projected : filtered).values) << threads << " threads";
  }

  for (const Shape& pool : {Shape{2, 2}, Shape{3, 1}, Shape{1, 4}}) {
    if (shape[1] < pool[0]) continue;
    const Floats pooled = Must(
        RunKernel(native::kMaxPool, {filtered.tensor, pool, pool, Shape{0, 0, 0, 0}, Shape{1, 1}}));
    for (const int threads : {1, 3}) {
      const Floats fused = Must(RunKernel(native::kPooledDepthwise,
                                          {.input = x.tensor,
                                           .expand_weights = given(expands, weights[0]),
                                           .expand_bias = given(expands, biases[0]),
                                           .expand_activation = kActivations[0],
                                           .filter_weights = weights[1].tensor,
                                           .filter_bias = &biases[1].tensor,
                                           .filter_activation = kActivations[1],
                                           .kernel = block.kernel,
                                           .strides = block.strides,
                                           .pads = block.pads,
                                           .dilations = Shape{1, 1},
                                           .pool = pool},
                                          threads));
      EXPECT_EQ(fused.tensor.shape, pooled.tensor.shape);
      EXPECT_TRUE(fused.values == pooled.values) << Text(pool, " on ", threads, " threads");
    }
  }
}

TEST(SeparableConvolution, GivesTheBitsOfItsStagesOnAnyNumberOfThreads) {
  const Block blocks[] = {
      {{1, 23, 30, 10}, 37, 19, {3, 3}, {1, 1}, {1, 1, 1, 1}},
      {{2, 31, 41, 5}, 24, 20, {3, 3}, {2, 2}, {0, 1, 1, 0}},
      {{3, 9, 100, 4}, 18, 0, {5, 5}, {1, 1}, {2, 2, 2, 2}},
      {{1, 20, 21, 17}, 0, 9, {7, 7}, {1, 1}, {3, 3, 3, 3}},
      {{2, 7, 101, 3}, 0, 70, {1, 5}, {1, 1}, {0, 2, 0, 2}},
      // Lines that no window reads, bands that lie in the padding, and fewer lines than the window.
      {{1, 40, 60, 3}, 16, 12, {2, 3}, {5, 1}, {0, 0, 0, 0}},
      {{2, 4, 60, 3}, 16, 12, {3, 3}, {1, 1}, {9, 0, 11, 5}},
      {{1, 2, 9, 3}, 20, 12, {5, 5}, {2, 2}, {2, 2, 2, 2}},
  };
  for (const std::string_view target : simd::PlainTargets()) {
    ASSERT_TRUE(simd::ForceTarget(target));
    for (const Block& block : blocks) {
      SCOPED_TRACE(Text(target, ", block ", &block - blocks));
      CheckBlock(block);
    }
  }
  simd::ForceTarget("");
}

TEST(SeparableConvolution, RefusesStagesThatDoNotFit) {
  const auto error = [](const Shape& expand, const Shape& filter, const Shape& bias,
                        const Shape& project, const Shape& residual,
                        const Shape& dilations = {1, 1}) {
    const Floats floats[] = {{expand, 2}, {bias, 4}, {project, 5}, {residual, 6}};
    return std::string(
        RunKernel(native::kSeparableConvolution, {.input = Floats({1, 6, 6, 4}, 1).tensor,
                                                  .expand_weights = &floats[0].tensor,
                                                  .expand_activation = kActivations[0],
                                                  .filter_weights = Floats(filter, 3).tensor,
                                                  .filter_bias = &floats[1].tensor,
                                                  .filter_activation = kActivations[1],
                                                  .kernel = Shape{3, 3},
                                                  .strides = Shape{1, 1},
                                                  .pads = Shape{1, 1, 1, 1},
                                                  .dilations = dilations,
                                                  .project_weights = &floats[2].tensor,
                                                  .project_activation = kActivations[2],
                                                  .residual = &floats[3].tensor})
            .status()
            .message());
  };
  using testing::HasSubstr;
  const Shape result = {1, 6, 6, 5};
  EXPECT_EQ(error({1, 8, 4}, {9, 8}, {8}, {1, 5, 8}, result), "");
  EXPECT_THAT(error({1, 8, 3}, {9, 8}, {8}, {1, 5, 8}, result), HasSubstr("[1, 8, 3]"));
  EXPECT_THAT(error({1, 8, 4}, {8, 8}, {8}, {1, 5, 8}, result), HasSubstr("[8, 8]"));
  EXPECT_THAT(error({1, 8, 4}, {}, {8}, {1, 5, 8}, result), HasSubstr("the shape []"));
  EXPECT_THAT(error({1, 8, 4}, {9, 8}, {7}, {1, 5, 8}, result), HasSubstr("bias of shape [7]"));
  EXPECT_THAT(error({1, 8, 4}, {9, 8}, {8}, {5, 8}, result), HasSubstr("[5, 8]"));
  EXPECT_THAT(error({1, 8, 4}, {9, 8}, {8}, {1, 5, 8}, {6, 6, 5}), HasSubstr("cannot add"));
  EXPECT_THAT(error({1, 8, 4}, {9, 8}, {8}, {1, 5, 8}, result, {2, 1}),
              HasSubstr("cannot be fused"));
}

}  // namespace
}  // namespace pteron::kernels
