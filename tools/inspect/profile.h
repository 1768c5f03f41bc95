// The times that `bench --profile --json` prints, and the nodes that they belong to.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/inspect/dataflow.h"

namespace pteron::tools {

struct Profile {
  struct Step {
    std::string op;
    std::string node;
    std::string result;
    double ms = 0;
  };

  std::string name;                   // of its file, for messages
  std::optional<std::string> method;  // release 0.1 does not say
  std::vector<Step> steps;
};

// Errors start with the name.
absl::StatusOr<Profile> ParseProfile(Bytes json, const std::string& name);

// Fails if there is no node for some step.
absl::Status AddTimes(const Profile& profile, Dataflow& flow);

// The dataflow of each of the subject's methods, with times in the one that was profiled.
absl::StatusOr<std::vector<Dataflow>> TimedDataflows(const Subject& subject,
                                                     const Profile* profile);

}  // namespace pteron::tools
