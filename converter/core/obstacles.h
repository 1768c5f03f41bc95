// Telling all that stops a conversion in one message, so that it takes one round to mend.
#pragma once

#include <string>
#include <vector>

#include "converter/core/error.h"

namespace pteron::converter {

class Obstacles {
 public:
  // An OK status adds nothing, and a list from status() each of its items. Places that have the
  // same cause count as one obstacle.
  void Add(std::string_view place, const absl::Status& status);
  // Adds what `step` throws, and returns whether it succeeded.
  bool Try(std::string_view place, absl::FunctionRef<void()> step);

  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  // One obstacle reads "PLACE: CAUSE", and several make a list. The code is that of the first.
  absl::Status status() const;

 private:
  struct Entry {
    std::string place;  // the first
    absl::Status cause;
    int64_t others = 0;
  };

  std::vector<Entry> entries_;
};

}  // namespace pteron::converter
