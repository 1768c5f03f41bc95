// Finding out whether short runs are faster on fewer threads.
#pragma once

#include <array>
#include <chrono>

namespace pteron {

// Handing work to another core costs several times more when that core is far, asleep or busy, and
// this changes while a program runs. So the tuner times a few runs at once, and keeps the team's
// size, or halves or doubles it, by what each was last seen to take. Old times fade, so a size is
// tried again: sooner if it lost by little.
class TeamTuner {
 public:
  using Seconds = std::chrono::duration<double>;

  explicit TeamTuner(int most_threads = 1) : most_threads_(most_threads) {}

  // For the next run.
  int threads() const { return ThreadsAt(halvings_); }
  // Each run must have about the same work.
  void Record(Seconds run);

 private:
  int ThreadsAt(int halvings) const { return ((most_threads_ - 1) >> halvings) + 1; }
  void Choose();

  int most_threads_;
  int halvings_ = 0;
  int step_ = 0;                     // the last change to that
  std::array<Seconds, 12> times_{};  // by halvings, and zero before the first try
  int trials_ = 0;
  // Of the present trial.
  int runs_ = 0;
  Seconds total_{};
  Seconds fastest_ = Seconds::max();
};

}  // namespace pteron
