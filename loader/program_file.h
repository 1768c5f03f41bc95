// A .pte file as a validated, immutable view.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/mapped_file.h"
#include "schema/header.h"
#include "schema/method.h"

namespace pteron {

struct NamedData {
  std::string key;
  Bytes bytes;
};

// Every index in `methods` is in range, and every tensor fits the bytes or the arena that it names.
// All spans point into `file`. Loading reads the header and the flatbuffer, and no segment.
struct ProgramFile {
  std::string name;  // for messages
  SharedBytes file;
  schema::Header header;
  std::vector<schema::Method> methods;
  std::vector<Bytes> segments;
  // By a tensor's data_index. Lengths are not stored, so each runs to the end of its segment.
  std::vector<Bytes> constants;
  std::vector<Bytes> initial_states;
  std::vector<Bytes> delegate_blobs;
  std::vector<NamedData> named_data;

  // For a constant, or a tensor with an initial state.
  Bytes DataOf(const schema::Tensor& tensor) const;
};

// Errors start with the file's name.
absl::StatusOr<ProgramFile> LoadProgramFile(const std::string& path);
absl::StatusOr<ProgramFile> LoadProgramFile(SharedBytes file, std::string name);

}  // namespace pteron
