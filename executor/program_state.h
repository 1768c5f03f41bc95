#pragma once

#include <memory>
#include <string>
#include <vector>

#include "executor/runner.h"
#include "loader/external_data.h"
#include "pteron/program.h"

namespace pteron {

struct Program::State {
  ProgramFile file;
  ExternalData data;
  Extensions extensions;
  // For each method of the file, how to run it or why that cannot be done.
  std::vector<absl::StatusOr<std::unique_ptr<RunnableMethod>>> methods;

  // The index of a method that can run.
  absl::StatusOr<size_t> FindRunnable(std::string_view name) const;
  // "model.pte: method 'forward'"
  std::string PlaceOf(size_t method) const;
};

// The status is kUnimplemented if the method is sound but needs what Pteron lacks, and then names
// all of that; or kNotFound if it needs a data file. The arguments must outlive the result.
absl::StatusOr<std::unique_ptr<RunnableMethod>> PrepareMethod(const ProgramFile& file,
                                                              const schema::Method& method,
                                                              const ExternalData& data,
                                                              const Extensions& extensions);

}  // namespace pteron
