#include "executor/runner.h"

#include "base/status.h"

namespace pteron {

absl::Status RunContext::Reserve(Pages& pages, int64_t size, int64_t keep) {
  const int64_t before = pages.size();
  const int64_t needed = reserved_ - before + pages.SizeAfterReserve(size, keep);
  if (needed > memory_limit_) {
    return MakeError(absl::StatusCode::kResourceExhausted,
                     {"it needs at least ", needed,
                      " bytes of memory, above the session's limit of ", memory_limit_});
  }
  PTERON_RETURN_IF_ERROR(pages.Reserve(size, keep));
  reserved_ = needed;
  return absl::OkStatus();
}

absl::Status RunContext::Cancellation() {
  return MakeError(absl::StatusCode::kCancelled, {"the run was cancelled"});
}

absl::Status RunContext::CountIteration() {
  if (cancelled()) return Cancellation();
  if (++iterations_ <= iteration_limit_) return absl::OkStatus();
  return MakeError(absl::StatusCode::kResourceExhausted,
                   {"its loops have passed the session's limit of ", iteration_limit_,
                    " iterations in one run"});
}

}  // namespace pteron
