#include "kernels/table.h"

namespace pteron::kernels {

const Kernel* FindKernel(std::string_view name) {
  for (const auto list :
       {AttentionKernels, BinaryKernels, ConvolutionKernels, CopyKernels, GridSampleKernels,
        IndexKernels, MatmulKernels, NormalizeKernels, PoolKernels, RecurrentKernels, ReduceKernels,
        ResizeKernels, SelectKernels, UnaryKernels}) {
    for (const Kernel& kernel : list()) {
      if (kernel.name == name) return &kernel;
    }
  }
  return nullptr;
}

}  // namespace pteron::kernels
