#include "base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace pteron {

struct Hasher::State {
  XXH3_state_t xxh3;
};

Hasher::Hasher() : state_(std::make_unique<State>()) { XXH3_64bits_reset(&state_->xxh3); }
Hasher::~Hasher() = default;

void Hasher::Update(Bytes bytes) { XXH3_64bits_update(&state_->xxh3, bytes.data(), bytes.size()); }
uint64_t Hasher::Digest() const { return XXH3_64bits_digest(&state_->xxh3); }

}  // namespace pteron
