// A file opened for inspection, whatever its format and whether or not it can run.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "loader/program_file.h"
#include "loader/tensor_file.h"
#include "plan/plan.h"
#include "plan/stock_buffers.h"
#include "schema/xnnpack_graph.h"

namespace pteron::tools {

struct InspectedDelegate {
  const schema::Delegate* delegate = nullptr;
  size_t index = 0;  // among those of all methods
  Bytes blob;
  // What is inside, for the two backends that we can read; or why that failed.
  std::optional<Plan> plan;
  std::optional<xnnpack::Graph> graph;
  absl::Status status;
};

struct InspectedMethod {
  const schema::Method* method = nullptr;
  std::vector<InspectedDelegate> delegates;
  std::vector<stock::MutableBuffer> buffers;  // the states of a stock method

  // Of a native method. It says all that the method's own instruction does.
  const Plan* plan() const;
  Signature signature() const;
  std::vector<TensorSpec> states() const;
};

struct Subject {
  std::string name;
  std::string format;
  uint64_t size = 0;
  std::optional<schema::RuntimeBlock> runtime;
  // Exactly one is set.
  std::optional<ProgramFile> program;
  std::optional<TensorFile> weights;
  std::vector<InspectedMethod> methods;
  schema::Notes notes;
  std::vector<std::string> paths;  // its own, and its shards'

  // Fails if writing `output` would replace one of those.
  absl::Status CheckSparedBy(const std::string& output) const;
};

// Reads no weight.
absl::StatusOr<std::unique_ptr<const Subject>> OpenSubject(const std::string& path);
absl::StatusOr<std::unique_ptr<const Subject>> OpenSubject(const SharedBytes& bytes,
                                                           const std::string& path);

}  // namespace pteron::tools
