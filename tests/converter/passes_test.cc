// That each fusion happens. That it keeps the result is for the tests against ONNX Runtime.
#include "converter/passes/passes.h"

#include "converter/graph/emit.h"
#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "converter/graph/window_ops.h"
#include "tests/support.h"

namespace pteron::converter {
namespace {

// Of a graph whose input is float32[n, 4].
std::string Optimised(Value (*function)(Value)) {
  Graph graph;
  graph.main.inputs = {graph.NewValue({DType::kFloat32, {graph.NewSymbol("n"), 4}})};
  graph.main.outputs = {function(graph.main.inputs[0])};
  for (const Pass& pass : StandardPasses()) pass.run(graph);
  return GraphText(graph);
}

TEST(Passes, ALayerTakesInItsBiasResidualAndActivation) {
  const auto layer = [](Value x) {
    const Value weights = FloatTensor(x.graph(), {4, 4}, test::RandomFloats(16));
    const Value sum = Matmul(x, weights) + FloatTensor(x.graph(), {4}, {1, 2, 3, 4}) + x;
    return sum * Activate(sum, {Activation::Kind::kSigmoid});
  };
  EXPECT_EQ(Optimised(layer),
            "%0 float32[n, 4] = input\n"
            "%1 float32[n, 4] = pteron::linear(%0, const[4, 4], const[4], %0, [4, 0, 0])\n"
            "return %1\n");
}

TEST(Passes, ALayerNormThatIsSpelledOutBecomesOne) {
  const auto norm = [](Value x) {
    const Value centred = x - Reduce(Reduction::kMean, x, {-1});
    return centred / Sqrt(Reduce(Reduction::kMean, centred * centred, {-1}) + 0.5);
  };
  EXPECT_EQ(Optimised(norm),
            "%0 float32[n, 4] = input\n"
            "%1 float32[n, 4] = pteron::layer_norm(%0, none, none, 0.5, true)\n"
            "return %1\n");
}

TEST(Passes, PermutationsSinkUntilTheyCancel) {
  EXPECT_EQ(Optimised([](Value x) { return Transpose(Exp(Transpose(x))); }),
            "%0 float32[n, 4] = input\n"
            "%1 float32[n, 4] = aten::exp.out(%0)\n"
            "return %1\n");
}

// The convolutions that are left of pointwise, depthwise and pointwise ones, on 8 channels.
std::vector<std::string_view> SeparableBlock(int64_t height, int64_t width, int64_t dilation,
                                             bool returns_expanded) {
  Graph graph;
  const auto convolve = [&](Value x, int64_t outputs, int64_t groups, int64_t size) {
    const Ints shape = {outputs, x.dim(1).offset() / groups, size, size};
    return Convolution(
        x, FloatTensor(graph, shape, test::RandomFloats(Shape(shape).element_count())), {},
        {{size, size}, {1, 1}, Dims(4, size / 2 * dilation), {dilation, dilation}}, groups);
  };
  const Value x =
      graph.NewValue({DType::kFloat32, {1, 8, height > 0 ? height : graph.NewSymbol("h"), width}});
  const Value expanded = convolve(x, 24, 1, 1);
  graph.main.inputs = {x};
  graph.main.outputs = {convolve(convolve(expanded, 24, 24, 3), 8, 1, 1)};
  if (returns_expanded) graph.main.outputs.push_back(expanded);
  for (const auto passes : {StandardPasses(), NativePasses()}) {
    for (const Pass& pass : passes) pass.run(graph);
  }
  std::vector<std::string_view> names;
  for (const Node* node : graph.main.nodes) {
    if (!node->Is("aten::permute_copy.out")) names.push_back(node->kernel->name);
  }
  return names;
}

TEST(Passes, ADepthwiseConvolutionOfLargeImagesTakesInItsNeighbours) {
  using testing::ElementsAre;
  constexpr std::string_view kPlain = "pteron::convolution";
  constexpr std::string_view kFused = "pteron::separable_convolution";
  const auto apart = ElementsAre(kPlain, "pteron::depthwise_convolution", kPlain);
  EXPECT_THAT(SeparableBlock(20, 20, 1, false), ElementsAre(kFused));
  EXPECT_THAT(SeparableBlock(0, 20, 1, false), ElementsAre(kFused));
  EXPECT_THAT(SeparableBlock(20, 20, 1, true), ElementsAre(kPlain, kFused));
  EXPECT_THAT(SeparableBlock(7, 20, 1, false), apart);
  EXPECT_THAT(SeparableBlock(20, 1, 1, false), apart);
  EXPECT_THAT(SeparableBlock(20, 20, 2, false), apart);
}

}  // namespace
}  // namespace pteron::converter
