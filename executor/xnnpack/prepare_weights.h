// Doing at load what the converter does ahead for a native program.
#pragma once

#include "plan/plan.h"
#include "plan/xnnpack/constants.h"
#include "threadpool/team.h"

namespace pteron {

// Gives the weights their format and their data, which the plan owns. This comes first.
absl::Status PackIntegers(const xnnpack::IntegerWeights& weights, Plan& plan, const Team& team);

// Computes the steps of a delegated plan that depend only on constants, and packs the weights. The
// plan owns the results.
absl::Status PrepareWeights(Plan& plan, const Team& team);

// For each tensor of a plan with one block: how often a step or the outputs take it.
std::vector<int> CountUses(const Plan& plan);

}  // namespace pteron
