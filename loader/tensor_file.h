// A file of named tensors, as a validated, immutable view.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/mapped_file.h"
#include "schema/notes.h"
#include "schema/runtime_block.h"
#include "schema/tensor_type.h"

namespace pteron {

struct NamedTensor {
  std::string name;
  std::optional<schema::TensorType> type;  // an opaque blob has none
  SharedBytes data;                        // exactly the type's size, and not always aligned
  // In place of `type`, if that has no counterpart in ExecuTorch: "Q4_0[64, 32]".
  std::string foreign_type;

  std::string TypeText() const;
};

// Names are distinct.
struct TensorFile {
  std::string name;    // for messages
  std::string format;  // for people: "ptd", "GGUF version 3"
  SharedBytes file;
  uint64_t size = 0;         // with any shards
  uint64_t header_size = 0;  // all that describes the tensors
  std::optional<schema::RuntimeBlock> runtime;
  std::vector<std::string> shard_paths;
  std::vector<NamedTensor> tensors;
  schema::Notes notes;
};

// Reads a .ptd file of either layout, and none of its data. Errors start with `name`.
absl::StatusOr<TensorFile> LoadDataFile(SharedBytes file, std::string name);

absl::Status CheckNamesAreDistinct(const TensorFile& file);

}  // namespace pteron
