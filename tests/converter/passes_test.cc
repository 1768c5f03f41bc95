// That each fusion happens. That it keeps the result is for the tests against ONNX Runtime.
#include "converter/passes/passes.h"

#include "converter/graph/emit.h"
#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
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

}  // namespace
}  // namespace pteron::converter
