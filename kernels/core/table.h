// The kernel table is made of one list from each file of kernels.
#pragma once

#include <listed_kernels.h>

#include <algorithm>
#include <array>
#include <set>
#include <span>
#include <string_view>

#include "kernels/core/kernel.h"

namespace pteron::kernels {

struct KernelList {
  std::span<const Kernel> kernels;
  // The kernels that any of those call by name, as steps.h does.
  std::span<const std::string_view> parts;
};

constexpr auto NamesOf(const auto&... operators) { return std::array{operators.name...}; }

// With the build's PTERON_KERNELS, only the rows that are listed. Nothing then refers to the rest.
#ifdef PTERON_LISTED_KERNELS
inline constexpr bool kIsCutDown = true;

constexpr bool IsListed(std::string_view name) {
  constexpr std::string_view kList = PTERON_LISTED_KERNELS;
  for (size_t at = kList.find(name); at != std::string_view::npos; at = kList.find(name, at + 1)) {
    if (kList[at - 1] == ' ' && kList[at + name.size()] == ' ') return true;
  }
  return false;
}

template <const auto& kRows>
inline constexpr auto kLinked = [] {
  std::array<Kernel, std::ranges::count_if(kRows, IsListed, &Kernel::name)> listed{};
  std::ranges::copy_if(kRows, listed.begin(), IsListed, &Kernel::name);
  return listed;
}();
#else
inline constexpr bool kIsCutDown = false;

constexpr bool IsListed(std::string_view /*name*/) { return true; }

template <const auto& kRows>
inline constexpr std::span<const Kernel> kLinked = kRows;
#endif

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
KernelList GroupNormKernels();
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
KernelList PooledConvolutionKernels();
KernelList QuantizeKernels();
KernelList RandomKernels();
KernelList RearrangeKernels();
KernelList RecurrentKernels();
KernelList ReduceKernels();
KernelList ResizeKernels();
KernelList RotaryKernels();
KernelList SelectKernels();
KernelList SpectrumKernels();
KernelList SeparableKernels();
KernelList StatisticsKernels();
KernelList UnaryKernels();
KernelList UniqueKernels();
KernelList WriteCacheKernels();

// Second kernels for some of those operators, which take complex tensors where they take numbers.
KernelList ComplexForms();

// What a list names besides kernels: those forms, and the code for two kinds of program.
inline constexpr std::string_view kComplexForms = "complex";
inline constexpr std::string_view kStockMethods = "stock";
inline constexpr std::string_view kXnnpackDelegates = "xnnpack";

// The names, and those of all the kernels that theirs may call.
std::set<std::string_view> WithParts(const std::set<std::string_view>& kernels);

}  // namespace pteron::kernels

// A row of the table: an operator, and an expression of `call` and of its named arguments `args`.
#define PTERON_KERNEL(op, ...)                                 \
  Kernel {                                                     \
    op, [](Call& call) -> absl::Status {                       \
      [[maybe_unused]] const auto args = call.ArgumentsOf(op); \
      return __VA_ARGS__;                                      \
    }                                                          \
  }
