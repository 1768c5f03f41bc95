// Reductions and running totals.
#include <cmath>
#include <limits>

#include "base/arithmetic.h"
#include "base/cast.h"
#include "kernels/aten/reduce_floats.h"
#include "kernels/core/elementwise.h"
#include "kernels/core/strided.h"
#include "kernels/core/table.h"
#include "ops/reduce.h"

namespace pteron::kernels {
namespace {

constexpr int64_t kChunk = 256;

enum class Op { kSum, kMean, kProduct, kMax, kMin };

template <Op kOp, typename T>
T Combine(T a, T b) {
  if constexpr (kOp == Op::kMax || kOp == Op::kMin) {
    const bool keeps = kOp == Op::kMax ? a >= b : a <= b;
    if constexpr (std::is_floating_point_v<T>) return keeps || std::isnan(a) ? a : b;
    return keeps ? a : b;
  } else {
    return static_cast<T>(kOp == Op::kProduct ? Wrapping(a) * Wrapping(b)
                                              : Wrapping(a) + Wrapping(b));
  }
}

// The result over no elements.
template <Op kOp, typename T>
T Identity(DType dtype) {
  if constexpr (kOp != Op::kMax && kOp != Op::kMin) {
    return kOp == Op::kProduct ? 1 : 0;
  } else if constexpr (std::is_floating_point_v<T>) {
    return (kOp == Op::kMax ? -1 : 1) * std::numeric_limits<T>::infinity();
  } else if constexpr (std::is_unsigned_v<T>) {
    return kOp == Op::kMax ? 0 : std::numeric_limits<T>::max();
  } else {
    return kOp == Op::kMax ? LimitsOf(dtype).min : LimitsOf(dtype).max;
  }
}

// Floats are reduced as double, so that the length of a sum does not show in its error.
template <typename Visitor>
void WithAccumulator(DType dtype, Visitor visit) {
  if (IsFloating(dtype)) return visit(double{});
  if (dtype == DType::kUInt64) return visit(uint64_t{});
  visit(int64_t{});
}

template <Op kOp, typename T>
class Reduction {
 public:
  Reduction(const Tensor& x, const Tensor& out, const Walk& kept, const Walk& reduced)
      : x_(x), out_(out), kept_(kept), reduced_(reduced), count_(reduced.sizes.element_count()) {}

  void Run(const Call& call) const {
    const int64_t width = kept_.sizes.back();
    if (kept_.strides.back() != 1 || width < 8) {
      return call.ForRanges(out_.element_count(), count_ + 16,
                            [&](int64_t begin, int64_t end, int) {
                              for (int64_t i = begin; i < end; ++i) ReduceOne(i);
                            });
    }
    const int64_t chunks = CeilDiv(width, kChunk);
    call.ForRanges(out_.element_count() / width * chunks, count_ * std::min(width, kChunk),
                   [&](int64_t begin, int64_t end, int) {
                     for (int64_t task = begin; task < end; ++task) {
                       const int64_t column = task % chunks * kChunk;
                       ReduceNeighbours(task / chunks * width + column,
                                        std::min(kChunk, width - column));
                     }
                   });
  }

 private:
  void ReduceOne(int64_t index) const {
    constexpr int64_t kPartials = 8;
    T partials[kPartials];
    std::fill_n(partials, kPartials, Identity<kOp, T>(out_.dtype));

    const bool dense = reduced_.sizes.rank() == 1 && reduced_.strides[0] == 1;
    int64_t gathered[kChunk];
    T values[kChunk];
    for (int64_t first = 0; first < count_; first += kChunk) {
      const int64_t n = std::min(kChunk, count_ - first);
      const std::byte* const start = x_.at(kept_.OffsetOf(index));
      auto* const buffer = reinterpret_cast<std::byte*>(gathered);
      if (!dense) GatherRange(reduced_, x_.element_size(), start, first, n, buffer);
      CastElements(x_.dtype, dense ? start + first * x_.element_size() : buffer, kDTypeOf<T>,
                   values, n);
      int64_t i = 0;
      for (; i + kPartials <= n; i += kPartials) {
        for (int p = 0; p < kPartials; ++p) partials[p] = Combine<kOp>(partials[p], values[i + p]);
      }
      for (; i < n; ++i) partials[0] = Combine<kOp>(partials[0], values[i]);
    }
    for (int p = 1; p < kPartials; ++p) partials[0] = Combine<kOp>(partials[0], partials[p]);
    Store(partials, index, 1);
  }

  // For outputs whose inputs lie side by side.
  void ReduceNeighbours(int64_t index, int64_t n) const {
    T results[kChunk];
    T values[kChunk];
    std::fill_n(results, n, Identity<kOp, T>(out_.dtype));
    const int64_t start = kept_.OffsetOf(index);
    for (int64_t r = 0; r < count_; ++r) {
      const int64_t at =
          start + (reduced_.sizes.rank() == 1 ? r * reduced_.strides[0] : reduced_.OffsetOf(r));
      if (std::is_floating_point_v<T> && x_.dtype == DType::kFloat32) {
        const float* const row = x_.as<float>() + at;
        for (int64_t i = 0; i < n; ++i)
          results[i] = Combine<kOp>(results[i], static_cast<T>(row[i]));
      } else {
        CastElements(x_.dtype, x_.at(at), kDTypeOf<T>, values, n);
        for (int64_t i = 0; i < n; ++i) results[i] = Combine<kOp>(results[i], values[i]);
      }
    }
    Store(results, index, n);
  }

  void Store(T* results, int64_t index, int64_t n) const {
    if (kOp == Op::kMean && (count_ > 0 || std::is_floating_point_v<T>)) {
      for (int64_t i = 0; i < n; ++i) results[i] /= static_cast<T>(count_);
    }
    CastElements(kDTypeOf<T>, results, out_.dtype, out_.at(index), n);
  }

  const Tensor& x_;
  const Tensor& out_;
  Walk kept_;
  Walk reduced_;
  int64_t count_;
};

// No dims means all of them.
template <Op kOp>
absl::Status Reduce(Call& call, const Tensor& x, std::optional<Integers> dims, bool keep_dims) {
  PTERON_ASSIGN_OR_RETURN(uint32_t chosen, ResolveDims(dims.value_or(Integers()), x.rank()));
  if (chosen == 0) chosen = ~0U;
  const Shape strides = x.shape.Strides();
  Shape shape;
  Walk kept;
  Walk reduced;
  for (int dim = 0; dim < x.rank(); ++dim) {
    const bool reduces = (chosen >> dim & 1) != 0;
    (reduces ? reduced : kept).sizes.push_back(x.shape[dim]);
    (reduces ? reduced : kept).strides.push_back(strides[dim]);
    if (!reduces || keep_dims) shape.push_back(reduces ? 1 : x.shape[dim]);
  }
  const Tensor& out = call.output();
  reduced = reduced.Merged();
  const bool is_common = kOp != Op::kProduct && x.dtype == DType::kFloat32 &&
                         out.dtype == x.dtype && reduced.sizes.rank() == 1 && x.element_count() > 0;
  if (is_common) {
    using enum simd::Reducer;
    const int64_t size = reduced.sizes[0];
    const int64_t inner = reduced.strides[0];
    const FloatReduction common{kOp == Op::kMax ? kMax : (kOp == Op::kMin ? kMin : kSum),
                                kOp == Op::kMean, x.element_count() / (size * inner), size, inner};
    if (call.planning()) return call.Declare(out.dtype, shape, common.scratch());
    common.Run(call, x.as<float>(), out.as<float>());
    return absl::OkStatus();
  }
  if (call.planning()) return call.Declare(out.dtype, shape);
  WithAccumulator(out.dtype, [&]<typename T>(T) {
    Reduction<kOp, T>(x, out, kept.Merged(), reduced).Run(call);
  });
  return absl::OkStatus();
}

// Of `count` lines that lie side by side.
template <Op kOp, typename T>
void AccumulateLines(const Tensor& x, const Tensor& out, const Around& around, int64_t line,
                     int64_t count) {
  const int64_t start = around.StartOf(line);
  const int64_t end = start + around.size * around.inner;
  const T identity = Identity<kOp, T>(out.dtype);
  using Common = std::conditional_t<std::is_floating_point_v<T>, float, T>;
  if (x.dtype != kDTypeOf<Common> || out.dtype != x.dtype) {
    for (int64_t i = 0; i < count; ++i) {
      T total = identity;
      for (int64_t at = start + i; at < end; at += around.inner) {
        total = Combine<kOp>(total, LoadAs<T>(x.dtype, x.data, at));
        StoreAs(out.dtype, out.data, at, total);
      }
    }
    return;
  }
  const auto add = [in = x.as<Common>(), to = out.as<Common>()](T& total, int64_t at) {
    total = Combine<kOp>(total, T{in[at]});
    to[at] = static_cast<Common>(total);
  };
  if (count == 1) {
    T total = identity;
    for (int64_t at = start; at < end; at += around.inner) add(total, at);
    return;
  }
  T totals[kChunk];
  std::fill_n(totals, count, identity);
  for (int64_t at = start; at < end; at += around.inner) {
    for (int64_t i = 0; i < count; ++i) add(totals[i], at + i);
  }
}

template <Op kOp>
absl::Status Accumulate(Call& call, const Args<aten::Accumulation>& args) {
  const Tensor& x = args.self;
  const Tensor& out = call.output();
  PTERON_ASSIGN_OR_RETURN(const int dim, ResolveDim(args.dim, std::max(x.rank(), 1)));
  if (call.planning()) return call.Declare(out.dtype, x.shape);
  const Around around(x.shape, dim);
  WithAccumulator(out.dtype, [&]<typename T>(T) {
    call.ForRanges(around.lines(), around.size * 16, [&](int64_t begin, int64_t end, int) {
      for (int64_t line = begin, count = 0; line < end; line += count) {
        count = std::min({end - line, around.inner - line % around.inner, kChunk});
        AccumulateLines<kOp, T>(x, out, around, line, count);
      }
    });
  });
  return absl::OkStatus();
}

constexpr Kernel kReduceKernels[] = {
    PTERON_KERNEL(aten::kSum, Reduce<Op::kSum>(call, args.self, args.dim, args.keepdim)),
    PTERON_KERNEL(aten::kMean, Reduce<Op::kMean>(call, args.self, args.dim, args.keepdim)),
    PTERON_KERNEL(aten::kProdDim,
                  Reduce<Op::kProduct>(call, args.self, Integers(&args.dim, 1), args.keepdim)),
    PTERON_KERNEL(aten::kAmax, Reduce<Op::kMax>(call, args.self, args.dim, args.keepdim)),
    PTERON_KERNEL(aten::kAmin, Reduce<Op::kMin>(call, args.self, args.dim, args.keepdim)),
    PTERON_KERNEL(aten::kCumsum, Accumulate<Op::kSum>(call, args)),
    PTERON_KERNEL(aten::kCumprod, Accumulate<Op::kProduct>(call, args)),
};

}  // namespace

KernelList ReduceKernels() { return {kLinked<kReduceKernels>}; }

}  // namespace pteron::kernels
