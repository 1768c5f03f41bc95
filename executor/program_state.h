#pragma once

#include <string_view>
#include <vector>

#include "executor/plan.h"
#include "loader/program_file.h"
#include "pteron/program.h"

namespace pteron {

struct Program::State {
  ProgramFile file;
  // For each method, its plan or the reason why it cannot run.
  std::vector<absl::StatusOr<Plan>> plans;

  // The index of a method that can run.
  absl::StatusOr<size_t> FindRunnable(std::string_view name) const;
  // "model.pte: method 'forward'"
  std::string PlaceOf(size_t method) const;
};

}  // namespace pteron
