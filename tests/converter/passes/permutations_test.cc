#include "tests/converter/graphs.h"

namespace pteron::converter {
namespace {

std::string Transposed(std::string_view rest) {
  return Text(R"(
      %x float32[3, 4] = input
      %t float32[4, 3] = aten::permute_copy.out(%x, [-1, 0])
      )",
              rest, "\nreturn %y");
}

// `before` makes %y of the transposed %t. `after` makes %s of %x, and its transposition is `type`.
void ExpectSunk(std::string_view type, std::string_view before, std::string_view after) {
  ExpectRewrite(SinkPermutations, Transposed(Text("%y ", type, " = ", before)),
                Text("%x float32[3, 4] = input\n%s ", after, "\n%y ", type,
                     " = aten::permute_copy.out(%s, [1, 0])\nreturn %y"));
}

TEST(SinkPermutations, TheySinkUntilTheyCancel) {
  ExpectRewrite(SinkPermutations, Transposed(R"(
      %b float32[4, 3] = aten::exp.out(%t)
      %y float32[3, 4] = aten::permute_copy.out(%b, [1, 0]))"),
                R"(
      %x float32[3, 4] = input
      %y float32[3, 4] = aten::exp.out(%x)
      return %y)");
}

TEST(SinkPermutations, AxesAreMovedBack) {
  ExpectSunk("float32[4, 1]", "aten::mean.out(%t, [-1], true)",
             "float32[1, 4] = aten::mean.out(%x, [0], true)");
  ExpectSunk("float32[4, 0]", "aten::slice_copy.Tensor_out(%t, 1, 3)",
             "float32[0, 4] = aten::slice_copy.Tensor_out(%x, 0, 3)");
  ExpectSunk("float32[8, 3]", "aten::cat.out([%t, %t], -2)",
             "float32[3, 8] = aten::cat.out([%x, %x], 1)");
  ExpectSunk("float32[4, 6]", "aten::constant_pad_nd.out(%t, [1, 2])",
             "float32[6, 4] = aten::constant_pad_nd.out(%x, [0, 0, 1, 2])");
  ExpectSunk("float32[4, 3]", "aten::_softmax.out(%t, -2, false)",
             "float32[3, 4] = aten::_softmax.out(%x, 1, false)");
}

TEST(SinkPermutations, ChannelsAreShuffledWhereTheyLie) {
  ExpectRewrite(SinkPermutations, R"(
      %x float32[1, 5, 48] = input
      %t float32[1, 48, 5] = aten::permute_copy.out(%x, [0, 2, 1])
      %g float32[1, 3, 16, 5] = aten::view_copy.out(%t, [1, 3, 16, 5])
      %s float32[1, 16, 3, 5] = aten::permute_copy.out(%g, [0, 2, 1, 3])
      %j float32[1, 48, 5] = aten::view_copy.out(%s, [1, 48, 5])
      %y float32[1, 5, 48] = aten::permute_copy.out(%j, [0, 2, 1])
      return %y)",
                R"(
      %x float32[1, 5, 48] = input
      %g float32[1, 5, 3, 16] = aten::view_copy.out(%x, [1, 5, 3, 16])
      %s float32[1, 5, 16, 3] = aten::permute_copy.out(%g, [0, 1, 3, 2])
      %y float32[1, 5, 48] = aten::view_copy.out(%s, [1, 5, 48])
      return %y)");
}

std::string Shuffled(int first, int second) {
  return Text("%a float32[5, ", first, "] = input\n%b float32[5, ", second, R"(] = input
      %j float32[5, 6] = aten::cat.out([%a, %b], 1)
      %g float32[5, 2, 3] = aten::view_copy.out(%j, [5, 2, 3])
      %y float32[5, 3, 2] = aten::permute_copy.out(%g, [0, 2, 1])
      return %y)");
}

TEST(InterleaveHalves, OnlyEqualPartsAreJoinedInPairs) {
  ExpectRewrite(InterleaveHalves, Shuffled(3, 3), R"(
      %a float32[5, 3] = input
      %b float32[5, 3] = input
      %c float32[5, 3, 1] = aten::view_copy.out(%a, [5, 3, 1])
      %d float32[5, 3, 1] = aten::view_copy.out(%b, [5, 3, 1])
      %y float32[5, 3, 2] = aten::cat.out([%c, %d], 2)
      return %y)");
  ExpectRewrite(InterleaveHalves, Shuffled(2, 4), Shuffled(2, 4));
}

TEST(SinkPermutations, AnOperandThatBroadcastsIsMovedBack) {
  ExpectRewrite(SinkPermutations, Transposed(R"(
      %c float32[3] = const {1, 2, 3}
      %y float32[4, 3] = aten::sub.out(%c, %t, alpha=2))"),
                R"(
      %x float32[3, 4] = input
      %c float32[3, 1] = const {1, 2, 3}
      %s float32[3, 4] = aten::sub.out(%c, %x, alpha=2)
      %y float32[4, 3] = aten::permute_copy.out(%s, [1, 0])
      return %y)");
}

TEST(SinkPermutations, AViewThatSplitsAnAxisGoesFirst) {
  ExpectRewrite(SinkPermutations,
                Transposed("%y float32[2, 2, 3] = aten::view_copy.out(%t, [2, 2, 3])"), R"(
      %x float32[3, 4] = input
      %s float32[3, 2, 2] = aten::view_copy.out(%x, [3, 2, 2])
      %y float32[2, 2, 3] = aten::permute_copy.out(%s, [1, 2, 0])
      return %y)");
}

TEST(SinkPermutations, TheyStopWhereLayoutMattersOrWorkWouldGrow) {
  for (const char* rest : {
           "%y float32[12] = aten::view_copy.out(%t, [12])",
           "%y float32[4] = aten::mean.out(%t, [1], false)",
           "%y float32[4, 3] = aten::_softmax.out(%t, 1, false)",
           "%z float32[4, 3] = input\n%y float32[4, 3] = aten::add.out(%t, %z)",
           "%z float32[2, 4, 3] = input\n%y float32[2, 4, 3] = aten::add.out(%t, %z)",
       }) {
    ExpectUntouched(SinkPermutations, Transposed(rest));
  }
  ExpectUntouched(SinkPermutations,
                  InLoop(Transposed("%y float32[4, 3] = aten::exp.out(%t)"), "%y"));
}

constexpr std::string_view kEnlarged = R"(
    %x float32[4, 6, 3] = input
    %high float32[8, 6, 3] = pteron::resize(%x, 0, 8, mode="linear", "asymmetric")
    %wide float32[8, 9, 3] = pteron::resize(%high, 1, 9, mode="linear", "asymmetric")
    %y float32[3, 8, 9] = aten::permute_copy.out(%wide, [2, 0, 1])
    return %y)";

TEST(EnlargeLast, TheOuterAxisFollowsThePermutation) {
  ExpectRewrite(EnlargeLast, kEnlarged, R"(
      %x float32[4, 6, 3] = input
      %wide float32[4, 9, 3] = pteron::resize(%x, 1, 9, mode="linear", "asymmetric")
      %planes float32[3, 4, 9] = aten::permute_copy.out(%wide, [2, 0, 1])
      %y float32[3, 8, 9] = pteron::resize(%planes, 1, 8, mode="linear", "asymmetric")
      return %y)");
}

TEST(EnlargeLast, WhatShrinksOrIsNeededAgainStays) {
  ExpectUntouched(EnlargeLast, With(kEnlarged, {{"[4, 6, 3]", "[10, 6, 3]"}}));
  ExpectUntouched(EnlargeLast, With(kEnlarged, {{"6, 3]", "12, 3]"}}));
  ExpectUntouched(EnlargeLast, Text(kEnlarged, ", %high"));
}

TEST(RemoveIdlePermutations, OnlyAxesOfSizeOneMayMove) {
  constexpr std::string_view kText = R"(
      symbols n
      %x float32[n, 1, 3] = input
      %y float32[n, 3, 1] = aten::permute_copy.out(%x, [0, -1, 1])
      return %y)";
  ExpectRewrite(
      RemoveIdlePermutations, kText,
      With(kText, {{"permute_copy.out(%x, [0, -1, 1])", "view_copy.out(%x, [n, 3, 1])"}}));
  ExpectUntouched(RemoveIdlePermutations,
                  With(kText, {{"[n, 3, 1]", "[3, n, 1]"}, {"[0, -1, 1]", "[-1, 0, 1]"}}));
}

TEST(RemoveIdlePermutations, ViewsThatUndoEachOtherVanish) {
  ExpectRewrite(RemoveIdlePermutations, R"(
      %x float32[3] = input
      %row float32[1, 3] = aten::view_copy.out(%x, [1, 3])
      %column float32[3, 1] = aten::permute_copy.out(%row, [1, 0])
      %y float32[3] = aten::view_copy.out(%column, [3])
      return %y)",
                "%x float32[3] = input\nreturn %x");
}

}  // namespace
}  // namespace pteron::converter
