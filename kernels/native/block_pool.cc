#include "kernels/native/block_pool.h"

#include "base/arithmetic.h"
#include "kernels/simd/window_rows.h"
#include "ops/definition.h"

namespace pteron::kernels {

absl::StatusOr<BlockPool> BlockPool::Over(const Shape& shape, Integers block) {
  PTERON_REQUIRE(shape.rank() == 3 || shape.rank() == 4, "a tensor of shape ", shape,
                 " is no line or image");
  const size_t axes = shape.rank() - 2;
  PTERON_ASSIGN_OR_RETURN(
      const Window window,
      Window::Over(shape, block, block, Integers(ops::kList<0, 0, 0, 0>).first(2 * axes),
                   Integers(ops::kList<1, 1>).first(axes), Window::Mode::kFloor));
  return BlockPool(window);
}

int64_t BlockPool::table_bytes() const {
  return RoundUp(window_.PixelsPerTable() * taps(), 8) * int64_t{sizeof(float*)};
}

void BlockPool::Apply(const float* pixels, int64_t pitch, int64_t lines, int64_t count,
                      const float** table, float* out) const {
  const int64_t channels = window_.channels();
  const int64_t step = width().kernel * channels;
  const int64_t most = window_.PixelsPerTable();
  for (int64_t line = 0; line < lines; ++line) {
    for (int64_t done = 0; done < count; done += most) {
      const int64_t some = std::min(most, count - done);
      const float** entry = table;
      for (int64_t y = line * height().kernel; y < (line + 1) * height().kernel; ++y) {
        for (int64_t x = 0; x < width().kernel; ++x) {
          const float* const first = pixels + (y * pitch + x) * channels + done * step;
          for (int64_t i = 0; i < some; ++i) *entry++ = first + i * step;
        }
      }
      simd::WindowMax({table, some, taps(), channels, out + (line * count + done) * channels});
    }
  }
}

}  // namespace pteron::kernels
