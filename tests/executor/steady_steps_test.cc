// Steps that the inputs' elements do not reach run once for each shape, or each start of a loop.
#include "tests/converter/graphs.h"
#include "tests/executor/planned_graph.h"

namespace pteron::test {
namespace {

using converter::With;
using testing::ElementsAre;

int64_t CallsOf(PlannedGraph& model, std::string_view name) {
  std::vector<OperatorProfile> profile;
  model.interpreter().AppendProfile(profile);
  int64_t calls = 0;
  for (const OperatorProfile& step : profile) calls += step.name == name ? step.calls : 0;
  return calls;
}

// The later steps would take the room of the steady results, if those had none of their own.
constexpr std::string_view kRamp = R"(
    symbols n
    %x float32[n] = input "x"
    %count float32[n] = aten::arange.out(n)
    %ramp float32[n] = aten::neg.out(%count)
    %seen float32[n] = aten::view_copy.out(%ramp, [n])
    %sum float32[n] = aten::add.out(%x, %seen)
    %size float32[n] = aten::abs.out(%sum)
    %y float32[n] = aten::mul.out(%size, %size)
    return %y "y")";

TEST(SteadySteps, RunOnceForEachShape) {
  PlannedGraph model(kRamp, {.profile = true});
  EXPECT_THAT(Must(model.Run({{{3}, {5, 5, 5}}})), ElementsAre(25, 16, 9));
  EXPECT_THAT(Must(model.Run({{{3}, {1, 1, 1}}})), ElementsAre(1, 0, 1));
  EXPECT_EQ(CallsOf(model, "aten::neg.out"), 1);
  EXPECT_THAT(Must(model.Run({{{4}, {0, 0, 0, 0}}})), ElementsAre(0, 1, 4, 9));
  EXPECT_EQ(CallsOf(model, "aten::neg.out"), 2);
  model.interpreter().ReleaseMemory({});
  EXPECT_THAT(Must(model.Run({{{4}, {3, 3, 3, 3}}})), ElementsAre(9, 4, 1, 0));
  EXPECT_EQ(CallsOf(model, "aten::add.out"), 4);
}

TEST(SteadySteps, AreKeptBesideAFixedPlanToo) {
  PlannedGraph model(With(kRamp, {{"symbols n", ""}, {"[n]", "[3]"}, {"(n)", "(3)"}}),
                     {.profile = true});
  ASSERT_TRUE(model.plan().arena_size);
  for (int run = 0; run < 3; ++run)
    EXPECT_THAT(Must(model.Run({{{3}, {5, 5, 5}}})), ElementsAre(25, 16, 9));
  EXPECT_EQ(CallsOf(model, "aten::neg.out"), 1);
}

TEST(SteadySteps, AResultThatTheCallerHasSpoiltIsComputedAgain) {
  PlannedGraph model(With(kRamp, {{"return %y", "return %seen"}}));
  const FloatArray x{{3}, {5, 5, 5}};
  const TensorView input = x.view();
  const TensorView result = Must(model.interpreter().Run({&input, 1}))[0];
  static_cast<float*>(const_cast<void*>(result.data))[1] = 7;
  EXPECT_THAT(Must(model.Run({x})), ElementsAre(0, -1, -2));
}

TEST(SteadySteps, LargeResultsAreNotKeptBetweenRuns) {
  PlannedGraph model(kRamp, {.profile = true});
  const FloatArray zeros{{1'100'000}, std::vector<float>(1'100'000)};
  for (int run = 0; run < 2; ++run) EXPECT_EQ(Must(model.Run({zeros}))[7], 49);
  EXPECT_EQ(CallsOf(model, "aten::neg.out"), 2);
}

}  // namespace
}  // namespace pteron::test
