// The operators of scaled dot-product attention: their checks, and the job that each makes.
#include <cmath>

#include "kernels/core/table.h"
#include "kernels/native/attention_job.h"
#include "kernels/native/score_edits.h"
#include "ops/elementwise.h"
#include "ops/native.h"
#include "ops/rearrange.h"
#include "ops/transformer.h"

namespace pteron::kernels {
namespace {

// More queries fill enough of a panel's lanes.
constexpr int64_t kFewQueries = 8;
// A mask that is a recipe is made for this many queries at a time.
constexpr int64_t kQueriesPerMask = 384;

absl::StatusOr<Heads> HeadsOf(const Tensor& tensor, std::span<const int64_t> dims) {
  PTERON_REQUIRE(tensor.rank() == 4, "an operand has the shape ", tensor.shape, ", not rank 4");
  PTERON_REQUIRE(tensor.dtype == DType::kFloat32 || tensor.dtype == DType::kFloat16,
                 "an operand is ", tensor.dtype, ", not float32 or float16");
  PTERON_ASSIGN_OR_RETURN(const Walk walk, Permuted(tensor.shape, dims));
  return Heads{tensor.as<std::byte>(), tensor.dtype, walk};
}

bool Serves(const Shape& sizes, const Shape& result) {
  return (sizes[0] == result[0] || sizes[0] == 1) &&
         (sizes[1] > 0 ? result[1] % sizes[1] == 0 : result[1] == 0);
}

// Without a mask, and with its result still to be set.
absl::StatusOr<AttentionJob> JobOf(const auto& args) {
  AttentionJob job;
  PTERON_ASSIGN_OR_RETURN(job.queries, HeadsOf(args.queries, args.query_dims));
  PTERON_ASSIGN_OR_RETURN(job.keys, HeadsOf(args.keys, args.key_dims));
  PTERON_ASSIGN_OR_RETURN(job.values, HeadsOf(args.values, args.value_dims));
  job.scale = static_cast<float>(args.scale.real());
  job.zero_nan_rows = args.zero_nan_rows;
  return job;
}

// For a result that is not empty.
absl::Status SetResult(const Call& call, Integers dims, AttentionJob& job) {
  PTERON_ASSIGN_OR_RETURN(job.out, HeadsOf(call.output(), dims));
  for (Heads* operand : {&job.queries, &job.keys, &job.values})
    operand->group = job.out.heads() / operand->heads();
  return absl::OkStatus();
}

void SetMask(const Tensor* mask, AttentionJob& job) {
  if (mask == nullptr || mask->element_count() == 0) return;
  job.mask = {mask->as<std::byte>(),
              DType::kFloat32,
              {mask->shape, mask->shape.Strides()},
              job.out.heads() / mask->shape[1]};
}

// The masks have `mask_rows` queries or one. Returns the result as [batch, heads, queries, depth].
absl::StatusOr<Shape> CheckSizes(const AttentionJob& job, std::span<const Tensor> masks,
                                 int64_t mask_rows) {
  for (const Tensor& mask : masks) PTERON_REQUIRE(mask.rank() == 4, "its mask must have rank 4");
  const auto widest = [&](int dim) {
    int64_t size = 1;
    const auto widen = [&](int64_t own) {
      if (own != 1 && (size == 1 || own == 0 || own > size)) size = own;
    };
    for (const Tensor& mask : masks) widen(mask.shape[dim]);
    for (const Heads* operand : {&job.values, &job.keys, &job.queries})
      widen(operand->walk.sizes[dim]);
    return size;
  };
  const Shape result = {widest(0), widest(1), job.queries.length(), job.values.depth()};
  const int64_t keys = job.keys.length();
  bool fits = job.keys.depth() == job.queries.depth() && job.values.length() == keys;
  for (const Heads* operand : {&job.queries, &job.keys, &job.values})
    fits = fits && Serves(operand->walk.sizes, result);
  PTERON_REQUIRE(fits, "queries ", job.queries.walk.sizes, ", keys ", job.keys.walk.sizes,
                 " and values ", job.values.walk.sizes, " do not fit together");
  for (const Tensor& mask : masks) {
    const Shape& shape = mask.shape;
    const bool covers = shape[3] >= std::min(job.window.length, keys) && shape[3] <= keys;
    PTERON_REQUIRE(Serves(shape, result) && (shape[2] == 1 || shape[2] == mask_rows) &&
                       (shape[3] == 1 || covers),
                   "queries ", job.queries.walk.sizes, ", keys ", job.keys.walk.sizes, " and mask ",
                   shape, " do not fit together");
  }
  return result;
}

// Adds to the scratch space that the call has declared so far.
absl::Status Declare(Call& call, const auto& args, const Shape& result, AttentionJob job) {
  const Integers dims = args.result_dims;
  PTERON_RETURN_IF_ERROR(Permuted(result, dims).status());
  PTERON_REQUIRE(args.query_dims[3] == 3 && dims[3] == 3,
                 "queries and results must have their depth last");
  Shape shape = result;
  for (int i = 0; i < 4; ++i) shape[*ResolveDim(dims[i], 4)] = result[i];
  call.DeclareProducts(2 * std::min(job.keys.length(), job.window.length));
  const ScratchSize before = call.scratch_size();
  PTERON_RETURN_IF_ERROR(call.Declare(DType::kFloat32, shape, before));
  if (call.output().element_count() == 0) return absl::OkStatus();
  PTERON_RETURN_IF_ERROR(SetResult(call, dims, job));
  const ScratchSize own =
      result[2] <= kFewQueries ? ScratchForFewQueries(job) : ScratchForManyQueries(job);
  return call.Declare(DType::kFloat32, shape,
                      {ScratchSize{before.shared}.Total(0) + ScratchSize{own.shared}.Total(0),
                       std::max(before.per_thread, own.per_thread)});
}

std::span<const Tensor> ListOfMask(const Tensor* mask) { return {mask, mask != nullptr ? 1U : 0U}; }

absl::Status RunWithMask(const Call& call, const auto& args, AttentionJob& job) {
  PTERON_RETURN_IF_ERROR(SetResult(call, args.result_dims, job));
  SetMask(args.mask, job);
  (job.out.length() <= kFewQueries ? AttendFewQueries : AttendManyQueries)(call, job);
  return absl::OkStatus();
}

absl::Status Attention(Call& call, const Args<native::Attention>& args) {
  PTERON_ASSIGN_OR_RETURN(AttentionJob job, JobOf(args));
  if (!call.planning()) return RunWithMask(call, args, job);
  PTERON_ASSIGN_OR_RETURN(const Shape result,
                          CheckSizes(job, ListOfMask(args.mask), job.queries.length()));
  return Declare(call, args, result, job);
}

absl::Status WindowedAttention(Call& call, const Args<native::WindowedAttention>& args) {
  PTERON_ASSIGN_OR_RETURN(AttentionJob job, JobOf(args));
  constexpr int64_t kFarthest = KeyWindow::kNoLimit / 4;
  PTERON_REQUIRE(args.start >= -kFarthest && args.start <= kFarthest, "there is no position ",
                 args.start);
  PTERON_REQUIRE(std::min({args.length, args.before, args.after}) >= -1, "it has the length ",
                 args.length, " and a window from ", args.before, " before to ", args.after,
                 " after");
  const auto limit = [](int64_t given) {
    return given < 0 ? KeyWindow::kNoLimit : std::min(given, KeyWindow::kNoLimit);
  };
  job.window = {args.start, limit(args.length), limit(args.before), limit(args.after)};
  job.starts = args.starts;
  job.lengths = args.lengths;
  job.cap = static_cast<float>(args.cap.real());
  job.sinks = FloatsOf(args.sinks);
  if (!call.planning()) return RunWithMask(call, args, job);

  PTERON_REQUIRE(std::isfinite(job.cap), "its cap is ", job.cap);
  PTERON_ASSIGN_OR_RETURN(const Shape result,
                          CheckSizes(job, ListOfMask(args.mask), job.queries.length()));
  for (const Tensor* each : {args.starts, args.lengths}) {
    PTERON_REQUIRE(!each || each->element_count() == result[0] || each->element_count() == 1,
                   "it has positions of shape ", each->shape, " for a batch of ", result[0]);
  }
  PTERON_REQUIRE(!args.sinks || args.sinks->element_count() == result[1], "it has sinks of shape ",
                 args.sinks->shape, " for ", Counted(result[1], "head"));
  return Declare(call, args, result, job);
}

absl::Status MaskedAttention(Call& call, const Args<native::MaskedAttention>& args) {
  PTERON_ASSIGN_OR_RETURN(AttentionJob whole, JobOf(args));
  const int64_t length = whole.queries.length();
  ScoreEdits edits;
  if (call.planning()) {
    const int64_t rows = std::min(length, kQueriesPerMask);
    PTERON_RETURN_IF_ERROR(edits.Prepare(call, args, 0, rows, length));
    PTERON_ASSIGN_OR_RETURN(const Shape result, CheckSizes(whole, edits.terms(), rows));
    for (const Tensor& term : edits.terms()) {
      PTERON_REQUIRE(term.shape[1] == 1 || term.shape[1] == result[1], "its mask has ",
                     term.shape[1], " heads, not ", result[1]);
    }
    return Declare(call, args, result, whole);
  }
  PTERON_RETURN_IF_ERROR(SetResult(call, args.result_dims, whole));
  for (int64_t first = 0; first < length; first += kQueriesPerMask) {
    const int64_t last = std::min(length, first + kQueriesPerMask);
    PTERON_RETURN_IF_ERROR(edits.Prepare(call, args, first, last, length));
    AttentionJob job = whole;
    for (Heads* part : {&job.queries, &job.out}) {
      part->data = part->At(0, 0, first);
      part->walk.sizes[2] = last - first;
    }
    SetMask(edits.TakeLastAddend(), job);
    if (!edits.empty()) job.edits = &edits;
    if (length > kFewQueries) {
      AttendManyQueries(call, job);
    } else {
      // The recipe's terms are at the start of the shared scratch space.
      const int64_t own = ScratchSize{ScratchForFewQueries(job).shared}.Total(0);
      AttendFewQueries(call.Nested({}, {}, call.scratch_size().shared - own), job);
    }
  }
  return absl::OkStatus();
}

constexpr Kernel kAttentionKernels[] = {
    PTERON_KERNEL(native::kAttention, Attention(call, args)),
    PTERON_KERNEL(native::kMaskedAttention, MaskedAttention(call, args)),
    PTERON_KERNEL(native::kWindowedAttention, WindowedAttention(call, args))};

// For the masks of score_edits.h.
constexpr auto kAttentionParts = std::apply(
    [](const auto*... steps) { return NamesOf(aten::kPermuteCopy, aten::kSliceCopy, *steps...); },
    std::to_array(native::kMaskOperators));

}  // namespace

KernelList AttentionKernels() { return {kLinked<kAttentionKernels>, kAttentionParts}; }

}  // namespace pteron::kernels
