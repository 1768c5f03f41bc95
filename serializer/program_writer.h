// From a program in memory to the bytes of a .pte file.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cord/atomic_file.h"
#include "cord/rope.h"
#include "schema/method.h"

namespace pteron {

struct ProgramContents {
  std::vector<schema::Method> methods;
  std::vector<Rope> constants;  // a tensor's data_index of i means constants[i - 1]
  std::vector<Rope> delegate_blobs;

  // Returns the data_index.
  uint32_t AddConstant(Rope bytes) {
    constants.push_back(std::move(bytes));
    return static_cast<uint32_t>(constants.size());
  }
};

struct ProgramLayout {
  uint32_t threads = 0;  // for the header; 0: choose at load
  uint64_t segment_alignment = 128;
};

absl::Status CheckSegmentAlignment(uint64_t alignment);

// The whole file: header, flatbuffer, the constant segment, and a segment for each delegate blob.
// Equal constants share their bytes. The same contents give the same rope. Its checksum is still
// zero, since that needs a pass over the weights, which WriteProgram makes anyway.
absl::StatusOr<Rope> SerializeProgram(const ProgramContents& contents, const ProgramLayout& layout);

// Streams a serialized program to `file`, fills in its checksum, and commits it.
absl::Status WriteProgram(const Rope& program, AtomicFile& file);

}  // namespace pteron
