#include "kernels/aten/join_rows.h"

#include "base/cast.h"
#include "kernels/core/strided.h"
#include "kernels/simd/copy_rows.h"

namespace pteron::kernels {
namespace {

// Of the output. It stays in the first cache until every part has been put in.
constexpr int64_t kJoinedAtOnce = 4096;

void PlacePart(const Call& call, const Tensor& part, int64_t rows, int64_t offset, int64_t width) {
  const Tensor& out = call.output();
  const int64_t run = part.element_count() / rows;
  if (part.dtype == out.dtype) {
    return StridedCopy{out.element_size(), {rows, run},    part.at(0),
                       {run, 1},           out.at(offset), {width, 1}}
        .Run(&call);
  }
  for (int64_t i = 0; i < rows; ++i)
    CastElements(part.dtype, part.at(i * run), out.dtype, out.at(i * width + offset), run);
}

void JoinShortRows(const Call& call, std::span<Tensor* const> parts, int64_t rows, int64_t width) {
  const Tensor& out = call.output();
  const int64_t size = out.element_size();
  call.ForRanges(rows, width, [&](int64_t begin, int64_t end, int) {
    for (int64_t count = kJoinedAtOnce / width; begin < end; begin += count) {
      std::byte* target = out.at(begin * width);
      for (const Tensor* part : parts) {
        const int64_t run = part->element_count() / rows;
        if (run == 0) continue;
        simd::CopyRows(part->at(begin * run), run * size, target, width * size,
                       std::min(count, end - begin), run * size);
        target += run * size;
      }
    }
  });
}

}  // namespace

void JoinRows(const Call& call, std::span<Tensor* const> parts, int64_t rows) {
  const Tensor& out = call.output();
  const int64_t width = out.element_count() / rows;
  const int64_t size = out.element_size();
  const bool are_alike =
      std::ranges::all_of(parts, [&](const Tensor* part) { return part->dtype == out.dtype; });
  if (are_alike && width == 2 && parts.size() == 2 && parts[0]->element_count() == rows &&
      (size == 1 || size == 4)) {
    return call.ForRanges(rows, width, [&](int64_t begin, int64_t end, int) {
      simd::PairElements(parts[0]->at(begin), parts[1]->at(begin), size, end - begin,
                         out.at(2 * begin));
    });
  }
  if (are_alike && width > std::ssize(parts) && width <= kJoinedAtOnce)
    return JoinShortRows(call, parts, rows, width);
  int64_t offset = 0;
  for (const Tensor* part : parts) {
    if (part->element_count() > 0) PlacePart(call, *part, rows, offset, width);
    offset += part->element_count() / rows;
  }
}

}  // namespace pteron::kernels
