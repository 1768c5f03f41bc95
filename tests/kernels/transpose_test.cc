#include "kernels/core/transpose.h"

#include "tests/support.h"

namespace pteron::kernels {
namespace {

template <typename T>
void CheckEachPair(auto transpose, std::initializer_list<int64_t> sizes, T first) {
  for (const int64_t rows : sizes) {
    for (const int64_t columns : sizes) {
      for (const int64_t gap : {0, 3}) {
        std::vector<T> source(rows * (columns + gap) - gap);
        for (size_t i = 0; i < source.size(); ++i) source[i] = static_cast<T>(first + i % 251);
        std::vector<T> target(columns * (rows + gap) - gap);
        std::vector<T> expected = target;
        for (int64_t i = 0; i < rows * columns; ++i)
          expected[i / rows * (rows + gap) + i % rows] =
              source[i % rows * (columns + gap) + i / rows];
        transpose(source.data(), columns + gap, rows, columns, target.data(), rows + gap);
        ASSERT_EQ(target, expected) << rows << " by " << columns << ", gap " << gap;
      }
    }
  }
}

TEST(Transpose32, MovesEachElementAndTouchesNoOther) {
  // Signalling NaNs, which arithmetic would change.
  CheckEachPair<uint32_t>(Transpose32, {1, 2, 3, 4, 5, 6, 7, 8, 9}, 0x7F800001U);
}

TEST(Transpose32, TargetRowsThatShareTheirSetsOfTheCache) {
  constexpr int64_t kStride = 512;
  for (const auto& [rows, columns] : {std::pair(16, 4), {19, 7}, {45, 21}}) {
    std::vector<uint32_t> source(int64_t{rows} * columns);
    std::vector<uint32_t> expected(columns * kStride);
    for (int i = 0; i < rows * columns; ++i)
      expected[i % columns * kStride + i / columns] = source[i] = i + 1;
    std::vector<uint32_t> target(expected.size());
    Transpose32(source.data(), columns, rows, columns, target.data(), kStride);
    EXPECT_TRUE(target == expected) << rows;
  }
}

TEST(Transpose8, MovesEachElementAndTouchesNoOther) {
  CheckEachPair<uint8_t>(Transpose8, {1, 2, 3, 4, 5, 16, 31, 32, 71}, 1);
}

}  // namespace
}  // namespace pteron::kernels
