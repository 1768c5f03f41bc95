// All that keeps an archive from converting, so that one message can name it.
#pragma once

#include "absl/status/status.h"
#include "converter/import/pt2/program.h"

namespace pteron::converter::pt2 {

// "node 'add' (aten.add.Tensor, from model.py:12: x + y)"
std::string PlaceOf(const Statement& statement);

class Obstacles {
 public:
  bool empty() const { return kinds_.empty(); }
  // No reason means that the operator is unknown.
  void Add(const Statement& statement, std::string_view reason);
  void RefuseIfAny() const;

 private:
  struct Kind {
    const Statement* first;
    HashSet<const Statement*> all;
  };
  std::map<std::pair<std::string, std::string>, Kind> kinds_;  // by target and reason
};

}  // namespace pteron::converter::pt2
