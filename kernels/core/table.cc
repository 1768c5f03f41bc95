#include "kernels/core/table.h"

#include <algorithm>
#include <vector>

namespace pteron::kernels {

namespace {

constexpr std::array kLists = {
    LanguageKernels,
    AdvancedIndexKernels,
    AttentionKernels,
    CreateKernels,
    LayerKernels,
    QuantizeKernels,
    RearrangeKernels,
    StatisticsKernels,
    BinaryKernels,
    ChainKernels,
    ConvolutionKernels,
    CopyKernels,
    GridSampleKernels,
    GroupNormKernels,
    IndexKernels,
    MatmulKernels,
    NormalizeKernels,
    PoolKernels,
    PooledConvolutionKernels,
    RecurrentKernels,
    ReduceKernels,
    ResizeKernels,
    RotaryKernels,
    SelectKernels,
    SpectrumKernels,
    UnaryKernels,
    DepthwiseKernels,
    SeparableKernels,
    LinearAttentionKernels,
    RandomKernels,
    UniqueKernels,
    WriteCacheKernels,
    FourierKernels,
    BlockLinearKernels,
    IntegerDepthwiseKernels,
    IntegerElementKernels,
    IntegerPoolKernels,
    IntegerProductKernels,
};

void AddWithParts(std::string_view name, std::set<std::string_view>& names) {
  if (!names.insert(name).second) return;
  for (const auto make : kLists) {
    const KernelList list = make();
    if (std::ranges::count(list.kernels, name, &Kernel::name) == 0) continue;
    for (const std::string_view part : list.parts) AddWithParts(part, names);
  }
}

}  // namespace

std::span<const Kernel* const> AllKernels() {
  static const std::vector<const Kernel*> kSorted = [] {
    std::vector<const Kernel*> all;
    for (const auto list : kLists) {
      for (const Kernel& kernel : list().kernels) all.push_back(&kernel);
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

std::set<std::string_view> WithParts(const std::set<std::string_view>& kernels) {
  std::set<std::string_view> all;
  for (const std::string_view name : kernels) AddWithParts(name, all);
  if (kernels.contains(kComplexForms)) {
    for (const std::string_view part : ComplexForms().parts) AddWithParts(part, all);
  }
  return all;
}

bool IsCutDown() { return kIsCutDown; }

std::string_view WhoLacksKernels() {
  return IsCutDown() ? "this cut-down build of Pteron" : "this release of Pteron";
}

absl::StatusOr<const Kernel*> LinkedKernelOf(const ops::Definition& op) {
  if (const Kernel* const kernel = FindKernel(op.name)) return kernel;
  return Unsupported("it needs the operator ", op.name, ", which ", WhoLacksKernels(), " lacks");
}

absl::StatusOr<const Kernel*> CheckedFormOf(const Kernel& kernel,
                                            std::span<const Argument> arguments,
                                            std::span<Tensor* const> outputs) {
  const auto is_complex = [](const Tensor* tensor) {
    return tensor != nullptr && IsComplex(tensor->dtype);
  };
  std::span<const Kernel> forms;
  if constexpr (IsListed(kComplexForms)) {
    if (std::ranges::any_of(arguments, is_complex, &Argument::tensor) ||
        std::ranges::any_of(outputs, is_complex)) {
      forms = ComplexForms().kernels;
    }
  }
  const auto form = std::ranges::find(forms, kernel.name, &Kernel::name);
  PTERON_RETURN_IF_ERROR(CheckSignature(kernel, arguments, outputs, form != forms.end()));
  return form != forms.end() ? &*form : &kernel;
}

}  // namespace pteron::kernels
