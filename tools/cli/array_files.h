// The files and folders that hold the inputs of a run, or its outputs.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "converter/import/arrays/npy.h"
#include "pteron/program.h"

namespace pteron::cli {

struct GivenArray {
  std::string place;  // for messages
  converter::Array array;
};

enum class Role { kInput, kOutput };

// What a path holds for a method's inputs or outputs.
struct ArraySet {
  // One entry for each of those, if the path holds a set: a .npz file, or a folder with files such
  // as input_0.pb or output_0.npy.
  std::vector<std::optional<GivenArray>> by_position;
  // Otherwise the array of a .npy file or of an ONNX tensor.
  std::optional<GivenArray> lone;
};

// An array that is named after neither an input nor an output is an error.
absl::StatusOr<ArraySet> ReadArrays(const std::string& path, const Signature& signature, Role role);

// As DIR/output_0.npy and so on.
absl::Status WriteOutputFolder(std::span<const TensorView> outputs, const std::string& folder);
// As one .npz file, by the outputs' names.
absl::Status WriteOutputArchive(std::span<const TensorView> outputs, const Signature& signature,
                                const std::string& path);

// For messages: "method 'forward' gives 'y' float32[n]", or what it takes.
std::string ListTensors(const Signature& signature, Role role);

}  // namespace pteron::cli
