// Operators that gather, scatter and search.
#include <bit>

#include "converter/graph/index_ops.h"
#include "converter/import/pt2/call.h"
#include "converter/import/pte/lift.h"

namespace pteron::converter::pt2 {
namespace {

using enum Use;

bool IsMask(Value index) { return index && ElementSize(index.dtype()) == 1; }
Value Flat(Value x) { return View(x, {x.element_count()}); }
Value Truth(Value x) { return Cast(x, DType::kBool); }

// x[indices], with masks as their positions, and the indexed axes brought together. NumPy puts
// them first if they were apart.
struct Indexing {
  Indexing(Value source, const Values& given) : x(source), order(Iota(0, source.rank())) {
    for (const Value& index : given) {
      if (IsMask(index) && index.rank() == 0) Refuse("it indexes with a lone bool");
      const Values columns = IsMask(index) ? NonZeroColumns(index) : Values{index};
      indices.insert(indices.end(), columns.begin(), columns.end());
    }
    PTERON_EXPECT(std::ssize(indices) <= x.rank(), "it has too many indices for ", x.TypeText());
    indices.resize(x.rank());
    const auto is_indexed = [&](int64_t axis) { return static_cast<bool>(indices[axis]); };
    const auto first = std::ranges::find_if(order, is_indexed);
    PTERON_EXPECT(first != order.end(), "it has no index");
    if (std::none_of(std::find_if_not(first, order.end(), is_indexed), order.end(), is_indexed))
      return;
    std::stable_partition(order.begin(), order.end(), is_indexed);
    std::erase(indices, Value());
    x = Permute(x, order);
  }

  Value x;
  Values indices;
  Ints order;
};

Value Taken(const Call& c, const Values& indices) {
  const Indexing at(c.self(), indices);
  return LiftCall(c.graph(), aten::kIndex, {at.x, at.indices},
                  {{at.x.dtype(), Dims(c.declared().sizes.size())}})[0];
}

Value Put(Value x, const Values& indices, Value values, bool accumulates) {
  const Indexing at(x, indices);
  return Permute(LiftCall(x.graph(), aten::kIndexPut, {at.x, at.indices, values, accumulates},
                          {at.x->type})[0],
                 InversePermutation(at.order));
}

Results IndexPut(const Call& c) {
  const Value x = c.self();
  const Values indices = c.List("indices");
  Value values = Cast(c["values"], x.dtype());
  while (values.rank() > 0 && values.dim(0) == 1) values = Squeeze(values, {0});
  const bool accumulates = c.Flag("accumulate");
  // One value under one mask needs no positions, whose number only a run could tell.
  const auto mask = std::ranges::find_if(indices, IsMask);
  if (values.rank() == 0 && mask != indices.end() &&
      std::ranges::count(indices, Value()) + 1 == std::ssize(indices)) {
    const int64_t after = x.rank() - (mask - indices.begin()) - mask->rank();
    const Value where =
        View(Truth(*mask), Joined({mask->dims(), Dims(std::max<int64_t>(after, 0), 1)}));
    return Where(where, accumulates ? x + values : values, x);
  }
  return Put(x, indices, values, accumulates);
}

struct Along {
  Value x;
  int axis;
  Value index;
};

// A tensor of rank 0 counts as a vector.
Along AlongOf(const Call& c) {
  const Value x = WithRank(c.self(), 1);
  return {x, x.Axis(c.Setting("dim")), WithRank(Cast(c["index"], DType::kInt64), 1)};
}

Results IndexSelect(const Call& c) {
  const Along at = AlongOf(c);
  const Value taken = Take(at.x, at.axis, at.index);
  return c.self().rank() == 0 ? View(taken, {}) : taken;
}

Results Gather(const Call& c) {
  const Along at = AlongOf(c);
  const Dims dims = c["index"].dims();
  if (at.index.element_count() == 0) return Expand(ScalarLike(at.x, 0), dims);
  return View(TakeAlong(at.x, at.axis, at.index), dims);
}

Results TakeAlongDim(const Call& c) {
  const Value x = c.self();
  const Value indices = c["indices"];
  if (!c.Has("dim")) return Take(Flat(x), 0, Flat(indices));
  const int axis = x.Axis(c.Setting("dim"));
  Dims own = x.dims();
  own[axis] = 1;
  Dims dims = BroadcastDims(own, indices.dims());
  const Value spread = Expand(indices, dims);
  dims[axis] = x.dim(axis);
  return TakeAlong(Expand(x, dims), axis, spread);
}

// Without `keeps_own`, an element that gets updates starts from the first of them.
Value Combined(const Along& at, Value updates, std::string_view reduction, bool keeps_own) {
  const auto put = [&](Value x, Value values, std::string_view how) {
    return PutAlong(x, at.axis, at.index, values, how);
  };
  const auto filled = [&](Value like, double value) {
    return Expand(ScalarLike(like, value), like.dims());
  };
  if (reduction == "amax" || reduction == "amin")
    return put(keeps_own ? at.x : put(at.x, updates, "none"), updates, reduction.substr(1));
  const bool multiplies = reduction == "prod" || reduction == "multiply";
  if (!multiplies && reduction != "sum" && reduction != "add" && reduction != "mean")
    Refuse("the reduction ", Quoted(reduction), " is not supported");
  const Value start = keeps_own ? at.x : put(at.x, filled(updates, multiplies ? 1 : 0), "none");
  const Value total = put(start, updates, multiplies ? "mul" : "add");
  if (reduction != "mean") return total;
  const Value counts = Maximum(put(filled(at.x, keeps_own ? 1 : 0), filled(updates, 1), "add"),
                               ScalarLike(total, 1));
  return IsFloating(total.dtype()) ? total / counts : RoundedQuotient(total, counts, "floor");
}

Value Updated(const Call& c, const Along& at, Value updates) {
  const std::string_view reduction = c.String("reduce", c.name().ends_with("_add") ? "add" : "");
  const bool keeps_own = c.Flag("include_self", true);
  if (at.index.element_count() == 0) return c.self();
  return View(reduction.empty() ? PutAlong(at.x, at.axis, at.index, updates, "none")
                                : Combined(at, updates, reduction, keeps_own),
              c.self().dims());
}

Results Scatter(const Call& c) {
  const Along at = AlongOf(c);
  Value updates = c.Term("src value");
  if (updates.rank() == 0 || at.index.element_count() == 0) {
    updates = Expand(updates.rank() == 0 ? updates : ScalarLike(updates, 0), at.index.dims());
  }
  for (int axis = 0; axis < at.index.rank(); ++axis)
    updates = Slice(updates, axis, 0, at.index.dim(axis));
  return Updated(c, at, updates);
}

// Whole slices, one for each index.
Results IndexUpdate(const Call& c) {
  Along at = AlongOf(c);
  Dims dims = at.x.dims();
  dims[at.axis] = at.index.element_count();
  Value updates = c.Term("source value");
  if (c.Has("alpha")) updates = updates * c.Term("alpha");
  at.index = Expand(Flat(at.index), Part(dims, 0, at.axis + 1));
  return Updated(c, at, Expand(updates, dims));
}

Results MaskedSelect(const Call& c) {
  const Dims dims = BroadcastDims(c.self().dims(), c["mask"].dims());
  const Value kept = NonZeroColumns(Flat(Expand(c["mask"], dims)))[0];
  return Take(Flat(Expand(c.self(), dims)), 0, kept);
}

Results MaskedScatter(const Call& c) {
  const Dims dims = BroadcastDims(c.self().dims(), c["mask"].dims());
  return Emit(aten::kMaskedScatter,
              {Expand(c.x(), dims), Expand(c["mask"], dims), c.Term("source")}, {c.dtype(), dims});
}

Results NonZero(const Call& c) {
  const Value positions = NonZeroPositions(c.self());
  return Slice(positions, 1, 0, c.self().rank());
}

Results OneHot(const Call& c) {
  const Value x = c.self();
  Expr classes = c.Int("num_classes", -1);
  if (classes == -1)
    classes = ReadScalar(Reduce(Reduction::kMax, x, Iota(0, x.rank())), kSizeRange) + 1;
  return Equal(Unsqueeze(x, {-1}), Arange(c.graph(), classes, x.dtype()));
}

// In a dtype that holds both.
std::pair<Value, Value> Comparable(Value a, Value b) {
  if (a.dtype() == b.dtype()) return {a, b};
  const bool has_float = IsFloating(a.dtype()) || IsFloating(b.dtype());
  DType dtype = has_float ? DType::kFloat64 : DType::kInt64;
  // A number takes the precision of a tensor of floats.
  if (a.rank() == 0 && IsFloating(b.dtype())) dtype = b.dtype();
  if (b.rank() == 0 && IsFloating(a.dtype())) dtype = a.dtype();
  return {Cast(a, dtype), Cast(b, dtype)};
}

Results IsIn(const Call& c) {
  const auto [x, set] = Comparable(c.self(), c["test_elements test_element"]);
  const Value same = Equal(Unsqueeze(x, {-1}), Flat(set));
  const Value found = Emit(aten::kAny, {same, -1}, {DType::kBool, x.dims()});
  return c.Flag("invert") ? Not(found) : found;
}

// By halving, in as many steps as the longest list needs.
Results Search(const Call& c) {
  Graph& graph = c.graph();
  auto [x, sorted] = Comparable(c["self"], c["boundaries sorted_sequence"]);
  if (c.Has("sorter")) sorted = TakeAlong(sorted, -1, c["sorter"]);
  const bool is_right = c.Choice("side", {"left", "right"}) == 1 || c.Flag("right");
  const Value sought = sorted.rank() == 1 ? Flat(x) : x;
  const Value size = IntegerScalar(graph, sorted.dim(-1));
  Value count = Expand(IntegerScalar(graph, 0), sought.dims());
  const auto longest = static_cast<uint64_t>(std::min(sorted.dim(-1).range().max, kLargestDim));
  for (auto step = static_cast<int64_t>(std::bit_floor(longest)); step > 0; step /= 2) {
    const Value more = Minimum(count + IntegerScalar(graph, step), size);
    const Value met = TakeAlong(sorted, -1, more - 1);
    count = Where(is_right ? Less(sought, met) : LessEqual(sought, met), count, more);
  }
  return View(count, x.dims());
}

Results Unique(const Call& c) {
  const Value x = c.self();
  const bool is_flat = c.name() != "unique_dim";
  const Values found =
      UniqueSlices(is_flat ? Flat(x) : x, is_flat ? 0 : x.Axis(c.Setting("dim")), true);
  // One that was not asked for is declared empty, or as anything.
  Values results = {found[0]};
  results.push_back(c.Flag("return_inverse") ? (is_flat ? View(found[2], x.dims()) : found[2])
                                             : Value());
  results.push_back(c.Flag("return_counts") ? found[3] : Value());
  return results;
}

Results BinCount(const Call& c) {
  const Value x = Cast(c.self(), DType::kInt64);
  const Value least = IntegerTensor(c.graph(), {1}, {c.Int("minlength", 0)});
  const Expr bins = ReadScalar(Reduce(Reduction::kMax, Concat({x + 1, least}, 0), {0}), kSizeRange);
  return PutAlong(Expand(Scalar(c.graph(), c.dtype(), 0), {bins}), 0, x,
                  Expand(c.Term("weights", 1), x.dims()), "add");
}

Results EmbeddingBag(const Call& c) {
  Graph& graph = c.graph();
  const Value indices = Cast(c["indices"], DType::kInt64);
  const Value offsets = Cast(c["offsets"], DType::kInt64);
  const Expr count = indices.dim(0);
  const Expr bags = offsets.dim(0) - (c.Flag("include_last_offset") ? 1 : 0);
  const Value one = IntegerScalar(graph, 1);
  // Each index's bag is the number of offsets up to it. One more bag takes what is left out.
  const Value marks = PutAlong(Expand(IntegerScalar(graph, 0), {count + 1}), 0, offsets,
                               Expand(one, offsets.dims()), "add");
  Value bag = Slice(Emit(aten::kCumsum, {marks, 0}, marks->type), 0, 0, count) - one;
  bag = Where(Equal(indices, IntegerScalar(graph, c.Int("padding_idx", -1))),
              IntegerScalar(graph, bags), bag);
  Value rows = Take(c["weight"], 0, indices);
  if (c.Has("per_sample_weights")) rows = rows * Unsqueeze(c.Term("per_sample_weights"), {1});
  const Value zeros = Expand(ScalarLike(rows, 0), {bags + 1, rows.dim(1)});
  const int64_t mode = c.Setting("mode", 0);
  const std::string_view reduction = mode == 0 ? "sum" : (mode == 1 ? "mean" : "amax");
  return Slice(Combined({zeros, 0, bag}, rows, reduction, mode == 0), 0, 0, bags);
}

Results SuppressOverlaps(const Call& c) {
  const Value scores = WithRank(c["scores"], 3);
  return Pick(SuppressBoxes({.boxes = WithRank(c["dets"], 3),
                             .scores = scores,
                             .most_per_class = scores.dim(2),
                             .overlap_limit = Cast(c["iou_threshold"], DType::kFloat32),
                             .centred = false}),
              1, 2);
}

Results UniqueRuns(const Call& c) {
  if (c.Has("dim") && c.self().rank() > 1) Refuse("it does not take a dim");
  const Value x = Flat(c.self());
  const Expr count = x.dim(0);
  const Expr first = Min(count, 1);
  const Value changes = Not(Equal(Slice(x, 0, first, count), Slice(x, 0, 0, count - first)));
  const Value begins = Pad(changes, {first}, {0}, ScalarLike(changes, 1));
  const Value starts = NonZeroColumns(begins)[0];
  const Value runs =
      Emit(aten::kCumsum, {Cast(begins, DType::kInt64), 0}, {DType::kInt64, x.dims()}) - 1;
  const Value bounds = Concat({starts, IntegerTensor(c.graph(), {1}, {count})}, 0);
  return {Take(x, 0, starts), c.Flag("return_inverse") ? View(runs, c.self().dims()) : Value(),
          c.Flag("return_counts") ? Slice(bounds, 0, 1, starts.dim(0) + 1) - starts : Value()};
}

Results Histogram(const Call& c) {
  const Value x = Cast(Flat(c.self()), DType::kFloat32);
  const double low = c.Real("min", 0);
  const double high = c.Real("max", 0);
  if (low >= high) Refuse("it needs its min and its max");
  const Expr bins = c.Int("bins", 100);
  const Value count = IntegerScalar(c.graph(), bins);
  const Value bin = Cast((x - low) * Cast(count, x.dtype()) / (high - low), DType::kInt64);
  const Value is_inside = And(LessEqual(ScalarLike(x, low), x), LessEqual(x, ScalarLike(x, high)));
  const Value one = Scalar(c.graph(), c.dtype(), 1);
  return Slice(
      PutAlong(Expand(ScalarLike(one, 0), {bins + 1}), 0,
               Where(is_inside, Minimum(bin, count - 1), count), Expand(one, x.dims()), "add"),
      0, 0, bins);
}

Results PutFlat(const Call& c) {
  return View(PutAlong(Flat(c.x()), 0, Flat(c["index"]), Flat(c.Term("source")),
                       c.Flag("accumulate") ? "add" : "none"),
              c.self().dims());
}

// An index may lie outside where the mask is false.
Results MaskedIndex(const Call& c) {
  const Value x = c.self();
  Values indices = c.List("indices");
  for (int64_t axis = 0; axis < std::ssize(indices); ++axis) {
    if (!indices[axis]) continue;
    const Value size = IntegerScalar(c.graph(), x.dim(axis));
    indices[axis] = Minimum(Maximum(Cast(indices[axis], DType::kInt64), -size), size - 1);
  }
  return Where(Truth(c["mask"]), Taken(c, indices), c.Term("fill"));
}

constexpr Operator kIndexOperators[] = {
    {"index", PTERON_TORCH(Taken(c, c.List("indices"))), kMoves},
    {"_unsafe_masked_index", MaskedIndex},
    {"index_put", IndexPut, kMoves, "unsafe"},
    {"index_select", IndexSelect, kMoves},
    {"embedding", PTERON_TORCH(Take(c.self(), 0, c["indices"])), kMoves,
     "padding_idx scale_grad_by_freq sparse"},
    {"gather", Gather, kMoves, "sparse_grad"},
    {"take", PTERON_TORCH(Take(Flat(c.self()), 0, c["index"])), kMoves},
    {"take_along_dim", TakeAlongDim, kMoves},
    {"scatter scatter_add scatter_reduce", Scatter},
    {"index_copy", IndexUpdate, kMoves},
    {"index_add index_fill index_reduce", IndexUpdate},
    {"masked_select", MaskedSelect, kMoves},
    {"masked_scatter", MaskedScatter},
    {"nonzero argwhere", NonZero},
    {"nonzero_numpy", PTERON_TORCH(NonZeroColumns(c.self()))},
    {"one_hot", OneHot},
    {"isin", IsIn, kComputes, "assume_unique"},
    {"bucketize searchsorted", Search, kComputes, "out_int32 right"},
    {"_unique _unique2 unique_dim", Unique, kComputes, "sorted"},
    {"bincount", BinCount},
    {"embedding_bag _embedding_bag _embedding_bag_forward_only", EmbeddingBag, kComputes,
     "scale_grad_by_freq sparse"},
    {"torchvision.nms", SuppressOverlaps},
    {"unique_consecutive", UniqueRuns},
    {"histc", Histogram},
    {"put", PutFlat},
};

}  // namespace

OperatorList IndexOperators() { return kIndexOperators; }

}  // namespace pteron::converter::pt2
