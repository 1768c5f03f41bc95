// The kernel table is made of one list from each file of kernels.
#pragma once

#include <span>

#include "kernels/kernel.h"

namespace pteron::kernels {

using KernelList = std::span<const Kernel>;

KernelList AttentionKernels();
KernelList BinaryKernels();
KernelList ConvolutionKernels();
KernelList CopyKernels();
KernelList GridSampleKernels();
KernelList IndexKernels();
KernelList MatmulKernels();
KernelList NormalizeKernels();
KernelList PoolKernels();
KernelList RecurrentKernels();
KernelList ReduceKernels();
KernelList ResizeKernels();
KernelList SelectKernels();
KernelList UnaryKernels();

}  // namespace pteron::kernels
