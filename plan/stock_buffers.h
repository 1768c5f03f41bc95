// The tensors in which a stock method keeps values from one run to the next.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "loader/program_file.h"

namespace pteron::stock {

// Where the exporter puts the buffers that methods share, and nothing else.
inline constexpr uint32_t kSharedArena = 2;

struct MutableBuffer {
  // A tensor of the method that lies in the buffer.
  struct Member {
    int32_t value = 0;
    int64_t offset = 0;
  };

  // As a state. Two methods have the same name only for a buffer that they are meant to share.
  std::string name;
  const schema::Tensor* tensor = nullptr;   // its place, and its type, which is static
  const schema::Tensor* initial = nullptr;  // has its first value; may be another method's, or null
  std::vector<Member> members;
};

// For each delegate, the positions of its inputs among a call's arguments, as far as known.
using DelegateInputs = std::vector<std::vector<uint32_t>>;

// No flag marks a buffer. It is memory that has a first value or a name, or that is read or updated
// before it is written. Each tensor of the method is wholly inside one buffer, or outside all; and
// no input is inside. The method is one of `file`.
std::vector<MutableBuffer> FindMutableBuffers(const ProgramFile& file, const schema::Method& method,
                                              const DelegateInputs& delegate_inputs);

}  // namespace pteron::stock
