// The kernel table is made of one list from each file of kernels.
#pragma once

#include <span>

#include "kernels/core/kernel.h"

namespace pteron::kernels {

using KernelList = std::span<const Kernel>;

KernelList AdvancedIndexKernels();
KernelList AttentionKernels();
KernelList BinaryKernels();
KernelList BlockLinearKernels();
KernelList ChainKernels();
KernelList ConvolutionKernels();
KernelList CopyKernels();
KernelList CreateKernels();
KernelList DepthwiseKernels();
KernelList FourierKernels();
KernelList GridSampleKernels();
KernelList IndexKernels();
KernelList IntegerDepthwiseKernels();
KernelList IntegerElementKernels();
KernelList IntegerPoolKernels();
KernelList IntegerProductKernels();
KernelList LanguageKernels();
KernelList LayerKernels();
KernelList LinearAttentionKernels();
KernelList MatmulKernels();
KernelList NormalizeKernels();
KernelList PoolKernels();
KernelList QuantizeKernels();
KernelList RandomKernels();
KernelList RearrangeKernels();
KernelList RecurrentKernels();
KernelList ReduceKernels();
KernelList ResizeKernels();
KernelList RotaryKernels();
KernelList SelectKernels();
KernelList SeparableKernels();
KernelList StatisticsKernels();
KernelList UnaryKernels();
KernelList UniqueKernels();
KernelList WriteCacheKernels();

// Second kernels for some of those operators, which take complex tensors where they take numbers.
KernelList ComplexForms();

}  // namespace pteron::kernels

// A row of the table: an operator, and an expression of `call` and of its named arguments `args`.
#define PTERON_KERNEL(op, ...)                                 \
  Kernel {                                                     \
    op, [](Call& call) -> absl::Status {                       \
      [[maybe_unused]] const auto args = call.ArgumentsOf(op); \
      return __VA_ARGS__;                                      \
    }                                                          \
  }
