// Operators that choose elements by their values.
//
// A kernel's output shape never depends on data. Where a result's size does, one kernel counts, the
// plan reads that count, and a second kernel or a slice takes it as an argument.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/cast.h"
#include "kernels/core/strided.h"
#include "kernels/core/table.h"
#include "kernels/core/transpose.h"
#include "kernels/simd/reduce_rows.h"
#include "ops/index.h"
#include "ops/native.h"

namespace pteron::kernels {
namespace {

// An element's rank among all values of its dtype, as an unsigned number. NaN is the largest.
struct Ranked {
  uint64_t key;
  int64_t index;

  bool operator<(const Ranked& other) const {
    return key != other.key ? key < other.key : index < other.index;
  }
};

uint64_t KeyOf(const Tensor& x, int64_t at) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if (x.dtype == DType::kUInt64) return x.as<uint64_t>()[at];
  if (!IsFloating(x.dtype))
    return static_cast<uint64_t>(LoadAs<int64_t>(x.dtype, x.data, at)) ^ kSign;
  const double value =
      x.dtype == DType::kFloat32 ? x.as<float>()[at] : LoadAs<double>(x.dtype, x.data, at);
  if (std::isnan(value)) return ~uint64_t{0};
  const auto bits = std::bit_cast<uint64_t>(value + 0.0);  // the sum turns -0 into 0
  return (bits & kSign) != 0 ? ~bits : bits | kSign;
}

// Rows up to this long do not fill a vector, and are better taken side by side.
constexpr int64_t kShortSearch = 8;
constexpr int64_t kSearchesAtOnce = 256;

void FindFloats(const float* in, const Around& around, bool largest, int64_t begin, int64_t end,
                int64_t* out) {
  const int64_t size = around.size;
  for (int64_t line = begin, count = 1; line < end; line += count) {
    if (around.inner > 1) {
      count = std::min(end - line, around.inner - line % around.inner);
      simd::FindInColumns(largest, in + around.StartOf(line), size, around.inner, count,
                          out + line);
    } else if (size > kShortSearch) {
      out[line] = simd::FindInRow(largest, in + line * size, size);
    } else {
      alignas(64) float columns[kShortSearch * kSearchesAtOnce];
      count = std::min(end - line, kSearchesAtOnce);
      Transpose32(in + line * size, size, count, size, columns, count);
      simd::FindInColumns(largest, columns, size, count, count, out + line);
    }
  }
}

// The position in its line of the first element with the least key(offset).
int64_t FindLeastKey(const Around& around, int64_t line, auto key) {
  int64_t at = around.StartOf(line);
  int64_t found = 0;
  auto least = key(at);
  for (int64_t i = 1; i < around.size; ++i) {
    const auto own = key(at += around.inner);
    found = own < least ? i : found;
    least = std::min(least, own);
  }
  return found;
}

int64_t FindAny(const Tensor& x, const Around& around, bool largest, int64_t line) {
  if (x.dtype == DType::kInt64) {
    return FindLeastKey(around, line, [in = x.as<int64_t>(), flip = largest ? -1 : 0](int64_t at) {
      return in[at] ^ flip;
    });
  }
  return FindLeastKey(around, line, [&, has_nans = IsFloating(x.dtype)](int64_t at) {
    const uint64_t key = KeyOf(x, at);
    // NaN wins either way.
    return largest || (has_nans && ~key == 0) ? ~key : key;
  });
}

// The first position of the largest or the smallest element. Without a dimension, it is the
// position in the flat tensor.
template <bool kLargest>
absl::Status ArgExtreme(Call& call, const Args<aten::ArgExtreme>& args) {
  const Tensor& x = args.self;
  PTERON_ASSIGN_OR_RETURN(const int dim, ResolveDim(args.dim.value_or(0), std::max(x.rank(), 1)));
  const Around around(args.dim ? x.shape : Shape{x.element_count()}, dim);
  PTERON_REQUIRE(around.size > 0, "dimension ", dim, " is empty");
  if (call.planning()) {
    Shape shape;
    for (int d = 0; d < x.rank(); ++d) {
      const bool reduces = d == dim || !args.dim;
      if (!reduces || args.keepdim) shape.push_back(reduces ? 1 : x.shape[d]);
    }
    return call.Declare(DType::kInt64, shape);
  }
  auto* const out = call.output().as<int64_t>();
  const bool by_vectors = x.dtype == DType::kFloat32 && around.size <= simd::kMostRowsToSearch;
  call.ForRanges(around.lines(), around.size * (by_vectors ? 1 : 4),
                 [&](int64_t begin, int64_t end, int) {
                   if (by_vectors)
                     return FindFloats(x.as<float>(), around, kLargest, begin, end, out);
                   for (int64_t line = begin; line < end; ++line)
                     out[line] = FindAny(x, around, kLargest, line);
                 });
  return absl::OkStatus();
}

// Fills `best` in order, from the line of `x` that begins at `start`.
void FindBest(const Tensor& x, const Around& around, int64_t start, bool largest,
              std::span<Ranked> best) {
  if (best.empty()) return;
  const auto place = [&](int64_t i) { return start + i * around.inner; };
  const auto ranked = [&](int64_t i) {
    const uint64_t key = KeyOf(x, place(i));
    return Ranked{largest ? ~key : key, i};
  };
  int64_t i = 0;
  for (Ranked& each : best) each = ranked(i++);
  std::make_heap(best.begin(), best.end());
  for (; i < around.size; ++i) {
    // Most lose to the worst so far, which one comparison shows.
    if (x.dtype == DType::kFloat32) {
      const float sign = largest ? 1 : -1;
      const float worst = sign * x.as<float>()[place(best[0].index)];
      while (i < around.size && sign * x.as<float>()[place(i)] <= worst) ++i;
      if (i == around.size) break;
    }
    const Ranked candidate = ranked(i);
    if (!(candidate < best[0])) continue;
    std::pop_heap(best.begin(), best.end());
    best.back() = candidate;
    std::push_heap(best.begin(), best.end());
  }
  std::sort_heap(best.begin(), best.end());
}

// Gives values and indices, always sorted; ties keep their order.
absl::Status TopK(Call& call, const Args<aten::Topk>& args) {
  const Tensor& x = args.self;
  const int64_t k = args.k;
  PTERON_ASSIGN_OR_RETURN(const int dim, ResolveDim(args.dim, x.rank()));
  const Around from(x.shape, dim);
  PTERON_REQUIRE(k >= 0 && k <= from.size, "cannot take the top ", k, " of ", from.size);
  Shape shape = x.shape;
  shape[dim] = k;
  if (call.planning()) {
    PTERON_RETURN_IF_ERROR(call.DeclareOutput(1, DType::kInt64, shape));
    return call.Declare(x.dtype, shape, {.per_thread = k * int64_t{sizeof(Ranked)}});
  }
  const Around to(shape, dim);
  call.ForRanges(from.lines(), from.size * 16, [&](int64_t begin, int64_t end, int slot) {
    auto* const order = call.thread_scratch<Ranked>(slot);
    for (int64_t line = begin; line < end; ++line) {
      const int64_t start = from.StartOf(line);
      FindBest(x, from, start, args.largest, {order, order + k});
      for (int64_t i = 0, at = to.StartOf(line); i < k; ++i, at += to.inner) {
        std::memcpy(call.output(0).at(at), x.at(start + order[i].index * from.inner),
                    x.element_size());
        call.output(1).as<int64_t>()[at] = order[i].index;
      }
    }
  });
  return absl::OkStatus();
}

// Gives [size, rank]: the coordinates of the elements that are not zero.
absl::Status NonZero(Call& call, const Args<aten::NonzeroStatic>& args) {
  const Tensor& x = args.self;
  const int64_t count = args.size;
  if (call.planning()) return call.Declare(DType::kInt64, {count, x.rank()});
  auto* const out = call.output().as<int64_t>();
  int64_t found = 0;
  for (int64_t i = 0, total = x.element_count(); i < total && found < count; ++i) {
    if (x.dtype == DType::kBool ? x.as<uint8_t>()[i] == 0
                                : LoadAs<double>(x.dtype, x.data, i) == 0) {
      continue;
    }
    int64_t rest = i;
    for (int dim = x.rank() - 1; dim >= 0; rest /= x.shape[dim--]) {
      out[found * x.rank() + dim] = rest % x.shape[dim];
    }
    ++found;
  }
  std::fill(out + found * x.rank(), out + count * x.rank(), args.fill_value);
  return absl::OkStatus();
}

struct Box {
  float low[2];
  float high[2];

  Box(const float* numbers, bool centred) {
    for (int axis = 0; axis < 2; ++axis) {
      const float a = numbers[axis];
      const float b = numbers[axis + 2];
      low[axis] = centred ? a - b / 2 : std::min(a, b);
      high[axis] = centred ? a + b / 2 : std::max(a, b);
    }
  }
  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  float IntersectionOverUnion(const Box& other) const {
    float shared = 1;
    for (int axis = 0; axis < 2; ++axis) {
      shared *= std::max(
          std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]), 0.0F);
    }
    return shared > 0 ? shared / (area() + other.area() - shared) : 0;
  }
};

absl::Status NonMaxSuppression(Call& call, const Args<native::NonMaxSuppression>& args) {
  const Tensor& boxes = args.boxes;
  const Tensor& scores = args.scores;
  PTERON_REQUIRE(scores.rank() == 3 && boxes.shape == Shape({scores.shape[0], scores.shape[2], 4}),
                 "boxes of shape ", boxes.shape, " do not go with scores of shape ", scores.shape);
  PTERON_REQUIRE(args.overlap_limit.element_count() == 1 &&
                     (!args.score_limit || args.score_limit->element_count() == 1),
                 "each threshold must be a single number");
  const int64_t classes = scores.shape[1];
  const int64_t count = scores.shape[2];
  const int64_t most = std::clamp<int64_t>(args.most_per_class, 0, count);
  if (call.planning()) {
    PTERON_RETURN_IF_ERROR(call.DeclareOutput(1, DType::kInt64, {}));
    return call.Declare(DType::kInt64, {scores.shape[0] * classes * most, 3},
                        {.shared = count * int64_t{sizeof(Ranked)}});
  }
  auto* const order = call.shared_scratch<Ranked>();
  auto* const rows = call.output().as<int64_t>();
  int64_t filled = 0;
  for (int64_t list = 0; most > 0 && list < scores.shape[0] * classes; ++list) {
    int64_t candidates = 0;
    for (int64_t i = 0, at = list * count; i < count; ++i, ++at) {
      if (args.score_limit && !(scores.as<float>()[at] > *FloatsOf(args.score_limit))) continue;
      order[candidates++] = {~KeyOf(scores, at), i};
    }
    std::sort(order, order + candidates);
    const auto box = [&](int64_t i) {
      return Box(boxes.as<float>() + (list / classes * count + i) * 4, args.centred);
    };
    for (int64_t i = 0, first = filled; i < candidates && filled - first < most; ++i) {
      const Box candidate = box(order[i].index);
      bool overlaps = false;
      for (int64_t kept = first; kept < filled && !overlaps; ++kept) {
        overlaps = candidate.IntersectionOverUnion(box(rows[kept * 3 + 2])) >
                   *args.overlap_limit.as<float>();
      }
      if (!overlaps)
        std::ranges::copy(std::array{list / classes, list % classes, order[i].index},
                          rows + 3 * filled++);
    }
  }
  std::fill(rows + filled * 3, rows + call.output().element_count(), 0);
  *call.output(1).as<int64_t>() = filled;
  return absl::OkStatus();
}

constexpr Kernel kSelectKernels[] = {
    PTERON_KERNEL(aten::kArgmax, ArgExtreme<true>(call, args)),
    PTERON_KERNEL(aten::kArgmin, ArgExtreme<false>(call, args)),
    PTERON_KERNEL(aten::kTopk, TopK(call, args)),
    PTERON_KERNEL(aten::kNonzeroStatic, NonZero(call, args)),
    PTERON_KERNEL(native::kNonMaxSuppression, NonMaxSuppression(call, args)),
};

}  // namespace

KernelList SelectKernels() { return {kLinked<kSelectKernels>}; }

}  // namespace pteron::kernels
