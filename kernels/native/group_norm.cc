// Group normalisation of channels-last tensors. The moments are taken for fixed blocks of pixels,
// and joined in float64.
#include <cmath>

#include "base/arithmetic.h"
#include "kernels/core/table.h"
#include "kernels/simd/column_norm.h"
#include "kernels/simd/simd.h"
#include "ops/native.h"

namespace pteron::kernels {
namespace {

constexpr int64_t kPixelsPerBlock = 128;

class GroupNormalizer {
 public:
  GroupNormalizer(const Call& call, const Args<native::GroupNorm>& args)
      : call_(call),
        args_(args),
        images_(args.input.shape[0]),
        pixels_(args.input.shape.Product(1, args.input.rank() - 1)),
        channels_(args.input.shape.back()),
        blocks_(CeilDiv(pixels_, kPixelsPerBlock)) {}

  int64_t scratch_bytes() const { return images_ * floats_per_image() * 4; }

  void Run(Activation activation) const {
    ForEachBlock([&](int64_t image, int64_t block, int64_t at) {
      float* const moments = MomentsOf(image, block);
      simd::ColumnMoments(args_.input.as<float>() + at, PixelsOf(block), channels_, moments,
                          moments + channels_);
    });
    call_.ForRanges(images_ * args_.groups, blocks_ * channels_ / args_.groups * 8,
                    [&](int64_t begin, int64_t end, int) {
                      for (int64_t i = begin; i < end; ++i)
                        Join(i / args_.groups, i % args_.groups);
                    });
    ForEachBlock([&](int64_t image, int64_t block, int64_t at) {
      const float* const map = MapOf(image);
      float* const out = call_.output().as<float>() + at;
      simd::MapColumns(args_.input.as<float>() + at, PixelsOf(block), channels_,
                       {map, map + channels_, map + 2 * channels_}, out);
      if (activation.kind != Activation::Kind::kNone)
        simd::Activate(activation, out, out, PixelsOf(block) * channels_);
    });
  }

 private:
  // An image's scratch space has its ColumnMap, and then the means and squares of each block.
  int64_t floats_per_image() const { return (3 + 2 * blocks_) * channels_; }
  float* MapOf(int64_t image) const {
    return call_.shared_scratch<float>() + image * floats_per_image();
  }
  float* MomentsOf(int64_t image, int64_t block) const {
    return MapOf(image) + (3 + 2 * block) * channels_;
  }
  int64_t PixelsOf(int64_t block) const {
    return std::min(kPixelsPerBlock, pixels_ - block * kPixelsPerBlock);
  }

  // Calls visit(image, block, its first element).
  void ForEachBlock(absl::FunctionRef<void(int64_t, int64_t, int64_t)> visit) const {
    call_.ForRanges(images_ * blocks_, PixelsOf(0) * channels_,
                    [&](int64_t begin, int64_t end, int) {
                      for (int64_t i = begin; i < end; ++i) {
                        visit(i / blocks_, i % blocks_,
                              (i / blocks_ * pixels_ + i % blocks_ * kPixelsPerBlock) * channels_);
                      }
                    });
  }

  void Join(int64_t image, int64_t group) const {
    const int64_t size = channels_ / args_.groups;
    const auto mean_of = [&](auto term) {
      double total = 0;
      for (int64_t block = 0; block < blocks_; ++block) {
        const float* const means = MomentsOf(image, block) + group * size;
        for (int64_t c = 0; c < size; ++c)
          total += term(static_cast<double>(PixelsOf(block)), means[c], means[channels_ + c]);
      }
      return total / static_cast<double>(pixels_ * size);
    };
    const double mean = mean_of([](double count, double own, double) { return count * own; });
    const double variance = mean_of([&](double count, double own, double squares) {
      return squares + count * (own - mean) * (own - mean);
    });
    const double scale = 1 / std::sqrt(variance + args_.epsilon.real());
    float* const map = MapOf(image);
    for (int64_t c = group * size; c < (group + 1) * size; ++c) {
      map[c] = static_cast<float>(mean);
      map[channels_ + c] =
          static_cast<float>(args_.weight ? scale * FloatsOf(args_.weight)[c] : scale);
      map[2 * channels_ + c] = args_.bias ? FloatsOf(args_.bias)[c] : 0;
    }
  }

  const Call& call_;
  const Args<native::GroupNorm>& args_;
  int64_t images_;
  int64_t pixels_;  // of an image
  int64_t channels_;
  int64_t blocks_;  // of an image
};

absl::Status GroupNorm(Call& call, const Args<native::GroupNorm>& args) {
  PTERON_ASSIGN_OR_RETURN(const Activation activation, Activation::FromList(args.activation));
  const Shape& shape = args.input.shape;
  PTERON_REQUIRE(shape.rank() >= 2 && args.groups > 0 && shape.back() % args.groups == 0,
                 "an input of shape ", shape, " cannot have ", Counted(args.groups, "group"));
  for (const Tensor* parameter : {args.weight, args.bias}) {
    PTERON_REQUIRE(parameter == nullptr || parameter->shape == Shape({shape.back()}),
                   "parameters of shape ", parameter->shape, " do not fit an input of shape ",
                   shape);
  }
  const GroupNormalizer normalizer(call, args);
  if (call.planning())
    return call.Declare(DType::kFloat32, shape,
                        {shape.element_count() == 0 ? 0 : normalizer.scratch_bytes()});
  normalizer.Run(activation);
  return absl::OkStatus();
}

constexpr Kernel kGroupNormKernels[] = {PTERON_KERNEL(native::kGroupNorm, GroupNorm(call, args))};

}  // namespace

KernelList GroupNormKernels() { return {kLinked<kGroupNormKernels>}; }

}  // namespace pteron::kernels
