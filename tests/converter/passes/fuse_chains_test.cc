#include "tests/converter/graphs.h"

namespace pteron::converter {
namespace {

constexpr std::string_view kChainOperands = R"(
    symbols n
    %x float32[n, 2] = input
    %slope float32[2] = const {2, 3}
    %zero float32[] = const {0}
)";
constexpr std::string_view kLearnedSlope = R"(
    %low bool[n, 2] = aten::lt.Tensor_out(%x, %zero)
    %scaled float32[n, 2] = aten::mul.out(%x, %slope)
    %y float32[n, 2] = aten::where.self_out(%low, %scaled, %x)
    return %y)";

TEST(FuseChains, BranchesThatMeetBecomeOneOperator) {
  ExpectRewrite(FuseChains, Text(kChainOperands, With(kLearnedSlope, {{"::lt", "::gt"}})),
                Text(kChainOperands, R"(
      %y float32[n, 2] = pteron::chain([%x, %slope, %zero], [2, 0, 1, 1, 9, 0, 2, 2, 13, -2, -1, 0], [])
      return %y)"));
}

TEST(FuseChains, ALearnedSlopeIsOneStep) {
  ExpectRewrite(FuseChains, Text(kChainOperands, kLearnedSlope), Text(kChainOperands, R"(
      %y float32[n, 2] = pteron::chain([%slope, %x], [38, 1, 0, 0], [])
      return %y)"));
}

TEST(FuseChains, SlicesThatNothingElseReadsAreNotCopied) {
  const std::string text = Text(kChainOperands, R"(
      %a float32[n, 1] = aten::slice_copy.Tensor_out(%x, 1, 0, 1)
      %b float32[n, 1] = aten::slice_copy.Tensor_out(%x, 1, 1, 2)
      %y float32[n, 1] = aten::mul.out(%a, %b)
      return %y, %a)");
  ExpectRewrite(FuseChains, text, Text(kChainOperands, R"(
      %a float32[n, 1] = aten::slice_copy.Tensor_out(%x, 1, 0, 1)
      %y float32[n, 1] = pteron::chain([%x, %a], [2, 1, 0, 0], [], [1, 1, 1, 1])
      return %y, %a)"));
  ExpectUntouched(FuseChains, text + ", %b");
}

TEST(FuseChains, AResultThatIsNeededElsewhereStaysOutside) {
  ExpectRewrite(FuseChains,
                Text(kChainOperands, With(kLearnedSlope, {{"return %y", "return %y, %scaled"}})),
                Text(kChainOperands, R"(
      %scaled float32[n, 2] = aten::mul.out(%x, %slope)
      %y float32[n, 2] = pteron::chain([%x, %zero, %scaled], [7, 0, 1, 1, 13, -1, 2, 0], [])
      return %y, %scaled)"));
}

constexpr std::string_view kTwoSteps = R"(
    %a float32[4, 2] = input
    %b float32[4, 2] = input
    %first float32[4, 2] = aten::neg.out(%a)
    %y float32[4, 2] = aten::add.out(%first, %b)
    return %y)";

TEST(FuseChains, WhatWouldBeRepeatedOrComputedOtherwiseStays) {
  for (const std::string& text : {
           With(kTwoSteps,
                {{"%a float32[4", "%a float32[1"}, {"%first float32[4", "%first float32[1"}}),
           With(kTwoSteps, {{"float32", "float64"}}),
           With(kTwoSteps, {{"float32", "int32"}}),
           With(kTwoSteps, {{"%b)", "%b, 2)"}}),
           InLoop(kTwoSteps, "%y"),
       }) {
    ExpectUntouched(FuseChains, text);
  }
}

constexpr std::string_view kOneHot = R"(
    %i int64[5, 1] = input
    %classes int64[3] = const {0, 1, 2}
    %w float32[2, 3] = const {1, 2, 3, 4, 5, 6}
    %b float32[2] = const {10, 20}
    %hot bool[5, 3] = aten::eq.Tensor_out(%i, %classes)
    %x float32[5, 3] = aten::_to_copy.out(%hot)
    %y float32[5, 2] = pteron::linear(%x, %w, bias=%b)
    return %y)";

TEST(LookUpOneHots, TheLayerBecomesATableWithARowForNoClass) {
  const Pass pass{"look up", LookUpOneHots};
  EXPECT_THAT(After({&pass, 1}, kOneHot),
              testing::AllOf(testing::HasSubstr("{11.0, 24.0, 12.0, 25.0, 13.0, 26.0, 10.0, 20.0}"),
                             testing::HasSubstr("index_select"),
                             testing::Not(testing::HasSubstr("linear"))));
}

TEST(LookUpOneHots, OtherComparisonsStay) {
  for (const std::string& text : {
           With(kOneHot, {{"{0, 1, 2}", "{0, 1, 1}"}}),
           With(kOneHot, {{"int64[5, 1]", "int64[5, 3]"}}),
           With(kOneHot, {{"int64", "float32"}}),
           With(kOneHot, {{"5, 6}", "5, inf}"}}),
       }) {
    ExpectUntouched(LookUpOneHots, text);
  }
}

}  // namespace
}  // namespace pteron::converter
