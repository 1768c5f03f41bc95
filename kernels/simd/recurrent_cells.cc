#include "kernels/simd/targets.h"

#include "kernels/simd/recurrent_cells.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/recurrent_cells.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {
namespace {

HWY_INLINE Vec SumOfGate(const CellStep& step, int64_t gate, int64_t i, int64_t lanes) {
  const int64_t at = gate * step.size + i;
  return hn::Add(LoadUpTo(step.products + at, lanes), LoadUpTo(step.inputs + at, lanes));
}

HWY_INLINE void Emit(const CellStep& step, Vec hidden, int64_t i, int64_t lanes) {
  StoreUpTo(hidden, step.hidden + i, lanes);
  StoreUpTo(hidden, step.out + i, lanes);
}

// In two loops, since a CPU cannot look past one chain of so many steps to start the next.
void LstmStep(const CellStep& step, float* state) {
  ForVectors(step.size, [=](int64_t i, int64_t lanes) PTERON_INLINED {
    const Vec gain =
        hn::Mul(Sigmoid(SumOfGate(step, 0, i, lanes)), Tanh(SumOfGate(step, 3, i, lanes)));
    const Vec cell =
        hn::MulAdd(Sigmoid(SumOfGate(step, 2, i, lanes)), LoadUpTo(state + i, lanes), gain);
    StoreUpTo(cell, state + i, lanes);
  });
  ForVectors(step.size, [=](int64_t i, int64_t lanes) PTERON_INLINED {
    Emit(step, hn::Mul(Tanh(LoadUpTo(state + i, lanes)), Sigmoid(SumOfGate(step, 1, i, lanes))), i,
         lanes);
  });
}

void GruStep(const CellStep& step, const float* hidden_bias) {
  ForVectors(step.size, [=](int64_t i, int64_t lanes) PTERON_INLINED {
    const Vec update = Sigmoid(SumOfGate(step, 0, i, lanes));
    const Vec reset = Sigmoid(SumOfGate(step, 1, i, lanes));
    Vec product = LoadUpTo(step.products + 2 * step.size + i, lanes);
    if (hidden_bias != nullptr) product = hn::Add(product, LoadUpTo(hidden_bias + i, lanes));
    const Vec candidate =
        Tanh(hn::MulAdd(product, reset, LoadUpTo(step.inputs + 2 * step.size + i, lanes)));
    const Vec kept = hn::Mul(update, LoadUpTo(step.hidden + i, lanes));
    Emit(step, hn::MulAdd(hn::Sub(Splat(1), update), candidate, kept), i, lanes);
  });
}

}  // namespace
}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron::kernels::simd {

HWY_EXPORT(LstmStep);
HWY_EXPORT(GruStep);

void FinishLstmStep(const CellStep& step, float* state) {
  HWY_DYNAMIC_DISPATCH(LstmStep)(step, state);
}

void FinishGruStep(const CellStep& step, const float* hidden_bias) {
  HWY_DYNAMIC_DISPATCH(GruStep)(step, hidden_bias);
}

}  // namespace pteron::kernels::simd
#endif
