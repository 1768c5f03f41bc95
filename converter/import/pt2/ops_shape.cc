// Operators that copy elements to other places: joining, repeating, padding and shuffling.
#include "converter/graph/index_ops.h"
#include "converter/import/pt2/call.h"

namespace pteron::converter::pt2 {
namespace {

using enum Use;

// In 16 bits if all are, as the parts of a cache are.
Values JoinedParts(const Call& c) {
  Values parts = c.List("tensors");
  const DType declared = RealPartOf(c.declared().dtype);
  const auto has_it = [&](Value part) { return part.dtype() == declared; };
  const DType dtype = std::ranges::all_of(parts, has_it) ? declared : c.dtype();
  for (Value& part : parts) part = Cast(dtype == declared ? part : Widen(part), dtype);
  return parts;
}

Results Stack(const Call& c) {
  Values parts = JoinedParts(c);
  const int64_t axis = c.Setting("dim", 0);
  for (Value& part : parts) part = Unsqueeze(part, {axis});
  return Concat(parts, axis);
}

Results StackAlong(const Call& c) {
  Values parts = JoinedParts(c);
  const bool is_deep = c.name() == "dstack";
  for (Value& part : parts) {
    if (c.name() == "column_stack" && part.rank() < 2) part = View(part, {part.element_count(), 1});
    part = WithRank(part, c.name() == "hstack" ? 1 : 2);
    if (is_deep && part.rank() == 2) part = Unsqueeze(part, {2});
  }
  PTERON_EXPECT(!parts.empty(), "there is nothing to stack");
  if (c.name() == "vstack" || c.name() == "row_stack") return Concat(parts, 0);
  return Concat(parts, is_deep ? 2 : std::min(parts[0].rank() - 1, 1));
}

Results Tile(const Call& c) {
  Dims times = c.IntList("repeats dims");
  const Value x = WithRank(c.self(), static_cast<int>(times.size()));
  times.insert(times.begin(), x.rank() - times.size(), 1);
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) dims.push_back(x.dim(axis) * times[axis]);
  return dims == x.dims() ? x : Emit(aten::kRepeat, {x, times}, {x.dtype(), dims});
}

// Entry i, counts[i] times, by counting the runs that have begun at each position.
Value RunNumbers(const Call& c, Value counts) {
  counts = Cast(counts, DType::kInt64);
  const Value ends = Emit(aten::kCumsum, {counts, 0}, counts->type);
  const Expr total = c.Has("output_size")
                         ? c.Int("output_size")
                         : ReadScalar(Reduce(Reduction::kSum, counts, {0}), kSizeRange);
  const Value marks = PutAlong(Expand(ScalarLike(ends, 0), {total + 1}), 0, ends,
                               Expand(ScalarLike(ends, 1), ends.dims()), "add");
  return Slice(Emit(aten::kCumsum, {marks, 0}, marks->type), 0, 0, total);
}

Results RepeatInterleave(const Call& c) {
  if (!c.Has("self")) return RunNumbers(c, c["repeats"]);
  const Value x = c.Has("dim") ? WithRank(c.self(), 1) : View(c.self(), {c.self().element_count()});
  const int64_t axis = c.Setting("dim", 0);
  if (c.Get("repeats").kind != Operand::Kind::kTensor) return RepeatEach(x, axis, c.Int("repeats"));
  return Take(x, axis, RunNumbers(c, Expand(c["repeats"], {x.dim(axis)})));
}

// The pads come in pairs, from the last axis on.
Results Padded(const Call& c) {
  Value x = c.self();
  const Dims pads = c.IntList("pad padding");
  PTERON_EXPECT(pads.size() % 2 == 0, "it has ", Counted(pads.size(), "pad"));
  int mode = c.Choice("mode", {"constant", "reflect", "replicate", "circular"});
  if (c.name().starts_with("re")) mode = c.name().starts_with("reflection") ? 1 : 2;
  Dims before(x.rank());
  Dims after(x.rank());
  for (int64_t i = 0; i < std::ssize(pads); ++i)
    (i % 2 == 0 ? before : after)[x.Axis(-1 - i / 2)] = pads[i];
  const Value fill = c.Term("value", 0);
  if (mode == 0) return Pad(x, before, after, fill);
  for (int axis = 0; axis < x.rank(); ++axis) {
    // A negative pad crops after the other side has been mirrored.
    const Expr size = x.dim(axis) + Max(before[axis], 0) + Max(after[axis], 0);
    if (mode != 3) {
      const Expr added = Max(after[axis], 0);
      x = PadFromSelf(x, axis, Max(before[axis], 0), added, static_cast<Border>(mode - 1));
      const Expr end = size + Min(after[axis], 0);
      x = Slice(x, axis, Max(-before[axis], 0), end);
    } else {
      x = PadFromSelf(x, axis, before[axis], after[axis], Border::kWrap);
    }
  }
  return x;
}

Value Flipped(Value x, const Ints& axes) {
  for (const int64_t axis : axes) x = x.rank() == 0 ? x : Flip(x, axis);
  return x;
}

Value Rolled(Value x, int64_t axis, Expr shift) {
  const Expr size = x.dim(axis);
  const Expr cut = size - Mod(shift, Max(size, 1));
  return cut == size ? x : Concat({Slice(x, axis, cut, size), Slice(x, axis, 0, cut)}, axis);
}

Results Roll(const Call& c) {
  Value x = c.self();
  const Ints axes = Fixed(c.IntList("dims"));
  const Dims shifts = c.PerAxis("shifts", std::max(static_cast<int>(axes.size()), 1));
  if (axes.empty()) return View(Rolled(View(x, {x.element_count()}), 0, shifts[0]), x.dims());
  for (size_t i = 0; i < axes.size(); ++i) x = Rolled(x, axes[i], shifts[i]);
  return x;
}

Results ShiftSpectrum(const Call& c) {
  Value x = c.self();
  for (const int64_t axis : c.Has("dim") ? Fixed(c.IntList("dim")) : Iota(0, x.rank()))
    x = Rolled(x, axis, FloorDiv(x.dim(axis) + (c.name() == "fft_fftshift" ? 0 : 1), 2));
  return x;
}

Results Rotate(const Call& c) {
  Value x = c.self();
  const Ints axes = Fixed(c.PerAxis("dims", 2, {0, 1}));
  Ints order = Iota(0, x.rank());
  std::swap(order[x.Axis(axes[0])], order[x.Axis(axes[1])]);
  for (int64_t turns = Fixed(Mod(c.Int("k", 1), 4)); turns > 0; --turns)
    x = Permute(Flip(x, axes[1]), order);
  return x;
}

Results PixelShuffle(const Call& c) {
  const Value x = c.self();
  const Expr factor = c.Int("upscale_factor");
  const Dims outer = Part(x.dims(), 0, x.rank() - 3);
  const Expr channels = FloorDiv(x.dim(-3), factor * factor);
  const Value split =
      View(x, {shape::ProductOf(outer), channels, factor, factor, x.dim(-2), x.dim(-1)});
  return View(Permute(split, {0, 1, 4, 2, 5, 3}),
              Joined({outer, {channels, x.dim(-2) * factor, x.dim(-1) * factor}}));
}

Results PixelUnshuffle(const Call& c) {
  const Value x = c.self();
  const Expr factor = c.Int("downscale_factor");
  const Dims outer = Part(x.dims(), 0, x.rank() - 3);
  const Expr height = FloorDiv(x.dim(-2), factor);
  const Expr width = FloorDiv(x.dim(-1), factor);
  const Value split = View(x, {shape::ProductOf(outer), x.dim(-3), height, factor, width, factor});
  return View(Permute(split, {0, 1, 3, 5, 2, 4}),
              Joined({outer, {x.dim(-3) * factor * factor, height, width}}));
}

Results ChannelShuffle(const Call& c) {
  const Value x = c.self();
  const Expr groups = c.Int("groups");
  const Dims split =
      Joined({{x.dim(0), groups, FloorDiv(x.dim(1), groups)}, Part(x.dims(), 2, x.rank())});
  return View(MoveAxis(View(x, split), 1, 2), x.dims());
}

Results Triangle(const Call& c) {
  const Value x = c.self();
  const Value limit = IntegerScalar(c.graph(), c.Int("diagonal", 0));
  return Where(c.name() == "triu" ? LessEqual(limit, Diagonals(x)) : LessEqual(Diagonals(x), limit),
               x, ScalarLike(x, 0));
}

// [..., n] as matrices that have it on a diagonal.
Value OnDiagonal(Value x, Expr offset) {
  const Expr size = x.dim(-1) + Max(offset, -offset);
  Dims before(x.rank());
  Dims after(x.rank());
  before.back() = Max(offset, 0);
  after.back() = Max(-offset, 0);
  const Value rows = Expand(Unsqueeze(Pad(x, before, after, ScalarLike(x, 0)), {-2}),
                            Joined({Part(x.dims(), 0, x.rank() - 1), {size, size}}));
  return Where(Equal(Diagonals(rows), IntegerScalar(x.graph(), offset)), rows, ScalarLike(x, 0));
}

Results DiagEmbed(const Call& c) {
  const Value matrices = OnDiagonal(WithRank(c.self(), 1), c.Int("offset", 0));
  const int row = matrices.Axis(c.Setting("dim1", -2));
  const int column = matrices.Axis(c.Setting("dim2", -1));
  return MoveAxis(MoveAxis(matrices, -2, row - (row > column ? 1 : 0)), -1, column);
}

Results Diag(const Call& c) {
  const Value x = c.self();
  const Expr offset = c.Int("diagonal offset", 0);
  if (x.rank() != 2 || c.name() == "diagflat")
    return OnDiagonal(View(x, {x.element_count()}), offset);
  return Emit(aten::kDiagonalCopy, {x, offset}, {x.dtype(), c.declared_dims()});
}

Results MeshGrid(const Call& c) {
  Values lines = c.List("tensors");
  const bool swaps = c.Choice("indexing", {"ij", "xy"}) == 1 && lines.size() > 1;
  if (swaps) std::swap(lines[0], lines[1]);
  Dims dims;
  for (const Value& line : lines) dims.push_back(line.element_count());
  const auto rank = static_cast<int>(lines.size());
  for (int axis = 0; axis < rank; ++axis)
    lines[axis] = Expand(AlongAxis(lines[axis], axis, rank), dims);
  if (swaps) std::swap(lines[0], lines[1]);
  return lines;
}

Results BroadcastTensors(const Call& c) {
  Values all = c.List("tensors");
  Dims dims;
  for (const Value& each : all) dims = BroadcastDims(dims, each.dims());
  for (Value& each : all) each = Expand(each, dims);
  return all;
}

// Leading sizes of 1 may go.
Results Copy(const Call& c) {
  const Value x = c.self();
  const Value source = Cast(c["src"], x.dtype());
  return Expand(Squeeze(source, Iota(0, source.rank() - x.rank())), x.dims());
}

Results CartesianProduct(const Call& c) {
  Values columns = MeshGrid(c).values;
  for (Value& column : columns) column = View(column, {column.element_count(), 1});
  return columns.size() == 1 ? Squeeze(columns[0], {1}) : Concat(columns, 1);
}

Results BlockDiagonal(const Call& c) {
  Values rows = JoinedParts(c);
  Expr left = 0;
  Expr right = 0;
  for (Value& block : rows) right = right + (block = WithRank(block, 2)).dim(1);
  for (Value& block : rows) {
    const Expr width = block.dim(1);
    right = right - width;
    block = Pad(block, {0, left}, {0, right}, ScalarLike(block, 0));
    left = left + width;
  }
  return Concat(rows, 0);
}

constexpr Operator kShapeOperators[] = {
    {"clone", PTERON_TORCH(c.self()), kMoves},
    {"copy", Copy, kMoves},
    {"cat concat concatenate", PTERON_TORCH(Concat(JoinedParts(c), c.Setting("dim", 0))), kMoves},
    {"stack", Stack, kMoves},
    {"hstack vstack row_stack dstack column_stack", StackAlong, kMoves},
    {"repeat tile", Tile, kMoves},
    {"repeat_interleave", RepeatInterleave, kMoves, "output_size"},
    {"pad constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d "
     "replication_pad2d replication_pad3d",
     Padded, kMoves},
    {"flip", PTERON_TORCH(Flipped(c.self(), Fixed(c.IntList("dims")))), kMoves},
    {"flipud", PTERON_TORCH(Flip(c.self(), 0)), kMoves},
    {"fliplr", PTERON_TORCH(Flip(c.self(), 1)), kMoves},
    {"roll", Roll, kMoves},
    {"fft_fftshift fft_ifftshift", ShiftSpectrum, kMoves},
    {"rot90", Rotate, kMoves},
    {"pixel_shuffle", PixelShuffle, kMoves},
    {"pixel_unshuffle", PixelUnshuffle, kMoves},
    {"channel_shuffle native_channel_shuffle", ChannelShuffle, kMoves},
    {"tril triu", Triangle, kMoves},
    {"diag_embed", DiagEmbed, kMoves},
    {"diag diagflat", Diag},
    {"meshgrid", MeshGrid},
    {"broadcast_tensors", BroadcastTensors},
    {"slice_scatter select_scatter", CallKernel, kMoves},
    {"cartesian_prod", CartesianProduct},
    {"block_diag", BlockDiagonal, kMoves},
};

}  // namespace

OperatorList ShapeOperators() { return kShapeOperators; }

}  // namespace pteron::converter::pt2
