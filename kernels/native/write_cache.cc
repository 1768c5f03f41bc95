// Writing a run of positions into a cache.
#include <cstring>

#include "base/cast.h"
#include "kernels/core/strided.h"
#include "kernels/core/table.h"
#include "kernels/simd/half_rows.h"
#include "ops/transformer.h"

namespace pteron::kernels {
namespace {

using CacheArgs = Args<native::WriteCache>;

absl::Status CheckStart(const CacheArgs& args, int dim, int64_t start) {
  const int64_t count = args.rows.shape[dim];
  PTERON_REQUIRE(start >= 0 && start <= args.cache.shape[dim] && start + count <= args.length,
                 Counted(count, "position"), " from ", start, " on would not fit a cache of ",
                 args.cache.shape[dim] == args.length
                     ? Text(args.length)
                     : Text(args.cache.shape[dim], " that grows to ", args.length));
  return absl::OkStatus();
}

absl::Status Plan(Call& call, const CacheArgs& args, int dim, int batch_dim) {
  const Tensor& cache = args.cache;
  Shape shape = cache.shape;
  shape[dim] = args.rows.rank() == cache.rank() ? args.rows.shape[dim] : -1;
  const bool narrows = cache.dtype == DType::kFloat16 && args.rows.dtype == DType::kFloat32;
  PTERON_REQUIRE(args.rows.shape == shape && (args.rows.dtype == cache.dtype || narrows),
                 args.rows.dtype, args.rows.shape, " does not fit a cache of ", cache.dtype,
                 cache.shape);
  PTERON_REQUIRE(args.length >= cache.shape[dim], "a cache of ", cache.shape[dim],
                 " cannot grow to ", args.length);
  PTERON_REQUIRE(args.start >= -kMaxTensorBytes && args.start <= kMaxTensorBytes,
                 "there is no position ", args.start);
  if (args.starts) {
    PTERON_REQUIRE(batch_dim != dim && args.starts->element_count() == shape[batch_dim],
                   "it has starts of shape ", args.starts->shape, " for a cache of ", cache.shape);
  } else {
    PTERON_RETURN_IF_ERROR(CheckStart(args, dim, args.start));
  }
  shape[dim] = args.length;
  return call.Declare(cache.dtype, shape);
}

int64_t StartOf(const CacheArgs& args, int64_t batch) {
  if (!args.starts) return args.start;
  return args.start + std::clamp(LoadAs<int64_t>(args.starts->dtype, args.starts->data, batch),
                                 -4 * kMaxTensorBytes, 4 * kMaxTensorBytes);
}

// Whatever is not written afterwards: the old positions, and zeros.
void Lengthen(const Call& call, const Tensor& cache, int dim, bool is_filled) {
  const Tensor& out = call.output();
  const int64_t outer = out.shape.Product(0, dim);
  const int64_t before = cache.byte_size() / outer;
  const int64_t after = out.byte_size() / outer;
  if (out.data != cache.data && before > 0) {
    // In pieces, since there may be just one run.
    call.ForRanges(cache.byte_size(), 1, [&](int64_t begin, int64_t end, int) {
      for (int64_t size = 0; begin < end; begin += size) {
        size = std::min(end - begin, before - begin % before);
        std::memcpy(out.as<std::byte>() + begin / before * after + begin % before,
                    cache.as<std::byte>() + begin, size);
      }
    });
  }
  for (int64_t i = 0; !is_filled && after > before && i < outer; ++i)
    std::memset(out.as<std::byte>() + i * after + before, 0, after - before);
}

absl::Status WriteCache(Call& call, const CacheArgs& args) {
  const Tensor& rows = args.rows;
  PTERON_ASSIGN_OR_RETURN(const int dim, ResolveDim(args.dim, args.cache.rank()));
  PTERON_ASSIGN_OR_RETURN(const int batch_dim, ResolveDim(args.batch_dim, args.cache.rank()));
  PTERON_REQUIRE(args.cache.rank() > 0, "the cache is a scalar");
  if (call.planning()) return Plan(call, args, dim, batch_dim);

  const Tensor& out = call.output();
  const int64_t count = rows.shape[dim];
  const int64_t batches = args.starts ? rows.shape[batch_dim] : 1;
  bool is_filled = true;
  for (int64_t batch = 0; batch < batches; ++batch) {
    PTERON_RETURN_IF_ERROR(CheckStart(args, dim, StartOf(args, batch)));
    is_filled = is_filled && StartOf(args, batch) + count == args.length;
  }
  Lengthen(call, args.cache, dim, is_filled);

  // A run is what stays consecutive: all the positions, unless the batches lie within each.
  const int64_t inner = rows.shape.Product(dim + 1, rows.rank());
  const int64_t per_batch = rows.shape.Product(batch_dim + 1, rows.rank());
  const int64_t run = batches > 1 && batch_dim > dim ? per_batch : count * inner;
  for (int64_t at = 0; at < rows.element_count(); at += run) {
    const int64_t start = StartOf(args, at / per_batch % batches);
    const int64_t to = (at / (count * inner) * args.length + start) * inner + at % (count * inner);
    if (rows.dtype == out.dtype) {
      CastElements(rows.dtype, rows.at(at), out.dtype, out.at(to), run);
    } else {
      simd::RoundToFloat16(rows.as<float>() + at, out.at(to), run);
    }
  }
  return absl::OkStatus();
}

constexpr Kernel kWriteCacheKernels[] = {
    PTERON_KERNEL(native::kWriteCache, WriteCache(call, args))};

}  // namespace

KernelList WriteCacheKernels() { return {kLinked<kWriteCacheKernels>}; }

}  // namespace pteron::kernels
