#include "converter/graph/integer_ops.h"
#include "converter/graph/math_ops.h"
#include "tests/converter/graphs.h"

namespace pteron::converter {
namespace {

// The text has no encodings, so weights from "int8" get one here.
void EncodeAndUseIntegers(Graph& graph) {
  ForEachNode(graph.main, [](Node& node) {
    for (Argument& argument : node.arguments) {
      const Value weights = argument.tensor();
      if (!weights || weights->sources != std::vector<std::string>{"int8"}) continue;
      argument = DecodedWeights({.elements = Cast(weights, DType::kInt8),
                                 .blocks = Ints(weights.rank(), 0),
                                 .scales = ScalarLike(weights, 1)});
    }
  });
  UseIntegers(graph);
}

// `lines`, which have bytes %a and %b, grids %g, %h and %k, and weights %w.
std::string GivenGrids(std::string_view lines) {
  return Text(R"(
      %a uint8[2, 2] = input
      %b uint8[2, 2] = input
      %g float32[2] = const {0.5, 3}
      %h float32[2] = const {0.25, 128}
      %k float32[2] = const {2, 0}
      %w float32[2, 2] = const {1, 2, 3, 4} from "int8"
      )",
              lines, "\nreturn %y");
}

void Expect(std::string_view before, std::string_view after) {
  ExpectRewrite(EncodeAndUseIntegers, GivenGrids(before), GivenGrids(after));
}

// With any number of rows, since a call of fixed shapes is verified with its weights' format.
void ExpectOfLayer(std::string_view before, std::string_view after) {
  const auto with_rows = [](std::string_view lines) {
    return "symbols n" +
           With(GivenGrids(lines), {{"[2, 2]", "[n, 2]"}, {"%w float32[n", "%w float32[2"}});
  };
  ExpectRewrite(EncodeAndUseIntegers, with_rows(before), with_rows(after));
}

constexpr std::string_view kLayer = R"(
      %x float32[2, 2] = pteron::dequantize(%a, %g)
      %p float32[2, 2] = pteron::linear(%x, %w)
      %y uint8[2, 2] = pteron::quantize(%p, %h))";

TEST(UseIntegers, AProductTakesInItsGrids) {
  ExpectOfLayer(kLayer, "%y uint8[2, 2] = pteron::integer_linear(%a, %g, %w, output_grid=%h)");
  ExpectOfLayer(With(kLayer, {{"%p, %h", "%p, %h, 0, 15"}}), R"(
      %p float32[2, 2] = pteron::integer_linear(%a, %g, %w)
      %y uint8[2, 2] = pteron::quantize(%p, %h, 0, 15))");
  ExpectUntouched(UseIntegers, GivenGrids(kLayer));
}

TEST(UseIntegers, AResidualKeepsTheRoundingBeforeIt) {
  const std::string block = With(kLayer, {{"%y", "%q"}}) + R"(
      %l float32[2, 2] = pteron::dequantize(%q, %h)
      %r float32[2, 2] = pteron::dequantize(%b, %g)
      %s float32[2, 2] = aten::add.out(%r, %l)
      %y uint8[2, 2] = pteron::quantize(%s, %k))";
  ExpectOfLayer(block,
                "%y uint8[2, 2] = pteron::integer_linear(%a, %g, %w, inner_grid=%h, residual=%b, "
                "residual_grid=%g, output_grid=%k)");
  // Bytes that are read on another grid than they were made for.
  ExpectOfLayer(With(block, {{"dequantize(%q, %h)", "dequantize(%q, %k)"}}), R"(
      %q uint8[2, 2] = pteron::integer_linear(%a, %g, %w, output_grid=%h)
      %y uint8[2, 2] = pteron::integer_binary(%b, %g, %q, %k, "add", output_grid=%k))");
}

TEST(UseIntegers, BytesAreMovedAsBytes) {
  Expect(R"(
      %x float32[2, 2] = pteron::dequantize(%a, %g)
      %z float32[2, 2] = pteron::dequantize(%b, %g)
      %t float32[2, 2] = aten::permute_copy.out(%x, [1, 0])
      %c float32[4, 2] = aten::cat.out([%t, %z])
      %p float32[4, 3] = aten::constant_pad_nd.out(%c, [1, 0])
      %y uint8[4, 3] = pteron::quantize(%p, %g))",
         R"(
      %t uint8[2, 2] = aten::permute_copy.out(%a, [1, 0])
      %c uint8[4, 2] = aten::cat.out([%t, %b])
      %y uint8[4, 3] = aten::constant_pad_nd.out(%c, [1, 0], 3))");
  ExpectUntouched(UseIntegers, GivenGrids(R"(
      %x float32[2, 2] = pteron::dequantize(%a, %g)
      %z float32[2, 2] = pteron::dequantize(%b, %h)
      %y float32[4, 2] = aten::cat.out([%x, %z]))"));
}

TEST(UseIntegers, AFunctionOfOneTensorBecomesATable) {
  std::vector<std::string> squares;
  for (int byte = 0; byte < 256; ++byte) squares.push_back(Text(std::min(2 * byte * byte, 255)));
  Expect(
      R"(
      %x float32[2, 2] = pteron::dequantize(%a, %k)
      %s float32[2, 2] = aten::mul.out(%x, %x)
      %y uint8[2, 2] = pteron::quantize(%s, %k))",
      Text("%t uint8[256] = const {", Join(squares), "}\n%y uint8[2, 2] = pteron::lookup(%a, %t)"));
}

TEST(UseIntegers, SwappableGridsAreTheSameOnlyByName) {
  constexpr std::string_view kThereAndBack = R"(
      swappable
      %a uint8[4] = input
      %g float32[2] = const {0.5, 3} from "one"
      %h float32[2] = const {0.5, 3} from "other"
      %x float32[4] = pteron::dequantize(%a, %g)
      %y uint8[4] = pteron::quantize(%x, %h)
      return %y)";
  const Pass passes[] = {{"the pass", UseIntegers}};
  EXPECT_THAT(After(passes, kThereAndBack), testing::HasSubstr("pteron::lookup"));
  ExpectRewrite(UseIntegers, With(kThereAndBack, {{"other", "one"}}),
                "swappable\n%a uint8[4] = input\nreturn %a");
}

TEST(RestoreInputScales, TheChosenScaleGoesBackIntoTheGrid) {
  constexpr std::string_view kStart = R"(
      %x float32[2, 2] = input
      %w float32[2, 2] = const {1, 2, 3, 4}
      %c float32[2] = const {5, 6}
      %g float32[2] = pteron::choose_grid(%x, 2)
      %q uint8[2, 2] = pteron::quantize(%x, %g))";
  const std::string before = Text(kStart, R"(
      %scale float32[1] = aten::slice_copy.Tensor_out(%g, 0, 0, 1)
      %zero float32[1] = aten::slice_copy.Tensor_out(%g, 0, 1, 2)
      %one float32[1] = const {1}
      %unit float32[2] = aten::cat.out([%one, %zero])
      %d float32[2, 2] = pteron::dequantize(%q, %unit)
      %p float32[2, 2] = pteron::linear(%d, %w)
      %both float32[2] = aten::mul.out(%scale, %c)
      %y float32[2, 2] = aten::mul.out(%p, %both)
      return %y)");
  ExpectRewrite(RestoreInputScales, before, Text(kStart, R"(
      %d float32[2, 2] = pteron::dequantize(%q, %g)
      %p float32[2, 2] = pteron::linear(%d, %w)
      %y float32[2, 2] = aten::mul.out(%p, %c)
      return %y)"));
  ExpectUntouched(RestoreInputScales, With(before, {{"const {1}", "const {2}"}}));
  ExpectUntouched(RestoreInputScales, With(before, {{"(%d, %w)", "(%d, %w, %c)"}}));
  ExpectUntouched(RestoreInputScales, With(before, {{"(%g, 0, 0, 1)", "(%g, 0, 1, 2)"}}));
}

}  // namespace
}  // namespace pteron::converter
