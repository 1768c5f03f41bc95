// NumPy's .npz files.
#pragma once

#include <map>
#include <string>

#include "converter/import/arrays/npy.h"
#include "pteron/program.h"

namespace pteron::converter {

// The arrays by the names that `numpy.savez` or `savez_compressed` was given.
absl::StatusOr<std::map<std::string, Array>> ParseNpz(const SharedBytes& file);

// An array for each of a method's inputs, in their order and of their dtypes. The file has those
// and no others. Shapes are left for the run to check.
absl::StatusOr<std::vector<Array>> InputsFromNpz(const SharedBytes& file,
                                                 const Signature& signature);

// For messages: "method 'forward' takes 'x' float32[n, 3]".
std::string ListInputs(const Signature& signature);
std::string ListOutputs(const Signature& signature);

}  // namespace pteron::converter
