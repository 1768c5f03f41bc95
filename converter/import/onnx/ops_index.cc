// Operators that gather, scatter and select.
#include "converter/graph/index_ops.h"
#include "converter/import/onnx/context.h"

namespace pteron::converter::onnx {
namespace {

Results Gather(const Context& c) {
  const Value x = c[0];
  const int axis = x.Axis(c.Int("axis", 0));
  // Widened, a table of 16-bit floats is still stored small, and once if it is a layer's weights
  // too.
  const bool is_table = x.is_constant() && x.rank() == 2 && axis == 0;
  return Narrow(Take(is_table ? Widen(x) : x, axis, c[1]), x.dtype());
}

// Data as rows, and the row that each tuple of `indices` names.
struct Rows {
  Value data;
  Value positions;
};

Rows AsRows(Value data, Value indices, int64_t batch_axes) {
  const Expr length = indices.dim(-1);
  if (!length.is_constant()) Refuse("the length of an index tuple must be fixed");
  PTERON_EXPECT(batch_axes >= 0 && batch_axes < indices.rank(), "it cannot have ", batch_axes,
                " batch dimensions");
  const int64_t split = batch_axes + length.offset();
  const Dims addressed = Part(data.dims(), batch_axes, split);
  Value positions = FlatIndex(indices, addressed);
  if (batch_axes > 0) {
    const Dims batch = Part(data.dims(), 0, batch_axes);
    const Value numbers = View(Arange(data.graph(), shape::ProductOf(batch)),
                               Joined({batch, Dims(positions.rank() - batch_axes, 1)}));
    positions = positions + numbers * IntegerScalar(data.graph(), shape::ProductOf(addressed));
  }
  return {View(data, Joined({{shape::ProductOf(Part(data.dims(), 0, split))},
                             Part(data.dims(), split, data.rank())})),
          positions};
}

Results GatherND(const Context& c) {
  const Rows rows = AsRows(c[0], c[1], c.Int("batch_dims", 0));
  return Take(rows.data, 0, rows.positions);
}

Results ScatterND(const Context& c) {
  const Rows rows = AsRows(c[0], c[1], 0);
  const Expr count = rows.positions.element_count();
  const Value updates = View(c[2], Joined({{count}, Part(rows.data.dims(), 1, rows.data.rank())}));
  return View(
      PutAlong(rows.data, 0, View(rows.positions, {count}), updates, c.String("reduction", "none")),
      c[0].dims());
}

Results ScatterElements(const Context& c) {
  PTERON_EXPECT(c[1].rank() == c[0].rank(), "the indices and the data differ in rank");
  return PutAlong(c[0], c.Int("axis", 0), c[1], c[2], c.String("reduction", "none"));
}

Results TensorScatter(const Context& c) {
  const Value cache = c[0];
  const int axis = cache.Axis(c.Int("axis", -2));
  PTERON_EXPECT(axis > 0, "it cannot write along the batch");
  if (c.Choice("mode", {"linear", "circular"}) == 0) {
    return Emit(native::kWriteCache,
                {.cache = cache,
                 .rows = c[1],
                 .dim = axis,
                 .length = cache.dim(axis),
                 .start = 0,
                 .starts = c.Setting(2)},
                cache->type);
  }
  Value positions = AlongAxis(Arange(c.graph(), c[1].dim(axis)), axis, axis + 1);
  if (c.Setting(2)) positions = positions + AlongAxis(c[2], 0, axis + 1);
  positions = Binary(aten::kRemainder, positions, IntegerScalar(c.graph(), cache.dim(axis)));
  return PutAlong(cache, axis, Expand(positions, Part(c[1].dims(), 0, axis + 1)), c[1], "none");
}

Results Compress(const Context& c) {
  const bool flat = c.Attribute("axis") == nullptr;
  const Value kept = Squeeze(NonZeroPositions(c[1]), {1});
  return Take(flat ? View(c[0], {c[0].element_count()}) : c[0], c.Int("axis", 0), kept);
}

Results Unique(const Context& c) {
  const Value x = c.Attribute("axis") == nullptr ? View(c[0], {c[0].element_count()}) : c[0];
  return UniqueSlices(x, x.Axis(c.Int("axis", 0)), c.Flag("sorted", true));
}

Results ArrayFeatureExtractor(const Context& c) {
  return Take(WithRank(c[0], 2), -1, View(c[1], {c[1].element_count()}));
}

Results TopK(const Context& c) {
  const Value x = c[0];
  const int axis = x.Axis(c.Int("axis", -1));
  const shape::Range counts{0, std::min(x.dim(axis).range().max, kLargestDim)};
  return Extremes(x, axis, c.opset() < 10 ? c.Int("k") : ReadScalar(c[1], counts),
                  c.Flag("largest", true));
}

Results NonMaxSuppression(const Context& c) {
  const Value scores = c[1];
  const Expr most = Clamp(c.Setting(2) ? ReadScalar(c[2]) : 0, 0, scores.dim(2));
  const Value overlap = c.Setting(3) ? c[3] : ScalarLike(scores, 0);
  return SuppressBoxes({.boxes = c[0],
                        .scores = scores,
                        .most_per_class = most,
                        .overlap_limit = overlap,
                        .score_limit = c.Setting(4),
                        .centred = c.Flag("center_point_box")});
}

Results ReverseSequence(const Context& c) {
  const Value x = c[0];
  const int time = x.Axis(c.Int("time_axis", 0));
  const Value steps = AlongAxis(Arange(c.graph(), x.dim(time)), time, x.rank());
  const Value lengths = AlongAxis(c[1], x.Axis(c.Int("batch_axis", 1)), x.rank());
  return TakeAlong(x, time,
                   Expand(Where(Less(steps, lengths), lengths - steps - 1, steps), x.dims()));
}

constexpr Operator kIndexOperators[] = {
    {"Gather", "axis", Gather, Halves::kKept},
    {"GatherElements", "axis", PTERON_LOWER(TakeAlong(c[0], c.Int("axis", 0), c[1])),
     Halves::kKept},
    {"GatherND", "batch_dims", GatherND, Halves::kKept},
    {"Scatter", "axis", ScatterElements},
    {"ScatterElements", "axis reduction", ScatterElements},
    {"ScatterND", "reduction", ScatterND},
    {"TensorScatter", "axis mode", TensorScatter, Halves::kKept},
    {"NonZero", "", PTERON_LOWER(Transpose(NonZeroPositions(c[0])))},
    {"Compress", "axis", Compress},
    {"Unique", "axis sorted", Unique, Halves::kKept},
    {"ai.onnx.ml::ArrayFeatureExtractor", "", ArrayFeatureExtractor, Halves::kKept},
    {"TopK", "axis k largest sorted", TopK},
    {"NonMaxSuppression", "center_point_box", NonMaxSuppression},
    {"ReverseSequence", "batch_axis time_axis", ReverseSequence},
};

}  // namespace

OperatorList IndexOperators() { return kIndexOperators; }

}  // namespace pteron::converter::onnx
