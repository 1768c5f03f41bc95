// From a program in memory to the bytes of a .pte file.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "pteron/metadata.h"
#include "schema/method.h"
#include "schema/notes.h"
#include "serializer/segments.h"

namespace pteron {

struct ProgramContents {
  uint32_t version = 0;
  std::vector<schema::Method> methods;
  // A tensor's data_index of i means entry i - 1 of one of these two.
  std::vector<Rope> constants;
  std::vector<Rope> initial_states;
  std::vector<Rope> delegate_blobs;
  std::map<std::string, Rope> named_data;
  schema::Notes notes;

  // These return the data_index. The name, if any, goes into the notes.
  uint32_t AddConstant(Rope bytes, const std::string& name = {});
  uint32_t AddInitialState(Rope bytes, const std::string& name = {});
  // Returns the index for schema::Delegate.
  uint32_t AddBlob(Rope bytes);
  // These add the constants that they need, as copies, but not the result.
  schema::Value ValueOf(const MetadataValue& value);
  schema::Method MetadataMethod(const std::string& name, const std::vector<MetadataValue>& values);
};

struct ProgramLayout {
  uint32_t threads = 0;  // for the header; 0: choose at load
  uint64_t segment_alignment = 128;
};

absl::Status CheckLayout(const ProgramLayout& layout);

// The header, the flatbuffer, and segments: constants, initial states, delegate blobs, named data.
// Equal constants share their bytes, and so do equal segments.
absl::StatusOr<SerializedFile> SerializeProgram(const ProgramContents& contents,
                                                const ProgramLayout& layout);

}  // namespace pteron
