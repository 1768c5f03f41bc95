// ExecuTorch's operators for language models, made of Pteron's own.
#include "ops/language.h"

#include <cmath>
#include <cstring>

#include "base/cast.h"
#include "kernels/core/invocation.h"
#include "kernels/core/steps.h"
#include "kernels/core/table.h"
#include "ops/elementwise.h"
#include "ops/native.h"
#include "ops/rearrange.h"
#include "ops/transformer.h"

namespace pteron::kernels {
namespace {

constexpr Integers kHeadsFirst = ops::kList<0, 1, 2, 3>;
constexpr Integers kPositionsFirst = ops::kList<0, 2, 1, 3>;

absl::Status CheckRows(const Tensor& rows, const Tensor& cache) {
  bool fits = rows.dtype == cache.dtype && rows.rank() == 4 && cache.rank() == 4;
  for (const int dim : {0, 2, 3}) fits = fits && rows.shape[dim] == cache.shape[dim];
  PTERON_REQUIRE(fits, rows.dtype, rows.shape, " does not fit a cache of ", cache.dtype,
                 cache.shape);
  return absl::OkStatus();
}

// A position that does not fit is refused while the call plans, before anything has changed.
absl::Status WriteRows(const Call& call, const Tensor& rows, const Tensor& cache, int64_t start) {
  PTERON_RETURN_IF_ERROR(CheckRows(rows, cache));
  const auto arguments = ListOf(Args<native::WriteCache>{
      .cache = cache, .rows = rows, .dim = 1, .length = cache.shape[1], .start = start});
  Tensor same = cache;
  const std::array outputs = {&same};
  PTERON_ASSIGN_OR_RETURN(const Kernel* const kernel, LinkedKernelOf(native::kWriteCache));
  PTERON_ASSIGN_OR_RETURN(const Invocation write, Invocation::Plan(*kernel, arguments, outputs));
  return call.planning() ? absl::OkStatus() : write.RunWithin(call, 0);
}

absl::Status GiveNothing(Call& call) {
  const Tensor& out = call.output();
  if (call.planning()) return call.Declare(out.dtype, Shape::Filled(out.rank(), 1));
  std::memset(out.data, 0, out.byte_size());
  return absl::OkStatus();
}

absl::Status UpdateCache(Call& call, const Args<llama::UpdateCache>& args) {
  PTERON_RETURN_IF_ERROR(WriteRows(call, args.value, args.cache, args.start_pos));
  return GiveNothing(call);
}

absl::Status UpdateAtIndices(Call& call, const Args<llama::UpdateCacheWithIndices>& args) {
  const Tensor& rows = args.value;
  const Tensor& indices = args.indices;
  PTERON_RETURN_IF_ERROR(CheckRows(rows, args.cache));
  PTERON_REQUIRE(indices.shape == rows.shape.Slice(0, 2), "it has indices of shape ", indices.shape,
                 " for rows of shape ", rows.shape);
  if (call.planning()) return GiveNothing(call);
  const int64_t context = args.cache.shape[1];
  const auto position = [&](int64_t i) { return LoadAs<int64_t>(indices.dtype, indices.data, i); };
  for (int64_t i = 0; i < indices.element_count(); ++i) {
    PTERON_REQUIRE(position(i) >= 0 && position(i) < context, "a cache of ", context,
                   " has no position ", position(i));
  }
  const int64_t width = rows.shape.Product(2, 4);
  for (int64_t i = 0; width > 0 && i < indices.element_count(); ++i) {
    std::memcpy(args.cache.at((i / rows.shape[1] * context + position(i)) * width),
                rows.at(i * width), width * rows.element_size());
  }
  return GiveNothing(call);
}

// An operand of attention: floats, or int8 with a zero point and a scale for each row.
struct Operand {
  const Tensor& elements;
  const Tensor* zero_points;
  const Tensor* scales;

  absl::Status Check(std::string_view noun) const {
    PTERON_REQUIRE(elements.rank() == 4, "the ", noun, " have the shape ", elements.shape);
    if (IsFloating(elements.dtype)) return absl::OkStatus();
    Shape rows = elements.shape;
    rows.back() = 1;
    PTERON_REQUIRE(elements.dtype == DType::kInt8 && zero_points && scales &&
                       zero_points->dtype == DType::kInt8 && zero_points->shape == rows &&
                       scales->shape == rows,
                   "the ", noun, " must be floats, or int8 with int8 zero points and scales of ",
                   "the shape ", rows);
    return absl::OkStatus();
  }

  void WidenRow(int64_t row, float* out) const {
    const int64_t depth = elements.shape[3];
    if (IsFloating(elements.dtype))
      return CastElements(elements.dtype, elements.at(row * depth), DType::kFloat32, out, depth);
    const int8_t* const steps = elements.as<int8_t>() + row * depth;
    const int8_t zero = zero_points->as<int8_t>()[row];
    const float scale = scales->as<float>()[row];
    for (int64_t i = 0; i < depth; ++i) out[i] = static_cast<float>(steps[i] - zero) * scale;
  }
};

// As float32, of which only the first `length` positions along `dim` are filled in. The room is
// that of the whole context, so it does not grow from one token to the next.
const Tensor& Widened(const Call& call, Steps& steps, const Operand& x, int dim, int64_t length) {
  const Shape& shape = x.elements.shape;
  if (x.elements.dtype == DType::kFloat32) return x.elements;
  const Tensor& wide = steps.Temporary(DType::kFloat32, shape);
  if (!steps.running() || wide.element_count() == 0) return wide;
  const int64_t inner = shape.Product(dim + 1, 3);
  const int64_t used = length * inner;
  call.ForRanges(shape.Product(0, dim) * used, shape[3], [&](int64_t begin, int64_t end, int) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t row = i / used * shape[dim] * inner + i % used;
      x.WidenRow(row, wide.as<float>() + row * shape[3]);
    }
  });
  return wide;
}

// `args` has the settings that all three attention operators share. `dim` is that of the positions.
absl::Status Attend(Call& call, const auto& args, const Operand& query, const Operand& key,
                    const Operand& value, int dim) {
  PTERON_RETURN_IF_ERROR(query.Check("queries"));
  PTERON_RETURN_IF_ERROR(key.Check("keys"));
  PTERON_RETURN_IF_ERROR(value.Check("values"));
  const Shape& shape = query.elements.shape;
  const Shape& cache = key.elements.shape;
  PTERON_REQUIRE(value.elements.shape == cache && cache[0] == shape[0], "queries ", shape,
                 ", keys ", cache, " and values ", value.elements.shape, " do not fit");
  const int64_t count = shape[dim];
  const Tensor* const mask = args.attn_mask;
  if (mask) {
    PTERON_REQUIRE(!args.is_causal, "it cannot both be causal and have a mask");
    PTERON_REQUIRE(mask->shape == Shape({count, cache[dim]}), "the mask is ", mask->shape,
                   ", and must be ", Shape({count, cache[dim]}));
  } else {
    PTERON_REQUIRE(args.start_pos >= 0 && args.start_pos <= cache[dim] - count,
                   Counted(count, "position"), " from ", args.start_pos,
                   " on would not fit a cache of ", cache[dim]);
  }
  const int64_t length = mask ? cache[dim] : args.start_pos + count;

  Steps steps(call);
  const auto readable = [&](const Operand& x) -> const Tensor& {
    return x.elements.dtype == DType::kFloat16 ? x.elements : Widened(call, steps, x, dim, length);
  };
  const Integers dims = dim == 1 ? kPositionsFirst : kHeadsFirst;
  const Args<native::WindowedAttention> attention{
      .queries = Widened(call, steps, query, dim, count),
      .keys = readable(key),
      .values = readable(value),
      .mask = mask ? &steps.View(*mask, {1, 1, count, length}) : nullptr,
      .scale = args.scale ? args.scale->real() : 1 / std::sqrt(static_cast<double>(shape[3])),
      .zero_nan_rows = false,
      .query_dims = dims,
      .key_dims = dims,
      .value_dims = dims,
      .result_dims = dims,
      .start = mask ? 0 : args.start_pos,
      .length = length,
      .after = args.is_causal ? 0 : -1};
  if (call.output().dtype == DType::kFloat32) {
    steps.Write(native::kWindowedAttention, attention);
  } else {
    steps.Store(steps.Make(native::kWindowedAttention, attention, DType::kFloat32, 4));
  }
  return steps.Finish();
}

absl::Status AttendToFloats(Call& call, const auto& args, const Tensor& key, const Tensor& value) {
  return Attend(call, args, {args.query, nullptr, nullptr}, {key, nullptr, nullptr},
                {value, nullptr, nullptr}, 1);
}

absl::Status AttendToBytes(Call& call, const Args<llama::CustomQuantizedSdpa>& args) {
  return Attend(call, args, {args.query, args.q_zero_points, args.q_scales},
                {args.key, args.k_zero_points, args.k_scales},
                {args.value, args.v_zero_points, args.v_scales}, args.is_seq_at_dim_2 ? 2 : 1);
}

absl::Status UpdateAndAttend(Call& call, const Args<llama::SdpaWithKvCache>& args) {
  PTERON_RETURN_IF_ERROR(WriteRows(call, args.key, args.key_cache, args.start_pos));
  PTERON_RETURN_IF_ERROR(WriteRows(call, args.value, args.value_cache, args.start_pos));
  return AttendToFloats(call, args, args.key_cache, args.value_cache);
}

absl::Status DeltaRule(Call& call, const Args<llama::DeltaRule>& args) {
  Steps steps(call);
  const auto by_token = [&](const Tensor& x) -> const Tensor& {
    Shape shape = x.shape;
    if (shape.rank() == 3) shape.push_back(1);
    return steps.Permute(steps.View(x, shape), Shape(kPositionsFirst));
  };
  const Tensor& queries = by_token(args.query);
  const Tensor& values = by_token(args.value);
  const Args<native::LinearAttention> rule{.queries = queries,
                                           .keys = by_token(args.key),
                                           .values = values,
                                           .state = &args.initial_state,
                                           .decay = &steps.Map(aten::kLog, {by_token(args.decay)}),
                                           .rate = &by_token(args.beta),
                                           .scale = 1};
  const Tensor& result = steps.MakeAndWrite(native::kLinearAttention, rule, DType::kFloat32, 4, 1);
  steps.Write(aten::kPermuteCopy, {result, kPositionsFirst});
  return steps.Finish();
}

absl::Status Hadamard(Call& call, const Args<llama::FastHadamardTransform>& args) {
  const Tensor& x = args.mat;
  PTERON_REQUIRE(IsFloating(x.dtype) && x.rank() > 0, "cannot transform ", x.dtype, x.shape);
  const int64_t width = x.shape.back();
  if ((width & (width - 1)) != 0)
    return Unsupported("the transform's size must be a power of two, not ", width);
  if (call.planning())
    return call.Declare(x.dtype, x.shape, {.per_thread = width * int64_t{sizeof(float)}});
  const auto scale = static_cast<float>(1 / std::sqrt(static_cast<double>(width)));
  call.ForRanges(x.element_count() / width, 8 * width, [&](int64_t begin, int64_t end, int slot) {
    auto* const row = call.thread_scratch<float>(slot);
    for (int64_t at = begin * width; at < end * width; at += width) {
      CastElements(x.dtype, x.at(at), DType::kFloat32, row, width);
      for (int64_t half = 1; half < width; half *= 2) {
        for (float* pair = row; pair < row + width; pair += 2 * half) {
          for (int64_t i = 0; i < half; ++i) {
            const float other = pair[half + i];
            pair[half + i] = pair[i] - other;
            pair[i] += other;
          }
        }
      }
      for (int64_t i = 0; i < width; ++i) row[i] *= scale;
      CastElements(DType::kFloat32, row, x.dtype, call.output().at(at), width);
    }
  });
  return absl::OkStatus();
}

constexpr Kernel kLanguageKernels[] = {
    PTERON_KERNEL(llama::kUpdateCache, UpdateCache(call, args)),
    PTERON_KERNEL(llama::kUpdateCacheWithIndices, UpdateAtIndices(call, args)),
    PTERON_KERNEL(llama::kCustomSdpa, AttendToFloats(call, args, args.key, args.value)),
    PTERON_KERNEL(llama::kCustomQuantizedSdpa, AttendToBytes(call, args)),
    PTERON_KERNEL(llama::kSdpaWithKvCache, UpdateAndAttend(call, args)),
    PTERON_KERNEL(llama::kGatedDeltaRule, DeltaRule(call, args)),
    PTERON_KERNEL(llama::kChannelwiseGatedDeltaRule, DeltaRule(call, args)),
    PTERON_KERNEL(llama::kFastHadamardTransform, Hadamard(call, args)),
};

constexpr auto kLanguageParts =
    NamesOf(aten::kLog, aten::kPermuteCopy, aten::kToCopy, native::kLinearAttention,
            native::kWindowedAttention, native::kWriteCache);

}  // namespace

KernelList LanguageKernels() { return {kLinked<kLanguageKernels>, kLanguageParts}; }

}  // namespace pteron::kernels
