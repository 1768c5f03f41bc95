// Sums of byte products in register tiles, as in gemm_tiles-inl.h: each step loads a line of
// weights from each panel, and multiplies it by four bytes of each row. Included once for each
// target.
#if defined(PTERON_KERNELS_SIMD_INTEGER_TILES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PTERON_KERNELS_SIMD_INTEGER_TILES_INL_H_
#undef PTERON_KERNELS_SIMD_INTEGER_TILES_INL_H_
#else
#define PTERON_KERNELS_SIMD_INTEGER_TILES_INL_H_
#endif

#include "kernels/simd/dot-inl.h"
#include "kernels/simd/integer_gemm.h"
#include "kernels/simd/integer_squares-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {

template <Dot kDot>
class TiledProducts {
 public:
  static constexpr bool kTakesOutZeroPoints = false;
  static constexpr int32_t kInputOffset = kDotOffset<kDot>;

  TiledProducts(const InputRows& input, const IntegerEpilogue& /*epilogue*/, int64_t /*row*/,
                std::byte* /*scratch*/)
      : input_(input),
        tiles_(CeilDiv(input.count, kTileRows)),
        fewest_rows_(input.count / tiles_),
        taller_tiles_(input.count % tiles_) {
    if (input.table != nullptr) return;
    input.FindRuns(0, table_);
    input_.table = table_;
  }
  TiledProducts(const TiledProducts&) = delete;

  // Rows are spread evenly over the tiles. Each tile fetches a share of the weights that follow
  // its own, so that they arrive from memory at an even pace.
  void Multiply(const WeightStrip& strip) const {
    for (int64_t panel = 0, panels = 0; panel < strip.panels(); panel += panels) {
      panels = std::min<int64_t>(strip.panels() - panel, WidestTile(input_.count));
      Place place{.runs = input_.table,
                  .weights = strip.elements + panel * strip.panel_bytes,
                  .sums = strip.sums + panel * kPanelWidth};
      place.pace = tiles_ == 1 ? 0 : std::min(kLineBytes * panels / tiles_, kLineBytes);
      place.ahead = place.weights + (tiles_ == 1 ? 0 : panels * strip.panel_bytes);
      if (taller_tiles_ > 0)
        TilesOfSize(fewest_rows_ + 1, panels)(input_, strip, taller_tiles_, place);
      TilesOfSize(fewest_rows_, panels)(input_, strip, tiles_ - taller_tiles_, place);
    }
  }

 private:
  // 24 sums with 32 vector registers, and 12 with AVX2's 16. Widening takes registers too.
  static constexpr int kTileRows = kLanes == 1 ? 1 : (kFewSums ? 2 : (kDot == Dot::kNone ? 4 : 6));
  static constexpr int kVectorsPerPanel = kPanelWidth / kLanes;

  // In panels. Few rows take more of them, to have enough sums in flight.
  static constexpr int WidestTile(int64_t rows) {
    if (kLanes == kPanelWidth) return 4;
    return kLanes > 1 && rows <= 2 ? 2 : 1;
  }

  // Of the next tile. Each step in depth fetches from `ahead`, and moves that on by `pace` bytes.
  struct Place {
    const uint8_t* const* runs = nullptr;
    const std::byte* weights = nullptr;
    int32_t* sums = nullptr;
    const std::byte* ahead = nullptr;
    int64_t pace = 0;
  };

  template <int kRows, int kPanels>
  static HWY_NOINLINE void ComputeTiles(const InputRows& input, const WeightStrip& strip,
                                        int64_t tiles, Place& place) {
#define PTERON_FOR_R PTERON_UNROLL for (int r = 0; r < kRows; ++r)
#define PTERON_FOR_V PTERON_UNROLL for (int v = 0; v < kVectors; ++v)
    constexpr int kVectors = kPanels * kVectorsPerPanel;
    const int64_t panel_bytes = strip.panel_bytes;
    const int64_t length = input.segment_length;
    const int64_t pace = place.pace;
    const std::byte* ahead = place.ahead;
    for (; tiles > 0; --tiles, place.runs += kRows) {
      WordVec sums[kRows][kVectors];
      PTERON_FOR_R PTERON_FOR_V sums[r][v] = hn::Zero(kWords);
      const std::byte* weights = place.weights;
      const uint8_t* const* runs = place.runs;
      int64_t segments = input.segments;
      do {
        const uint8_t* left[kRows];
        PTERON_FOR_R left[r] = runs[r];
        runs += input.table_stride;
        int64_t k = 0;
        do {
          __builtin_prefetch(ahead, 0, 2);
          Advance(ahead, pace);
          WordVec right[kVectors];
          PTERON_FOR_V right[v] = LoadWords(weights + v / kVectorsPerPanel * panel_bytes +
                                            v % kVectorsPerPanel * kLanes * 4);
          PTERON_FOR_R {
            const WordVec x = BroadcastWord(left[r] + k);
            PTERON_FOR_V sums[r][v] = DotQuads<kDot>(sums[r][v], x, right[v]);
          }
          Advance(weights, kLineBytes);
          k += 4;
        } while (k < length);
      } while (--segments > 0);
      const int64_t stride = strip.sums_stride;
      int32_t* out = place.sums;
      PTERON_FOR_R {
        PTERON_FOR_V hn::StoreU(sums[r][v], kWords, out + v * kLanes);
        Advance(out, stride);
      }
      place.sums = out;
    }
    place.ahead = ahead;
#undef PTERON_FOR_R
#undef PTERON_FOR_V
  }

#if PTERON_ARM_VECTORS
  template <int kRows>
  static HWY_NOINLINE void ComputeSquareTiles(const InputRows& input, const WeightStrip& strip,
                                              int64_t tiles, Place& place) {
    for (; tiles > 0; --tiles, place.runs += kRows) {
      WordVec sums[kRows][kVectorsPerPanel];
      SumInSquares(input, place.runs, place.weights, sums);
      PTERON_UNROLL for (int r = 0; r < kRows; ++r, place.sums += strip.sums_stride) {
        PTERON_UNROLL for (int v = 0; v < kVectorsPerPanel; ++v)
            StoreWords(sums[r][v], place.sums + v * kLanes);
      }
    }
  }
#endif

  using TileFunction = void (*)(const InputRows&, const WeightStrip&, int64_t, Place&);

  template <int kRows = kTileRows, int kPanels = WidestTile(kRows)>
  static HWY_INLINE TileFunction TilesOfSize(int64_t rows, int64_t panels) {
    if constexpr (kRows > 1 && kPanels == WidestTile(kRows)) {
      if (rows < kRows) return TilesOfSize<kRows - 1>(rows, panels);
    }
    if constexpr (kPanels > 1) {
      if (panels < kPanels) return TilesOfSize<kRows, kPanels - 1>(rows, panels);
    }
#if PTERON_ARM_VECTORS
    // With fewer rows, zipping the weights costs what the wider instruction saves.
    if constexpr (kDot == Dot::kUsdot && kRows >= 4) return ComputeSquareTiles<kRows>;
#endif
    return ComputeTiles<kRows, kPanels>;
  }

  InputRows input_;
  int64_t tiles_;
  int64_t fewest_rows_;
  int64_t taller_tiles_;
  const uint8_t* table_[kMostBlockRows];  // for rows that came without one
};

}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
