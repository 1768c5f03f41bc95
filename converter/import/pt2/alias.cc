#include "converter/import/pt2/alias.h"

#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "converter/import/pte/lift.h"

namespace pteron::converter::pt2 {
namespace {

// A write goes through all the views that lead to its tensor.
void ExpectShallow(int64_t depth) {
  constexpr int64_t kMostViews = 256;
  if (depth > kMostViews) Refuse("it writes among views of views, above the limit of ", kMostViews);
}

// For any view: the same view of the elements' positions says where each one goes.
Value ScatteredInto(Value whole, const Alias::Viewer& viewer, Value part) {
  const Expr count = whole.element_count();
  const Value positions = viewer(View(Arange(whole.graph(), count), whole.dims()));
  const Dims flat = {part.element_count()};
  return View(PutAlong(View(whole, {count}), 0, View(positions, flat), View(part, flat), "none"),
              whole.dims());
}

// The nodes by which a view is made of `whole`, last first; or nothing, unless each can be undone.
std::optional<std::vector<const Node*>> StepsOf(Value whole, const Alias::Viewer& viewer) {
  Block unused;
  const Graph::Insertion insertion(whole.graph(), unused);
  const Value source = whole.graph().NewValue(whole->type);
  std::vector<const Node*> steps;
  for (Value x = viewer(source); x != source; x = steps.back()->input(0)) {
    const Node* const node = steps.emplace_back(x->producer);
    if (node == nullptr ||
        !(node->Is(aten::kViewCopy) || node->Is(aten::kPermuteCopy) || node->Is(aten::kSliceCopy)))
      return std::nullopt;
  }
  return steps;
}

Value PutBack(Value whole, std::span<const Node* const> steps, Value part) {
  if (steps.empty()) return part;
  const Node& first = *steps.back();
  steps = steps.first(steps.size() - 1);
  if (first.Is(aten::kViewCopy))
    return View(PutBack(View(whole, first.outputs[0].dims()), steps, part), whole.dims());
  if (const auto permutation = Match(first, aten::kPermuteCopy)) {
    const Ints order = Fixed(permutation->dims);
    return Permute(PutBack(Permute(whole, order), steps, part), InversePermutation(order));
  }
  const auto cut = *Match(first, aten::kSliceCopy);
  const Value old = Slice(whole, Fixed(cut.dim), *cut.start, *cut.end, cut.step);
  return LiftCall(whole.graph(), aten::kSliceScatter,
                  {whole, PutBack(old, steps, part), cut.dim, cut.start, cut.end, cut.step},
                  {whole->type})[0];
}

// Sizes and strides, with those that lie end to end merged.
std::vector<std::pair<uint64_t, uint64_t>> RunsOf(const TensorMeta& meta) {
  std::vector<std::pair<uint64_t, uint64_t>> runs;
  for (size_t axis = 0; axis < meta.sizes.size(); ++axis) {
    const uint64_t size = meta.sizes[axis].example;
    const uint64_t stride = meta.strides[axis].example;
    if (size == 1) continue;
    if (!runs.empty() && runs.back().second == size * stride) {
      runs.back() = {runs.back().first * size, stride};
    } else {
      runs.emplace_back(size, stride);
    }
  }
  return runs;
}

}  // namespace

Alias::Alias(Value value, Alias& parent, Viewer viewer)
    : value_(value),
      parent_(&parent),
      root_(parent.root_),
      viewer_(std::move(viewer)),
      depth_(parent.depth_ + 1),
      version_(root_->version_) {}

Value Alias::Read() {
  if (!value_) Refuse("it uses a result that is only there for training");
  if (version_ != root_->version_) Refresh();
  return value_;
}

void Alias::Refresh() {
  ExpectShallow(depth_);
  value_ = viewer_(parent_->Read());
  version_ = root_->version_;
}

void Alias::Write(Value value) {
  ExpectShallow(depth_);
  if (root_->is_frozen_) Refuse("it writes to memory that is seen as two dtypes");
  if (parent_ == nullptr) {
    ++root_->version_;
  } else {
    const Value whole = parent_->Read();
    const auto steps = StepsOf(whole, viewer_);
    parent_->Write(steps ? PutBack(whole, *steps, value) : ScatteredInto(whole, viewer_, value));
    // Its elements may overlap, and are then not what was written.
    if (!steps) return;
  }
  value_ = value;
  version_ = root_->version_;
}

bool CanBeView(const TensorMeta& source, const TensorMeta& result) {
  return source.dtype == result.dtype && RunsOf(source) == RunsOf(result);
}

}  // namespace pteron::converter::pt2
