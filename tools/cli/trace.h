// A timeline in Chrome's trace event format, which Perfetto opens.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "pteron/session.h"

namespace pteron::cli {

class Trace {
 public:
  using Time = std::chrono::steady_clock::time_point;

  // A span from `start` until now, around the operators.
  void AddPhase(std::string name, Time start);
  // As SessionOptions::trace.
  void AddOperator(const OperatorProfile& call, Time start);
  // Whether operators are being left out, to keep the file within what a viewer opens.
  bool is_full() const;

  std::string Json(const std::string& title) const;

 private:
  struct Event {
    const char* category;
    Time start;
    OperatorProfile call;
  };

  Time origin_ = std::chrono::steady_clock::now();
  std::vector<Event> events_;
};

}  // namespace pteron::cli
