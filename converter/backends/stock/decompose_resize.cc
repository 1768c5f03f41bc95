// Resizing along one axis, as a gather. The converter runs Pteron's own kernel on a probe: a ramp
// gives the positions that are taken, and an identity matrix the weights that blend them.
#include <algorithm>

#include "converter/backends/stock/decompose.h"
#include "converter/core/error.h"
#include "converter/graph/emit.h"
#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"

namespace pteron::converter {
namespace {

// `table` is [to, from], and mostly zeros. A product with it would spread one NaN or infinity along
// the whole axis, so each result takes only the positions that have a weight.
Value Blend(Value x, int axis, Value table) {
  struct Tap {
    int64_t position;
    float weight;
  };
  const int64_t to = Fixed(table.dim(0));
  const int64_t from = Fixed(table.dim(1));
  std::vector<float> dense(to * from);
  table->constant->ReadRange(0, to * from, reinterpret_cast<std::byte*>(dense.data()));
  std::vector<std::vector<Tap>> rows(to);
  int64_t count = 1;
  for (int64_t i = 0; i < to * from; ++i) {
    if (dense[i] != 0) rows[i / from].push_back({i % from, dense[i]});
    count = std::max<int64_t>(count, std::ssize(rows[i / from]));
  }
  Dims positions(count * to);
  std::vector<float> weights(count * to);
  for (int64_t i = 0; i < to; ++i) {
    std::vector<Tap>& taps = rows[i];
    if (taps.empty()) taps.push_back({0, 0});
    // A short row repeats its last position, and shares that weight: 0 times infinity is NaN.
    taps.back().weight /= static_cast<float>(count - std::ssize(taps) + 1);
    taps.resize(count, Tap(taps.back()));
    for (int64_t tap = 0; tap < count; ++tap) {
      positions[tap * to + i] = taps[tap].position;
      weights[tap * to + i] = taps[tap].weight;
    }
  }
  Graph& graph = x.graph();
  Value result;
  for (int64_t tap = 0; tap < count; ++tap) {
    const Value index = IntegerTensor(graph, {to}, Part(positions, tap * to, (tap + 1) * to));
    Dims dims = x.dims();
    dims[axis] = to;
    const Value taken =
        Emit(aten::kIndexSelect, {.self = x, .dim = axis, .index = index}, {x.dtype(), dims});
    const Value weight =
        FloatTensor(graph, {to}, {weights.begin() + tap * to, weights.begin() + (tap + 1) * to});
    const Value term = taken * AlongAxis(weight, axis, x.rank());
    result = result ? result + term : term;
  }
  return result;
}

}  // namespace

Value DecomposeResize(const Matched<native::Resize>& args) {
  const Value x = args.input;
  const int axis = x.Axis(Fixed(args.dim));
  const Expr from = x.dim(axis);
  const Expr to = args.node->outputs[0].dim(axis);
  const std::string_view mode = args.mode;
  const std::string_view coordinates = args.coordinates;
  if (coordinates == "tf_crop_and_resize") Refuse("no portable operator crops while it resizes");
  const auto resized = [&](Value probe) {
    Args<native::Resize> arguments = args;
    arguments.input = probe;
    arguments.dim = 0;
    return Resized(arguments);
  };
  const bool blends = mode == "linear" || mode == "cubic";
  if (from.is_constant() && to.is_constant()) {
    const Value ramp = Arange(x.graph(), from);
    const Value table = resized(blends ? Cast(Equal(Unsqueeze(ramp, {1}), ramp), x.dtype()) : ramp);
    if (table.is_constant()) return blends ? Blend(x, axis, table) : Take(x, axis, table);
  }
  const Expr factor = FloorDiv(to, from);
  const bool repeats = coordinates == "asymmetric"
                           ? mode == "floor"
                           : coordinates.ends_with("half_pixel") && mode.starts_with("round");
  const bool is_whole = factor.is_constant() && factor * from == to &&
                        (!args.scale || SettingOf(args.scale) == factor.offset());
  if (!repeats || !is_whole)
    Refuse("it needs fixed sizes and scales; fix the input's with --dim or --shape");
  Dims spread = Unsqueeze(x, {axis + 1}).dims();
  spread[axis + 1] = factor;
  return Expand(Unsqueeze(x, {axis + 1}), spread);
}

}  // namespace pteron::converter
