#include "tests/converter/graphs.h"

namespace pteron::converter {
namespace {

constexpr std::string_view kAttentionInputs = R"(
    symbols n
    %q float32[1, 1, 6, 4] = input
    %cache float16[n, 1, 2, 4] = input
)";

// The cache serves as both keys and values.
std::string Exported(Changes changes = {}) {
  return With(Text(kAttentionInputs, R"(
      %queries float32[1, 6, 1, 4] = aten::permute_copy.out(%q, [0, 2, 1, 3])
      %wide float32[n, 1, 2, 4] = aten::_to_copy.out(%cache)
      %heads float32[1, 2, n, 4] = aten::permute_copy.out(%wide, [1, 2, 0, 3])
      %apart float32[1, 2, 1, n, 4] = aten::view_copy.out(%heads, [1, 2, 1, n, 4])
      %copies float32[1, 2, 3, n, 4] = aten::expand_copy.out(%apart, [1, 2, 3, n, 4])
      %six float32[1, 6, n, 4] = aten::view_copy.out(%copies, [1, 6, n, 4])
      %y float32[1, 6, 1, 4] = pteron::attention(%queries, %six, %six, scale=0.5, )",
                   "zero_nan_rows=false, query_dims=[0, 1, 2, 3], key_dims=[0, 1, 2, 3], ",
                   "value_dims=[0, 1, 2, 3], result_dims=[0, 1, 2, 3])\nreturn %y"),
              changes);
}

std::string Absorbed(Changes changes = {}) {
  return With(Text(kAttentionInputs,
                   "%y float32[1, 6, 1, 4] = pteron::attention(%q, %cache, %cache, scale=0.5, ",
                   "zero_nan_rows=false, query_dims=[0, 2, 1, 3], key_dims=[1, 2, 0, 3], ",
                   "value_dims=[1, 2, 0, 3], result_dims=[0, 1, 2, 3])\nreturn %y"),
              changes);
}

constexpr Pass kAbsorb[] = {{"absorb", AbsorbIntoAttention}};

// Views are free.
auto CopiesNothing() {
  using testing::HasSubstr;
  return testing::Not(testing::AnyOf(HasSubstr("mul"), HasSubstr("expand"), HasSubstr("permute"),
                                     HasSubstr("_to_copy")));
}

TEST(AbsorbIntoAttention, EachOperatorReadsTheCacheAsItIsStored) {
  ExpectRewrite(AbsorbIntoAttention, Exported(), Absorbed());
  const Changes windowed = {{"::attention", "::windowed_attention"}, {"scale=", "start=n, scale="}};
  ExpectRewrite(AbsorbIntoAttention, Exported(windowed), Absorbed(windowed));
  const Changes masked = {{"::attention", "::masked_attention"},
                          {"scale=", "operands=[], steps=[], edits=[6, 0, 0], scale="}};
  ExpectRewrite(AbsorbIntoAttention, Exported(masked), Absorbed(masked));
}

TEST(AbsorbIntoAttention, SeesThroughPermutationsThatHaveBeenSunk) {
  constexpr Pass kBoth[] = {{"sink", SinkPermutations}, {"absorb", AbsorbIntoAttention}};
  EXPECT_THAT(After(kBoth, Exported()), CopiesNothing());
}

// As PyTorch's exporter writes it.
TEST(AbsorbIntoAttention, TakesScaledKeysThatWereTransposedWithTheirHeadsJoined) {
  const std::string scaled = Exported({{"%y float32", R"(
      %joined float32[6, n, 4] = aten::view_copy.out(%six, [6, n, 4])
      %turned float32[6, 4, n] = aten::permute_copy.out(%joined, [0, 2, 1])
      %split float32[1, 6, 4, n] = aten::view_copy.out(%turned, [1, 6, 4, n])
      %factor float32[] = const {4}
      %keys float32[1, 6, 4, n] = aten::mul.out(%split, %factor)
      %y float32)"},
                                       {"%queries, %six", "%queries, %keys"},
                                       {"key_dims=[0, 1, 2, 3]", "key_dims=[0, 1, 3, 2]"}});
  EXPECT_THAT(After(kAbsorb, scaled), testing::AllOf(CopiesNothing(), testing::HasSubstr("=2.0")));
}

TEST(AbsorbIntoAttention, TakesAPermutationOfTheResult) {
  ExpectRewrite(
      AbsorbIntoAttention,
      Exported({{"return %y",
                 "%z float32[1, 1, 6, 4] = aten::permute_copy.out(%y, [0, 2, 1, 3])\nreturn %z"}}),
      Absorbed({{"[1, 6, 1, 4]", "[1, 1, 6, 4]"},
                {"result_dims=[0, 1, 2, 3]", "result_dims=[0, 2, 1, 3]"}}));
}

TEST(AbsorbIntoAttention, LeavesWhatTheOperatorCannotDo) {
  const auto keeps = [](std::string_view op, Changes changes) {
    EXPECT_THAT(After(kAbsorb, Exported(changes)), testing::HasSubstr(std::string(op)));
  };
  keeps("_to_copy", {{"float16", "bfloat16"}});
  // The heads take turns, where a group needs neighbours.
  keeps("expand", {{"1, 2, 1, n", "1, 1, 2, n"}, {"1, 2, 3, n", "1, 3, 2, n"}});
  // The positions are repeated.
  keeps("expand", {{"1, 2, 1, n", "1, 2, n, 1"}, {"1, 2, 3, n", "1, 2, n, 3"}});
  // Only the keys say that the result has six heads.
  keeps("expand", {{"[1, 1, 6, 4]", "[1, 1, 1, 4]"},
                   {"%queries float32[1, 6, 1, 4]", "%queries float32[1, 1, 1, 4]"}});
  // Queries must have their depth last.
  keeps("permute", {{"[1, 1, 6, 4]", "[1, 1, 4, 6]"}, {"%q, [0, 2, 1, 3]", "%q, [0, 3, 1, 2]"}});
  ExpectUntouched(AbsorbIntoAttention, InLoop(Exported(), "%y"));
}

}  // namespace
}  // namespace pteron::converter
