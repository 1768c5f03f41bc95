#include "threadpool/team_tuner.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>

namespace pteron {
namespace {

// Microseconds for a run, by its threads.
using Costs = std::map<int, double>;

// The mean time of so many runs, as a multiple of the least that is possible.
double Slowdown(TeamTuner& tuner, const Costs& costs, int runs) {
  double total = 0;
  for (int i = 0; i < runs; ++i) {
    const double cost = costs.at(tuner.threads());
    total += cost;
    tuner.Record(TeamTuner::Seconds(cost * 1e-6));
  }
  return total / runs / std::ranges::min_element(costs, {}, &Costs::value_type::second)->second;
}

TEST(TeamTuner, FindsTheFastestSizeAndLosesLittleByTryingOthers) {
  for (const Costs& costs :
       {Costs{{1, 400}, {2, 220}}, Costs{{1, 290}, {2, 550}}, Costs{{1, 20}, {2, 35}, {3, 50}},
        Costs{{1, 900}, {2, 500}, {3, 400}, {6, 450}, {12, 700}}}) {
    TeamTuner tuner(costs.rbegin()->first);
    Slowdown(tuner, costs, 500);
    EXPECT_LT(Slowdown(tuner, costs, 50000), 1.02);
  }
}

TEST(TeamTuner, FollowsCoresThatMove) {
  const Costs near = {{1, 400}, {2, 250}};
  const Costs far = {{1, 400}, {2, 600}};
  TeamTuner tuner(2);
  for (int i = 0; i < 3; ++i) {
    EXPECT_LT(Slowdown(tuner, near, 5000), 1.05);
    EXPECT_LT(Slowdown(tuner, far, 100), 1.1);
  }
}

TEST(TeamTuner, KeepsAllThreadsForTheFirstRunsAndForLongOnes) {
  TeamTuner tuner(2);
  EXPECT_EQ(Slowdown(tuner, {{1, 1000}, {2, 500}}, 20), 1);
  tuner = TeamTuner(2);
  EXPECT_EQ(Slowdown(tuner, {{1, 6000}, {2, 3000}}, 5000), 1);
}

TEST(TeamTuner, TakesMoreThreadsSoonAfterTheWorkGrows) {
  TeamTuner tuner(2);
  Slowdown(tuner, {{1, 100}, {2, 200}}, 200);
  ASSERT_EQ(tuner.threads(), 1);
  Slowdown(tuner, {{1, 50000}, {2, 25000}}, 6);
  EXPECT_EQ(tuner.threads(), 2);
}

TEST(TeamTuner, HalvesTheLargestPoolDownToOne) {
  Costs costs;
  for (int threads = 1; threads <= 1024; threads *= 2) costs[threads] = threads;
  TeamTuner tuner(1024);
  Slowdown(tuner, costs, 5000);
  EXPECT_LT(Slowdown(tuner, costs, 1000000), 1.02);
}

}  // namespace
}  // namespace pteron
