#include "base/arithmetic.h"
#include "converter/graph/integer_ops.h"
#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "tests/converter/graphs.h"

namespace pteron::converter {
namespace {

// The text has no encodings, so the weights of each layer get one here.
template <int kBits, int64_t kGroup, bool kAllowsIntegerInputs>
void EncodeAndRun(Graph& graph) {
  ForEachNode(graph.main, [](Node& node) {
    if (!node.Is(native::kLinear)) return;
    const Value weights = node.input(1);
    node.arguments[1] = DecodedWeights(
        {.elements = Cast(weights, kBits == 16 ? DType::kInt16 : DType::kInt8),
         .bits = kBits,
         .blocks = {0, kGroup},
         .scales = Expand(ScalarLike(weights, 1), {kGroup == 0 ? 1 : CeilDiv(100, kGroup)}),
         .allows_integer_inputs = kAllowsIntegerInputs});
  });
  UseBlockProducts(graph);
  MergeEqualNodes(graph);
}

std::string GivenBlocks(std::string_view lines) {
  return Text(R"(
      symbols n
      %x float32[n, 100] = input
      %a uint8[n, 100] = input
      %g float32[n, 2] = input
      %b float32[2] = const {5, 6}
      %w float32[2, 100] = const {1}
      %v float32[2, 100] = const {2}
      )",
              lines, "\nreturn %y");
}

constexpr std::string_view kTwoLayers = R"(
      %p float32[n, 2] = pteron::linear(%x, %w)
      %y float32[n, 2] = pteron::linear(%x, %v, %b, %p, [9, 0, 0]))";

TEST(UseBlockProducts, LayersShareTheRoundingOfTheirInput) {
  const std::string after = GivenBlocks(R"(
      %q uint8[n, 160] = pteron::quantize_blocks(%x, block=32)
      %p float32[n, 2] = pteron::block_linear(%q, weights=%w, block=32)
      %y float32[n, 2] = pteron::block_linear(%q, none, %v, %b, %p, [9, 0, 0], block=32))");
  ExpectRewrite(EncodeAndRun<4, 32, true>, GivenBlocks(kTwoLayers), after);
  ExpectRewrite(EncodeAndRun<8, 64, true>, GivenBlocks(kTwoLayers), after);
  ExpectRewrite(EncodeAndRun<4, 0, true>, GivenBlocks(kTwoLayers), after);
  ExpectRewrite(EncodeAndRun<4, 48, true>, GivenBlocks(kTwoLayers),
                With(after, {{"block=32", "block=16"}, {"160", "168"}}));
}

TEST(UseBlockProducts, OtherLayersStayInFloat32) {
  ExpectUntouched(UseBlockProducts, GivenBlocks(kTwoLayers));
  ExpectUntouched(EncodeAndRun<4, 32, false>, GivenBlocks(kTwoLayers));
  ExpectUntouched(EncodeAndRun<16, 0, true>, GivenBlocks(kTwoLayers));
  // No format has these groups.
  ExpectUntouched(EncodeAndRun<4, 20, true>, GivenBlocks(kTwoLayers));
}

TEST(UseBlockProducts, BytesAreTakenAsTheyAre) {
  const std::string layer = GivenBlocks(R"(
      %d float32[n, 100] = pteron::dequantize(%a, %g)
      %y float32[n, 2] = pteron::linear(%d, %w, %b))");
  ExpectRewrite(EncodeAndRun<4, 32, false>, layer,
                GivenBlocks("%y float32[n, 2] = pteron::block_linear(%a, %g, %w, %b, block=32)"));
  ExpectUntouched(EncodeAndRun<4, 32, false>,
                  With(layer, {{"%g float32[n, 2]", "%g float32[n, 100, 2]"}}));
}

}  // namespace
}  // namespace pteron::converter
