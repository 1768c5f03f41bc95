// A .pte file as a validated, immutable view.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/mapped_file.h"
#include "schema/header.h"
#include "schema/method.h"
#include "schema/notes.h"

namespace pteron {

// Every index in `methods` is in range, and every tensor fits the bytes or the arena that it names.
// All spans point into `file`. Loading reads the header and the flatbuffer, and no segment.
struct ProgramFile {
  std::string name;          // for messages
  SharedBytes file;          // of a bundle, the program inside it
  uint64_t bundle_size = 0;  // 0 unless it is in one
  uint32_t version = 0;
  bool has_constant_segment = false;  // stock runtimes from 1.3 on need one
  schema::Header header;
  std::vector<schema::Method> methods;
  std::vector<Bytes> segments;
  // By a tensor's data_index. Lengths are not stored, so each runs to the end of its segment.
  std::vector<Bytes> constants;
  std::vector<Bytes> initial_states;
  std::vector<Bytes> delegate_blobs;
  std::map<std::string, Bytes, std::less<>> named_data;

  // For a constant, or a tensor with an initial state.
  Bytes DataOf(const schema::Tensor& tensor) const;
  std::optional<Bytes> FindNamed(std::string_view key) const;
  absl::StatusOr<schema::Notes> ReadNotes() const;
};

// The name of a tensor that has data, from itself or from the notes. Empty if it has none.
std::string_view NameOf(const schema::Tensor& tensor, const schema::Notes& notes);

// Errors start with the file's name.
absl::StatusOr<ProgramFile> LoadProgramFile(const Source& source, LoadMode mode = LoadMode::kMap);
absl::StatusOr<ProgramFile> LoadProgramFile(SharedBytes file, std::string name);

}  // namespace pteron
