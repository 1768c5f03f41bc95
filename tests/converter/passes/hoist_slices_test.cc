#include "tests/converter/graphs.h"

namespace pteron::converter {
namespace {

constexpr std::string_view kSlicedInputs = R"(
    %x float32[2, 5, 4] = input
    %z float32[2, 5, 4] = input
    %b float32[4] = const {5}
    %w float32[4, 4] = const {1}
    )";
constexpr std::string_view kLayers = R"(
    %sum float32[2, 5, 4] = aten::add.out(%x, %b)
    %norm float32[2, 5, 4] = pteron::layer_norm(%sum, epsilon=0.5, centre=false)
    %every float32[2, 5, 4] = pteron::linear(%norm, %w, none, %sum)
    %y float32[2, 1, 4] = aten::slice_copy.Tensor_out(%every, 1, 4, 5)
    return %y)";

TEST(HoistSlices, LayersComputeOnlyTheWantedPosition) {
  ExpectRewrite(HoistSlices, Text(kSlicedInputs, kLayers), Text(kSlicedInputs, R"(
      %last float32[2, 1, 4] = aten::slice_copy.Tensor_out(%x, 1, 4, 5)
      %sum float32[2, 1, 4] = aten::add.out(%last, %b)
      %norm float32[2, 1, 4] = pteron::layer_norm(%sum, epsilon=0.5, centre=false)
      %y float32[2, 1, 4] = pteron::linear(%norm, %w, none, %sum)
      return %y)"));
}

TEST(HoistSlices, WhatIsNeededWholeIsNotComputedAgain) {
  ExpectRewrite(HoistSlices, Text(kSlicedInputs, kLayers, ", %sum"), Text(kSlicedInputs, R"(
      %sum float32[2, 5, 4] = aten::add.out(%x, %b)
      %last float32[2, 1, 4] = aten::slice_copy.Tensor_out(%sum, 1, 4, 5)
      %norm float32[2, 1, 4] = pteron::layer_norm(%last, epsilon=0.5, centre=false)
      %y float32[2, 1, 4] = pteron::linear(%norm, %w, none, %last)
      return %y, %sum)"));
}

TEST(HoistSlices, AnIndexMayGiveThePosition) {
  const std::string inputs = Text(kSlicedInputs, "%at int64[1] = input\n");
  const std::string text = inputs + With(kLayers, {{"slice_copy.Tensor_out(%every, 1, 4, 5)",
                                                    "index_select.out(%every, 1, %at)"}});
  ExpectRewrite(HoistSlices, text, Text(inputs, R"(
      %one float32[2, 1, 4] = aten::index_select.out(%x, 1, %at)
      %sum float32[2, 1, 4] = aten::add.out(%one, %b)
      %norm float32[2, 1, 4] = pteron::layer_norm(%sum, epsilon=0.5, centre=false)
      %y float32[2, 1, 4] = pteron::linear(%norm, %w, none, %sum)
      return %y)"));
  ExpectUntouched(HoistSlices, With(text, {{"int64[1]", "int64[2]"}, {"[2, 1, 4]", "[2, 2, 4]"}}));
  ExpectUntouched(HoistSlices, With(text, {{"1, %at", "2, %at"}, {"[2, 1, 4]", "[2, 5, 1]"}}));
}

TEST(HoistSlices, OtherSlicesStay) {
  const std::string text = Text(kSlicedInputs, kLayers);
  for (const std::string& miss : {
           text + ", %every",
           With(text, {{"[2, 1, 4]", "[2, 2, 4]"}, {"1, 4, 5", "1, 3, 5"}}),
           With(text, {{"[2, 1, 4]", "[2, 5, 1]"}, {"1, 4, 5", "2, 3, 4"}}),
           With(text, {{"pteron::linear(%norm, %w, none, %sum)", "aten::mul.out(%norm, %z)"}}),
           InLoop(text, "%y"),
       }) {
    ExpectUntouched(HoistSlices, miss);
  }
}

}  // namespace
}  // namespace pteron::converter
