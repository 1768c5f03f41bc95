// One step of the usual recurrent cells, with sigmoid and tanh, after its product.
#pragma once

#include <cstdint>

namespace pteron::kernels::simd {

// Each has the gates' sums in two parts, in the order of pteron::recurrent. It updates `hidden`,
// and writes that to `out` too.
struct CellStep {
  const float* inputs = nullptr;
  const float* products = nullptr;
  int64_t size = 0;
  float* hidden = nullptr;
  float* out = nullptr;
};

void FinishLstmStep(const CellStep& step, float* state);
// Whose reset gate applies after the product. The bias is optional.
void FinishGruStep(const CellStep& step, const float* hidden_bias);

}  // namespace pteron::kernels::simd
