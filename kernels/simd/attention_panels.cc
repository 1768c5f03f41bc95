// Attention's loops whose vectors run across the queries.
#include "kernels/simd/targets.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/attention_panels.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "kernels/simd/attention-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {

constexpr int kVectorsPerPanel = kPanelWidth / kLanes;
constexpr int kTilePanels = kLanes == kPanelWidth ? kMostPanels : 1;

// A tile has up to 24 sums with 32 vector registers, and 12 with AVX2's 16.
constexpr int TileRows(int64_t panels) {
  if (kLanes == kPanelWidth && panels <= 2) return 8;
  if (kFewSums) return 2;
  return kLanes >= 4 ? 6 : 1;
}

#if HWY_TARGET != HWY_SCALAR
// A vector is made of blocks of four floats, within which shuffles are cheap. This transposes each
// block of four vectors.
HWY_INLINE void TransposeFours(Vec (&x)[4]) {
  const Vec mixed[4] = {
      hn::InterleaveLower(kFloats, x[0], x[2]), hn::InterleaveLower(kFloats, x[1], x[3]),
      hn::InterleaveUpper(kFloats, x[0], x[2]), hn::InterleaveUpper(kFloats, x[1], x[3])};
  x[0] = hn::InterleaveLower(kFloats, mixed[0], mixed[1]);
  x[1] = hn::InterleaveUpper(kFloats, mixed[0], mixed[1]);
  x[2] = hn::InterleaveLower(kFloats, mixed[2], mixed[3]);
  x[3] = hn::InterleaveUpper(kFloats, mixed[2], mixed[3]);
}

// Block b of the result is the four floats at rows[4 * b] + column.
template <typename D>
HWY_INLINE hn::Vec<D> LoadBlocks(D d, const float* const* rows, int64_t column) {
  if constexpr (hn::MaxLanes(D()) <= 4) {
    return hn::LoadU(d, *rows + column);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, LoadBlocks(half, rows + hn::MaxLanes(half), column),
                       LoadBlocks(half, rows, column));
  }
}

// The way back, for those of the rows that are below `count`.
template <typename V>
HWY_INLINE void StoreBlocks(V x, float* rows, int64_t stride, int64_t row, int64_t count) {
  const hn::DFromV<V> d;
  if constexpr (hn::MaxLanes(d) <= 4) {
    if (row < count) hn::StoreU(x, d, rows + row * stride);
  } else {
    const hn::Half<decltype(d)> half;
    StoreBlocks(hn::LowerHalf(half, x), rows, stride, row, count);
    StoreBlocks(hn::UpperHalf(half, x), rows, stride, row + hn::MaxLanes(half), count);
  }
}
#endif

// Calls use(vector, its place in a panel) for the transposed rows.
template <typename Use>
HWY_INLINE void ForColumns(const HeadRows& rows, Use use) {
  const auto* const data = static_cast<const float*>(rows.data);
  const int64_t columns = rows.depth;
  for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes) {
    if (rows.count == 1 || rows.stride == 0) {
      for (int64_t c = 0; c < columns; ++c) use(Splat(data[c]), c * kPanelWidth + lane);
      continue;
    }
    const float* row[kLanes];
    for (int64_t i = 0; i < kLanes; ++i)
      row[i] = data + std::min(lane + i, rows.count - 1) * rows.stride;
    int64_t c = 0;
#if HWY_TARGET != HWY_SCALAR
    for (; c + 4 <= columns; c += 4) {
      Vec x[4];
      PTERON_UNROLL for (int i = 0; i < 4; ++i) x[i] = LoadBlocks(kFloats, row + i, c);
      TransposeFours(x);
      PTERON_UNROLL for (int i = 0; i < 4; ++i) use(x[i], (c + i) * kPanelWidth + lane);
    }
#endif
    for (float column[kLanes]; c < columns; ++c) {
      for (int64_t i = 0; i < kLanes; ++i) column[i] = row[i][c];
      use(hn::LoadU(kFloats, column), c * kPanelWidth + lane);
    }
  }
}

void FillPanel(const HeadRows& rows, float factor, float* panel) {
  ForColumns(rows, [=](Vec x, int64_t at) PTERON_INLINED {
    hn::StoreU(hn::Mul(x, Splat(factor)), kFloats, panel + at);
  });
}

void AddToPanel(const HeadRows& rows, float* panel) {
  ForColumns(rows, [=](Vec x, int64_t at) PTERON_INLINED {
    hn::StoreU(hn::Add(x, hn::LoadU(kFloats, panel + at)), kFloats, panel + at);
  });
}

void EmptyPanel(const float* panel, int64_t columns, const float* factors, int64_t count,
                float* rows, int64_t stride) {
  int64_t c = 0;
#if HWY_TARGET != HWY_SCALAR
  for (; c + 4 <= columns; c += 4) {
    for (int64_t lane = 0; lane < count; lane += kLanes) {
      const Vec factor = hn::LoadU(kFloats, factors + lane);
      Vec x[4];
      PTERON_UNROLL for (int i = 0; i < 4; ++i) x[i] =
          hn::Mul(hn::LoadU(kFloats, panel + (c + i) * kPanelWidth + lane), factor);
      TransposeFours(x);
      PTERON_UNROLL for (int i = 0; i < 4; ++i)
          StoreBlocks(x[i], rows + c, stride, lane + i, count);
    }
  }
#endif
  for (; c < columns; ++c) {
    for (int64_t i = 0; i < count; ++i)
      rows[i * stride + c] = panel[c * kPanelWidth + i] * factors[i];
  }
}

#define PTERON_FOR_R PTERON_UNROLL for (int r = 0; r < kRows; ++r)
#define PTERON_FOR_V PTERON_UNROLL for (int v = 0; v < kVectors; ++v)

template <int kRows, int kPanels>
HWY_NOINLINE void MultiplyTile(const PanelProduct& product, int64_t row, int64_t panel) {
  constexpr int kVectors = kPanels * kVectorsPerPanel;
  const auto place = [](int v, int64_t columns) {
    return v / kVectorsPerPanel * columns * kPanelWidth + v % kVectorsPerPanel * kLanes;
  };
  const int64_t steps = product.steps;
  const int64_t step_stride = product.step_stride;
  const float* left[kRows];
  const float* start = product.left + row * product.row_stride;
  PTERON_FOR_R {
    left[r] = start;
    Advance(start, product.row_stride);
  }
  Vec sums[kRows][kVectors];
  PTERON_FOR_R PTERON_FOR_V sums[r][v] = Splat(0);
  const float* right = product.right + panel * steps * kPanelWidth;
  const float* const end = right + steps * kPanelWidth;
  for (int64_t at = 0; right != end; right += kPanelWidth, at += step_stride) {
    Vec lanes[kVectors];
    PTERON_FOR_V lanes[v] = hn::LoadU(kFloats, right + place(v, steps));
    PTERON_FOR_R {
      const Vec x = Splat(left[r][at]);
      PTERON_FOR_V sums[r][v] = hn::MulAdd(x, lanes[v], sums[r][v]);
    }
  }
  const int64_t rows = product.rows;
  float* const out = product.out + (panel * rows + row) * kPanelWidth;
  if (product.carries != nullptr) {
    PTERON_FOR_V {
      const Vec carry = hn::LoadU(kFloats, product.carries + panel * kPanelWidth + v * kLanes);
      PTERON_FOR_R sums[r][v] =
          hn::MulAdd(hn::LoadU(kFloats, out + place(v, rows) + r * kPanelWidth), carry, sums[r][v]);
    }
  }
  PTERON_FOR_V PTERON_FOR_R hn::StoreU(sums[r][v], kFloats, out + place(v, rows) + r * kPanelWidth);
}

#undef PTERON_FOR_R
#undef PTERON_FOR_V

template <int kPanels = kTilePanels, int kRows = TileRows(kPanels)>
HWY_INLINE auto TileOfSize(int64_t rows, int64_t panels) -> decltype(&MultiplyTile<1, 1>) {
  if constexpr (kPanels > 1 && kRows == TileRows(kPanels)) {
    if (panels < kPanels) return TileOfSize<kPanels - 1>(rows, panels);
  }
  if constexpr (kRows > 1) {
    if (rows < kRows) return TileOfSize<kPanels, kRows - 1>(rows, panels);
  }
  return MultiplyTile<kRows, kPanels>;
}

// Asks for rows from memory, a few at a time.
class Fetcher {
 public:
  explicit Fetcher(const HeadRows& rows)
      : next_(static_cast<const char*>(rows.data)),
        left_(rows.count),
        bytes_(rows.depth * rows.element_size()),
        stride_(rows.stride * rows.element_size()) {}

  HWY_INLINE void Fetch(int64_t rows) {
    for (; rows > 0 && left_ > 0; --rows, --left_, next_ += stride_) {
      for (int64_t at = 0; at < bytes_; at += kLineBytes) __builtin_prefetch(next_ + at, 0, 2);
    }
  }

 private:
  const char* next_;
  int64_t left_;
  int64_t bytes_;
  int64_t stride_;
};

// Rows are spread evenly over the tiles, since one or two cannot keep the multipliers busy.
void MultiplyAll(const PanelProduct& product) {
  const int64_t tiles = (product.rows - 1) / TileRows(product.panels) + 1;
  const int64_t fewest = product.rows / tiles;
  const int64_t taller_tiles = product.rows % tiles;
  const auto shorter = TileOfSize(fewest, product.panels);
  const auto taller = TileOfSize(fewest + 1, product.panels);
  Fetcher fetcher(product.ahead);
  const int64_t pace = product.ahead.count / tiles + 1;
  for (int64_t i = 0, row = 0; i < tiles; row += fewest + (i++ < taller_tiles ? 1 : 0)) {
    fetcher.Fetch(pace);
    for (int64_t panel = 0; panel < product.panels; panel += kTilePanels)
      (i < taller_tiles ? taller : shorter)(product, row, panel);
  }
}

void HideColumns(int64_t first, int64_t last, float* scores, int64_t count) {
  const auto hide = [&](int64_t begin, int64_t end) HWY_ATTR {
    for (int64_t c = std::max<int64_t>(begin, 0); c < std::min(end, count); ++c) {
      const auto bound = [](int64_t lane) {
        return static_cast<float>(std::clamp<int64_t>(lane, -1, kPanelWidth));
      };
      for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes) {
        const Vec lanes = hn::Iota(kFloats, static_cast<float>(lane));
        const auto hidden =
            hn::Or(hn::Lt(lanes, Splat(bound(c - last))), hn::Gt(lanes, Splat(bound(c - first))));
        float* const at = scores + c * kPanelWidth + lane;
        hn::StoreU(hn::IfThenElse(hidden, Splat(-Activation::kInfinity), hn::LoadU(kFloats, at)),
                   kFloats, at);
      }
    }
  };
  hide(0, first + kPanelWidth - 1);
  hide(last + 1, count);
}

bool WeighColumns(float* scores, int64_t count, PanelSoftmax& softmax, float* carries) {
  bool matters = false;
  for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes) {
    float* const column = scores + lane;
    const auto score = [&](int64_t c)
                           PTERON_INLINED { return hn::LoadU(kFloats, column + c * kPanelWidth); };
    const Vec before = hn::LoadU(kFloats, softmax.largest + lane);
    Vec largest = before;
    int64_t c = 0;
    for (; c + 4 <= count; c += 4) {
      largest = hn::Max(
          largest, hn::Max(hn::Max(score(c), score(c + 1)), hn::Max(score(c + 2), score(c + 3))));
    }
    for (; c < count; ++c) largest = hn::Max(largest, score(c));
    const Vec base = BaseOf(largest);
    const Vec total = ToWeights(column, kPanelWidth, count, base);
    const Vec carry = ExpOfNegative(hn::Sub(before, base));
    hn::StoreU(carry, kFloats, carries + lane);
    hn::StoreU(largest, kFloats, softmax.largest + lane);
    hn::StoreU(hn::MulAdd(hn::LoadU(kFloats, softmax.total + lane), carry, total), kFloats,
               softmax.total + lane);
    matters = matters || !hn::AllTrue(kFloats, hn::Eq(total, Splat(0)));
  }
  return matters;
}

}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron::kernels::simd {

HWY_EXPORT(FillPanel);
HWY_EXPORT(AddToPanel);
HWY_EXPORT(EmptyPanel);
HWY_EXPORT(MultiplyAll);
HWY_EXPORT(HideColumns);
HWY_EXPORT(WeighColumns);

void RowsToPanel(const HeadRows& rows, float factor, float* panel) {
  HWY_DYNAMIC_DISPATCH(FillPanel)(rows, factor, panel);
}

void AddRowsToPanel(const HeadRows& rows, float* panel) {
  HWY_DYNAMIC_DISPATCH(AddToPanel)(rows, panel);
}

void PanelToRows(const float* panel, int64_t columns, const float* factors, int64_t count,
                 float* rows, int64_t stride) {
  HWY_DYNAMIC_DISPATCH(EmptyPanel)(panel, columns, factors, count, rows, stride);
}

void MultiplyPanels(const PanelProduct& product) { HWY_DYNAMIC_DISPATCH(MultiplyAll)(product); }

void HideOutside(int64_t first, int64_t last, float* scores, int64_t count) {
  HWY_DYNAMIC_DISPATCH(HideColumns)(first, last, scores, count);
}

bool WeighPanel(float* scores, int64_t count, PanelSoftmax& softmax, float* carries) {
  return HWY_DYNAMIC_DISPATCH(WeighColumns)(scores, count, softmax, carries);
}

}  // namespace pteron::kernels::simd
#endif
