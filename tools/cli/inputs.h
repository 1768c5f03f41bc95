// The inputs of a run, from files or made up.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "converter/import/arrays/npy.h"
#include "pteron/convert.h"
#include "pteron/program.h"

namespace pteron::cli {

// One array for each input of the signature. An argument is a set of arrays, as ReadArrays takes
// it; or one file or literal, after "NAME=" or else for the next input that nothing names.
absl::StatusOr<std::vector<converter::Array>> ReadInputs(const Signature& signature,
                                                         const std::vector<std::string>& arguments);

// Sizes for inputs that are made up. A dimension goes by its name, or as INPUT_dimAXIS.
struct WantedSizes {
  std::map<std::string, DimRange> dims;
  std::map<std::string, std::vector<int64_t>> shapes;
};

// Plausible inputs. A model may reject some sizes or integers, so each `attempt`, from 0 to
// kInputAttempts - 1, tries others.
inline constexpr int kInputAttempts = 16;
absl::StatusOr<std::vector<converter::Array>> MakeUpInputs(const Signature& signature,
                                                           const WantedSizes& wanted, int attempt);

std::vector<TensorView> ViewsOf(const std::vector<converter::Array>& arrays);

}  // namespace pteron::cli
