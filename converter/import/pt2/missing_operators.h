// The operators that an archive calls and Pteron lacks, so that one message can name them all.
#pragma once

#include "absl/status/status.h"
#include "converter/import/pt2/program.h"

namespace pteron::converter::pt2 {

// "node 'add' (aten.add.Tensor, from model.py:12: x + y)"
std::string PlaceOf(const Statement& statement);

class MissingOperators {
 public:
  bool empty() const { return calls_.empty(); }
  void Add(const Statement& statement);
  absl::Status status() const;

 private:
  struct Calls {
    const Statement* first;
    HashSet<const Statement*> all;  // a loop's body may be walked again
  };
  std::map<std::string_view, Calls> calls_;  // by target
};

}  // namespace pteron::converter::pt2
