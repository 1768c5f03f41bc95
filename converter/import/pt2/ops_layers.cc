// Normalisation and losses.
#include <cfloat>

#include "converter/import/pt2/call.h"
#include "converter/import/pte/lift.h"

namespace pteron::converter::pt2 {
namespace {

using enum Reduction;

Value Affine(const Call& c, Value x) {
  if (c.Has("weight")) x = x * AlongAxis(c.Term("weight"), 1, x.rank());
  return c.Has("bias") ? x + AlongAxis(c.Term("bias"), 1, x.rank()) : x;
}

struct Standardized {
  Standardized(Value x, const Ints& axes, double epsilon, bool centre = true)
      : mean(Reduce(kMean, x, axes)) {
    const Value deviation = centre ? x - mean : x;
    scale = Unary(aten::kRsqrt, Reduce(kMean, deviation * deviation, axes) + epsilon);
    const bool is_fusable = x.dtype() == DType::kFloat32 && axes == Ints{-1};
    values = is_fusable ? LayerNorm(x, {}, {}, epsilon, centre) : deviation * scale;
  }

  Value mean;
  Value scale;
  Value values;
};

Results NormalizeRows(const Call& c) {
  const Value x = c.x();
  const Dims inner = c.IntList("normalized_shape");
  const Dims outer = Part(x.dims(), 0, x.rank() - std::ssize(inner));
  const Expr length = shape::ProductOf(inner);
  const bool centre = c.name().ends_with("layer_norm");
  const double least = x.dtype() == DType::kFloat64 ? DBL_EPSILON : FLT_EPSILON;
  const Standardized rows(View(x, Joined({outer, {length}})), {-1},
                          c.Real("eps", centre ? 1e-5 : least), centre);
  Value y = rows.values;
  if (c.Has("weight")) y = y * View(c.Term("weight"), {length});
  if (c.Has("bias")) y = y + View(c.Term("bias"), {length});
  const Dims statistics = Joined({outer, Dims(inner.size(), 1)});
  return {View(y, x.dims()), View(centre ? rows.mean : rows.scale, statistics),
          View(rows.scale, statistics)};
}

Values NormalizeGroups(const Call& c, Expr groups) {
  const Value x = c.x();
  const Expr size = FloorDiv(x.dim(1), groups) * shape::ProductOf(Part(x.dims(), 2, x.rank()));
  const Standardized rows(View(x, {x.dim(0), groups, size}), {-1}, c.Real("eps", 1e-5));
  return {Affine(c, View(rows.values, x.dims())), Squeeze(rows.mean, {2}),
          Squeeze(rows.scale, {2})};
}

Results NormalizeChannels(const Call& c) {
  const Value x = c.x();
  const double epsilon = c.Real("eps");
  if (!c.Flag("training use_input_stats")) {
    return LiftCall(c.graph(), aten::kBatchNormNoTraining,
                    {x, c.Optional("weight"), c.Optional("bias"), c["running_mean"],
                     c["running_var"], 0.0, epsilon},
                    {x->type, x->type, x->type});
  }
  if (c.Has("running_mean running_var")) RefuseTraining();
  if (c.name() == "instance_norm") return NormalizeGroups(c, x.dim(1));
  // Instance norm is decomposed to this, with a batch of 1.
  if (x.dim(0) == 1) return NormalizeGroups(c, x.dim(1))[0];
  Ints axes = Iota(1, x.rank());
  if (!axes.empty()) axes[0] = 0;
  return Affine(c, Standardized(x, axes, epsilon).values);
}

// By PyTorch's numbers for none, mean and sum.
Value Total(const Call& c, Value losses) {
  const int64_t reduction = c.Setting("reduction", 1);
  return reduction == 0
             ? losses
             : Reduce(reduction == 1 ? kMean : kSum, losses, Iota(0, losses.rank()), false);
}

Value Miss(const Call& c) { return c.x() - c.Term("target"); }

Results ClassLoss(const Call& c) {
  const int axis = std::min(c.self().rank() - 1, 1);
  const Value x = c.name() == "cross_entropy_loss" ? LogSoftmax(c.x(), axis) : c.x();
  if (IsFloating(c["target"].dtype()) || c.Real("label_smoothing", 0) != 0)
    Refuse("its targets must be classes, without smoothing");
  const Value target = Cast(c["target"], DType::kInt64);
  const Value ignored = Equal(target, IntegerScalar(c.graph(), c.Int("ignore_index", -100)));
  const Value classes = Where(ignored, ScalarLike(target, 0), target);
  const Value zero = ScalarLike(x, 0);
  const Value weights =
      Where(ignored, zero, c.Has("weight") ? Take(c.Term("weight"), 0, classes) : ScalarLike(x, 1));
  const Value losses = Where(
      ignored, zero, -Squeeze(TakeAlong(x, axis, Unsqueeze(classes, {axis})), {axis}) * weights);
  return c.Setting("reduction", 1) == 1 ? Total(c, losses) / Total(c, weights) : Total(c, losses);
}

constexpr Operator kLayerOperators[] = {
    {"layer_norm native_layer_norm rms_norm _fused_rms_norm", NormalizeRows, Use::kComputes,
     "cudnn_enable"},
    {"group_norm native_group_norm", PTERON_TORCH(NormalizeGroups(c, c.Int("num_groups group"))),
     Use::kComputes, "N C HxW cudnn_enabled"},
    {"batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_functional "
     "_native_batch_norm_legit_no_training _batch_norm_no_update instance_norm",
     NormalizeChannels, Use::kComputes, "momentum cudnn_enabled"},
    {"mse_loss", PTERON_TORCH(Total(c, Miss(c) * Miss(c)))},
    {"l1_loss", PTERON_TORCH(Total(c, Abs(Miss(c))))},
    {"cross_entropy_loss nll_loss nll_loss_nd", ClassLoss},
};

}  // namespace

OperatorList LayerOperators() { return kLayerOperators; }

}  // namespace pteron::converter::pt2
