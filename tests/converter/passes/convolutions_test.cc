#include "tests/converter/graphs.h"

namespace pteron::converter {
namespace {

constexpr std::string_view kPadded = R"(
    %x float32[1, 5, 2] = input
    %w float32[1, 2, 2] = const {1}
    %padded float32[1, 8, 2] = aten::constant_pad_nd.out(%x, [0, 0, 1, 2, 0, 0], 0.0)
    %y float32[1, 9, 2] = pteron::convolution(%padded, %w, kernel=[1], [1], [1, 0], [1])
    return %y)";

TEST(FusePadding, ZerosAroundTheImageJoinThePads) {
  const std::string fused = R"(
      %x float32[1, 5, 2] = input
      %w float32[1, 2, 2] = const {1}
      %y float32[1, 9, 2] = pteron::convolution(%x, %w, kernel=[1], [1], [2, 2], [1])
      return %y)";
  ExpectRewrite(FusePadding, kPadded, fused);
  ExpectRewrite(FusePadding, With(kPadded, {{"2, 0, 0], 0.0", "2], 0"}}), fused);
}

TEST(FusePadding, AnyOtherPaddingStays) {
  for (const std::string& text : {
           With(kPadded, {{"0.0)", "1e-45)"}}),
           With(kPadded, {{"0.0)", "nan)"}}),
           With(kPadded, {{"0, 1, 2, 0", "0, -1, 4, 0"}}),
           With(kPadded, {{"[1, 5, 2]", "[1, 5, 1]"}, {"[0, 0, 1,", "[0, 1, 1,"}}),
           With(kPadded, {{"[1, 5, 2]", "[0, 5, 2]"}, {"2, 0, 0]", "2, 0, 1]"}}),
           With(kPadded, {{"[1, 9, 2]", "[1, 7, 2]"}, {"[1])", "[1], transposed=true)"}}),
           InLoop(kPadded, "%y"),
       }) {
    ExpectUntouched(FusePadding, text);
  }
}

constexpr std::string_view kTransposed = R"(
    %x float32[1, 5, 1] = input
    %w float32[1, 1, 3] = const {1, 2, 3}
    %y float32[1, 10, 1] = pteron::convolution(%x, %w, kernel=[3], [2], [1, 0], [1], transposed=true)
    return %y)";

TEST(SplitPhases, EachPhaseOfATransposedOneGetsItsOwnTaps) {
  const Pass pass{"split phases", SplitPhases};
  EXPECT_THAT(After({&pass, 1}, kTransposed),
              testing::AllOf(testing::HasSubstr("{3.0, 1.0, 0.0, 2.0}"),
                             testing::Not(testing::HasSubstr("true"))));
}

TEST(SplitPhases, GapsAndUnknownWeightsStay) {
  ExpectUntouched(SplitPhases, With(kTransposed, {{"const {1, 2, 3}", "input"}}));
  ExpectUntouched(SplitPhases,
                  With(kTransposed, {{"0], [1], t", "0], [2], t"}, {"[1, 10, 1]", "[1, 12, 1]"}}));
}

constexpr std::string_view kHeads = R"(
    %x float32[1, 5, 32] = input
    %z float32[1, 5, 32] = input
    %v float32[1, 3, 32] = const {1}
    %w float32[1, 4, 32] = const {2}
    %a float32[1, 5, 3] = pteron::convolution(%x, %v, kernel=[1], [1], [0, 0], [1])
    %b float32[1, 5, 4] = pteron::convolution(%x, %w, kernel=[1], [1], [0, 0], [1])
    return %a, %b)";

TEST(MergeNarrowHeads, TheyBecomeSlicesOfOneConvolution) {
  const Pass pass{"merge", MergeNarrowHeads};
  EXPECT_THAT(After({&pass, 1}, kHeads),
              testing::AllOf(testing::HasSubstr("float32[1, 5, 7] = pteron::convolution"),
                             testing::HasSubstr("float32[1, 5, 3] = aten::slice_copy"),
                             testing::HasSubstr("float32[1, 5, 4] = aten::slice_copy")));
}

TEST(MergeNarrowHeads, ThoseThatDifferOrWouldGainNothingStay) {
  for (const std::string& text : {
           With(kHeads, {{"(%x, %w", "(%z, %w"}}),
           With(kHeads, {{"%w, kernel", "%w, residual=%c, kernel"},
                         {"%b float32", "%c float32[1, 5, 4] = const {3}\n%b float32"}}),
           With(kHeads, {{"%w, kernel=[1], [1], [0, 0]", "%w, kernel=[1], [1], [1, 0]"},
                         {"[1, 5, 4]", "[1, 6, 4]"}}),
           With(kHeads, {{"const {2}", "input"}}),
           With(kHeads, {{"32]", "31]"}}),
           With(kHeads, {{"[1, 4, 32]", "[1, 14, 32]"}, {"[1, 5, 4]", "[1, 5, 14]"}}),
           With(kHeads, {{"[1, 4, 32]", "[1, 6, 32]"}, {"[1, 5, 4]", "[1, 5, 6]"}}),
       }) {
    ExpectUntouched(MergeNarrowHeads, text);
  }
}

constexpr std::string_view kPooled = R"(
    %x float32[1, 9, 8, 2] = input
    %y float32[1, 8, 5, 2] = pteron::max_pool(%x, [5, 7], [1, 1], [1, 0, 2, 3], [1, 1])
    return %y)";

TEST(SplitPools, OverlappingWindowsShareTheirColumns) {
  ExpectRewrite(SplitPools, kPooled, R"(
      %x float32[1, 9, 8, 2] = input
      %low float32[1, 8, 8, 2] = pteron::max_pool(%x, [5, 1], [1, 1], [1, 0, 2, 0], [1, 1])
      %y float32[1, 8, 5, 2] = pteron::max_pool(%low, [1, 7], [1, 1], [0, 0, 0, 3], [1, 1])
      return %y)");
  ExpectUntouched(SplitPools, With(kPooled, {{"[5, 7]", "[3, 3]"}, {"8, 5, 2]", "10, 9, 2]"}}));
  ExpectUntouched(SplitPools,
                  With(kPooled, {{"2, 3]", "2, 0]"}, {"[5, 7]", "[5, 8]"}, {"5, 2]", "1, 2]"}}));
}

constexpr std::string_view kOperands = R"(
    %x float32[1, 20, 20, 2] = input
    %e float32[1, 2, 2] = const {1}
    %f float32[9, 2] = const {2}
    %p float32[1, 2, 2] = const {3}
)";

std::string Block(Changes changes = {}) {
  constexpr std::string_view kType = " float32[1, 20, 20, 2] = pteron::";
  constexpr std::string_view kPointwise = ", kernel=[1, 1], [1, 1], [0, 0, 0, 0], [1, 1])\n";
  return With(
      Text(kOperands, "%wide", kType, "convolution(%x, %e, activation=[9, 0, 0]", kPointwise,
           "%filtered", kType,
           "depthwise_convolution(%wide, %f, kernel=[3, 3], [1, 1], [1, 1, 1, 1], [1, 1])\n", "%y",
           kType, "convolution(%filtered, %p, residual=%x", kPointwise, "return %y"),
      changes);
}

TEST(FuseSeparableConvolutions, ThreeBecomeOne) {
  ExpectRewrite(FuseSeparableConvolutions, Block(),
                Text(kOperands, "%y float32[1, 20, 20, 2] = pteron::separable_convolution(%x, %e, ",
                     "expand_activation=[9, 0, 0], filter_weights=%f, kernel=[3, 3], [1, 1], ",
                     "[1, 1, 1, 1], [1, 1], project_weights=%p, residual=%x)\nreturn %y"));
}

std::string PooledFilter(Changes changes = {}) {
  return With(Text(kOperands, "%filtered float32[1, 20, 20, 2] = pteron::depthwise_convolution(",
                   "%x, %f, kernel=[3, 3], [1, 1], [1, 1, 1, 1], [1, 1])\n",
                   "%y float32[1, 6, 10, 2] = pteron::max_pool(",
                   "%filtered, [3, 2], [3, 2], [0, 0, 0, 0], [1, 1])\nreturn %y"),
              changes);
}

TEST(FuseSeparableConvolutions, AMaxPoolOfBlocksJoinsTheFilter) {
  ExpectRewrite(FuseSeparableConvolutions, PooledFilter(),
                Text(kOperands, "%y float32[1, 6, 10, 2] = pteron::pooled_depthwise(%x, ",
                     "filter_weights=%f, kernel=[3, 3], [1, 1], [1, 1, 1, 1], [1, 1], [3, 2])\n",
                     "return %y"));
  for (const std::string& text : {
           PooledFilter({{"[3, 2], [3, 2]", "[4, 2], [3, 2]"}}),
           PooledFilter({{"[0, 0, 0, 0]", "[0, 1, 0, 0]"}}),
           PooledFilter({{"[0, 0, 0, 0], [1, 1]", "[0, 0, 0, 0], [2, 1]"}}),
           PooledFilter({{"0], [1, 1])", "0], [1, 1], true)"}, {"6, 10", "7, 10"}}),
           PooledFilter({{"max_pool", "sum_pool"}}),
           PooledFilter({{"return %y", "return %y, %filtered"}}),
       }) {
    ExpectUntouched(FuseSeparableConvolutions, text);
  }
}

TEST(FuseSeparableConvolutions, NearMissesStay) {
  for (const std::string& text : {
           Block({{"[1, 20, 20, 2]", "[1, 7, 20, 2]"}}),
           Block({{"[1, 1, 1, 1], [1, 1]", "[2, 2, 2, 2], [2, 2]"}}),
           Block({{"%wide, %f", "%wide, %f, residual=%x"}}),
           Block({{"%x, %e", "%x, %e, residual=%x"}, {"return %y", "return %y, %filtered"}}),
           Block({{"float32[1, 2, 2]", "float32[2, 1, 1]"}}),
           Block({{"return %y", "return %y, %wide, %filtered"}}),
           InLoop(Block({{"%x, %e", "%x, %e, residual=%x"}}), "%y"),
       }) {
    ExpectUntouched(FuseSeparableConvolutions, text);
  }
}

}  // namespace
}  // namespace pteron::converter
