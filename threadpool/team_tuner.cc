#include "threadpool/team_tuner.h"

#include <algorithm>

namespace pteron {
namespace {

using std::chrono::milliseconds;

// Enough for workers to wake, and for caches to fill.
constexpr int kFewestRunsOfTrial = 3;
constexpr milliseconds kShortestTrial(1);
// A program that runs only a few times never loses by a trial.
constexpr int kFirstTrialsOnAll = 8;
// Longer runs repay any core.
constexpr milliseconds kLongestRunToHalve(2);
constexpr double kLeastGainOfHalving = 1.05;
// With each trial. Trying a slower size again then takes about 1% of the time.
constexpr double kFading = 0.993;

}  // namespace

void TeamTuner::Record(Seconds run) {
  total_ += run;
  fastest_ = std::min(fastest_, run);
  if (++runs_ < kFewestRunsOfTrial || total_ < kShortestTrial) return;
  for (Seconds& time : times_) time *= kFading;
  times_[halvings_] = fastest_;
  trials_ = std::min(trials_ + 1, kFirstTrialsOnAll);
  if (trials_ == kFirstTrialsOnAll) Choose();
  runs_ = 0;
  total_ = {};
  fastest_ = Seconds::max();
}

void TeamTuner::Choose() {
  const Seconds own = times_[halvings_];
  const bool doubles = halvings_ > 0 && times_[halvings_ - 1] <= own * kLeastGainOfHalving;
  const bool halves = threads() > 1 && own < kLongestRunToHalve &&
                      times_[halvings_ + 1] * kLeastGainOfHalving < own;
  // Of two that seem better, the size that was just left has the fresher time.
  step_ = doubles && halves ? (step_ < 0 ? 1 : -1) : int{halves} - int{doubles};
  halvings_ += step_;
}

}  // namespace pteron
