#include "executor/runner.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "base/status.h"
#include "plan/memory_plan.h"

namespace pteron {

absl::Status RunContext::CheckRoomFor(int64_t more) const {
  if (more == 0 || reserved_bytes() + more <= memory_limit_) return absl::OkStatus();
  return MakeError(absl::StatusCode::kResourceExhausted,
                   {"it needs at least ", reserved_bytes() + more,
                    " bytes of memory, above the session's limit of ", memory_limit_});
}

absl::StatusOr<StateSlot*> RunContext::DeclareState(StateSpec spec) {
  Shape first;
  for (const Dimension& dim : spec.type.shape) first.push_back(dim.is_fixed() ? dim.max : 0);
  const std::optional<int64_t> size = CheckedByteSize(spec.type.dtype, first.span());
  PTERON_REQUIRE(size, "state ", Quoted(spec.type.name), " is too large");
  if (StoreOf(*state).Find(spec.type.name) == nullptr) PTERON_RETURN_IF_ERROR(CheckRoomFor(*size));
  if (spec.initial != nullptr) spec.owner = program;
  return StoreOf(*state).Declare(std::move(spec));
}

absl::Status RunContext::ReserveState(StateSlot& slot, int64_t size) {
  PTERON_RETURN_IF_ERROR(CheckRoomFor(slot.Shortfall(size)));
  return slot.Reserve(size);
}

absl::Status RunContext::Reserve(Pages& pages, int64_t size, int64_t keep) {
  const int64_t before = pages.size();
  PTERON_RETURN_IF_ERROR(CheckRoomFor(pages.SizeAfterReserve(size, keep) - before));
  PTERON_RETURN_IF_ERROR(pages.Reserve(size, keep));
  reserved_ += pages.size() - before;
  if (&pages == &delegate_arena && pages.size() != before) ++generation_;
  return absl::OkStatus();
}

void RunContext::Release(Pages& pages, const ByteRanges& needed) {
  if (needed.Overlaps(BytesOf(pages))) return;
  reserved_ -= pages.size();
  pages = Pages();
  ++generation_;
}

absl::Status RunContext::SetAside(std::span<Tensor> tensors,
                                  absl::FunctionRef<bool(const Tensor&)> at_risk, Pages& pages) {
  const auto room = [&](const Tensor& tensor) {
    return at_risk(tensor) ? RoundUp(tensor.byte_size(), kArenaAlignment) : 0;
  };
  int64_t total = 0;
  for (const Tensor& tensor : tensors) total = std::min(total + room(tensor), 2 * kMaxTensorBytes);
  if (total == 0) return absl::OkStatus();
  PTERON_RETURN_IF_ERROR(Reserve(pages, total));
  std::byte* next = pages.data();
  for (Tensor& tensor : tensors) {
    const int64_t size = room(tensor);
    if (size > 0)
      tensor.data = std::memcpy(std::exchange(next, next + size), tensor.data, tensor.byte_size());
  }
  return absl::OkStatus();
}

absl::Status RunContext::Cancellation() {
  return MakeError(absl::StatusCode::kCancelled, {"the run was cancelled"});
}

absl::Status RunContext::Profile(OperatorProfile& totals, absl::FunctionRef<absl::Status()> call,
                                 absl::FunctionRef<void(OperatorProfile&)> describe) const {
  const auto start = std::chrono::steady_clock::now();
  absl::Status status = call();
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  totals.seconds += taken.count();
  totals.calls += 1;
  if (trace_) {
    OperatorProfile entry{.result = totals.result, .calls = 1, .seconds = taken.count()};
    describe(entry);
    trace_(entry, start);
  }
  return status;
}

absl::Status RunContext::CountIteration() {
  if (cancelled()) return Cancellation();
  if (++iterations_ <= iteration_limit_) return absl::OkStatus();
  return MakeError(absl::StatusCode::kResourceExhausted,
                   {"its loops have passed the session's limit of ", iteration_limit_,
                    " iterations in one run"});
}

}  // namespace pteron
