#include "kernels/core/table.h"

#include <algorithm>
#include <vector>

namespace pteron::kernels {

std::span<const Kernel* const> AllKernels() {
  static const std::vector<const Kernel*> kSorted = [] {
    std::vector<const Kernel*> all;
    for (const auto list : {LanguageKernels,       AdvancedIndexKernels,
                            AttentionKernels,      CreateKernels,
                            LayerKernels,          QuantizeKernels,
                            RearrangeKernels,      StatisticsKernels,
                            BinaryKernels,         ChainKernels,
                            ConvolutionKernels,    CopyKernels,
                            GridSampleKernels,     IndexKernels,
                            MatmulKernels,         NormalizeKernels,
                            PoolKernels,           RecurrentKernels,
                            ReduceKernels,         ResizeKernels,
                            RotaryKernels,         SelectKernels,
                            UnaryKernels,          DepthwiseKernels,
                            SeparableKernels,      LinearAttentionKernels,
                            RandomKernels,         UniqueKernels,
                            WriteCacheKernels,     FourierKernels,
                            BlockLinearKernels,    IntegerDepthwiseKernels,
                            IntegerElementKernels, IntegerPoolKernels,
                            IntegerProductKernels}) {
      for (const Kernel& kernel : list()) all.push_back(&kernel);
    }
    std::ranges::sort(all, {}, &Kernel::name);
    return all;
  }();
  return kSorted;
}

const Kernel* FindKernel(std::string_view name) {
  const std::span<const Kernel* const> all = AllKernels();
  const auto found = std::ranges::lower_bound(all, name, {}, &Kernel::name);
  return found != all.end() && (*found)->name == name ? *found : nullptr;
}

absl::StatusOr<const Kernel*> CheckedFormOf(const Kernel& kernel,
                                            std::span<const Argument> arguments,
                                            std::span<Tensor* const> outputs) {
  const auto is_complex = [](const Tensor* tensor) {
    return tensor != nullptr && IsComplex(tensor->dtype);
  };
  const KernelList forms = std::ranges::any_of(arguments, is_complex, &Argument::tensor) ||
                                   std::ranges::any_of(outputs, is_complex)
                               ? ComplexForms()
                               : KernelList();
  const auto form = std::ranges::find(forms, kernel.name, &Kernel::name);
  PTERON_RETURN_IF_ERROR(CheckSignature(kernel, arguments, outputs, form != forms.end()));
  return form != forms.end() ? &*form : &kernel;
}

}  // namespace pteron::kernels
