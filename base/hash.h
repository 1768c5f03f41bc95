#pragma once

#include <cstdint>
#include <memory>

#include "base/bytes.h"

namespace pteron {

// XXH3-64 of bytes that arrive in pieces.
class Hasher {
 public:
  Hasher();
  ~Hasher();

  void Update(Bytes bytes);
  uint64_t Digest() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pteron
