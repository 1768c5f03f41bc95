// Operators that have a kernel of their own name. Its definition gives the names and the defaults
// of the arguments, and the rules for stock programs do the rest.
#include "converter/import/pt2/call.h"
#include "converter/import/pte/lift.h"
#include "kernels/core/kernel.h"

namespace pteron::converter::pt2 {
namespace {

using Kind = Operand::Kind;

// For "add", those named "aten::add.*" and "aten::add_copy.*".
std::vector<const kernels::Kernel*> KernelsNamed(std::string_view name) {
  const size_t dot = name.find('.');
  const std::string stem = dot == std::string_view::npos
                               ? Text("aten::", name)
                               : Text(name.substr(0, dot), "::", name.substr(dot + 1));
  std::vector<const kernels::Kernel*> found;
  const auto all = kernels::AllKernels();
  for (const std::string& start : {stem + ".", stem + "_copy."}) {
    for (auto at =
             std::ranges::lower_bound(all, std::string_view(start), {}, &kernels::Kernel::name);
         at != all.end() && (*at)->name.starts_with(start); ++at)
      found.push_back(*at);
  }
  return found;
}

bool TakesTensor(ops::Type type) { return type <= ops::Type::kMaybePacked; }

bool Fits(const Call& c, const kernels::Kernel& kernel) {
  for (const auto& [name, operand] : c.statement().arguments) {
    if (operand.kind == Kind::kNone || IsAboutPlacement(name)) continue;
    const auto parameter = std::ranges::find(kernel.parameters, name, &ops::Parameter::name);
    if (parameter == kernel.parameters.end() ||
        TakesTensor(parameter->type) != (operand.kind == Kind::kTensor) ||
        (parameter->type == ops::Type::kInt && operand.kind == Kind::kList))
      return false;
  }
  return std::ranges::all_of(kernel.parameters, [&](const ops::Parameter& parameter) {
    return parameter.fallback.kind != ops::Default::Kind::kRequired || c.Has(parameter.name);
  });
}

Argument ArgumentFor(const Call& c, const ops::Parameter& parameter) {
  const std::string_view name = parameter.name;
  if (!c.Has(name) || (IsAboutPlacement(name) && parameter.is_optional()))
    return DefaultOf(parameter);
  if (TakesTensor(parameter.type)) return c[name];
  if (parameter.type == ops::Type::kTensors || parameter.type == ops::Type::kTensorsWithGaps)
    return c.List(name);
  if (parameter.type == ops::Type::kInt) return c.Int(name);
  if (parameter.type == ops::Type::kInts) return c.IntList(name);
  if (parameter.type == ops::Type::kBool) return c.Flag(name);
  if (parameter.type == ops::Type::kString) return c.String(name);
  if (parameter.type != ops::Type::kScalar)
    Refuse("its argument ", Quoted(name), " is not supported");
  const DType dtype = c.scope().Resolve(c.Get(name)).number.dtype;
  if (dtype == DType::kFloat64) return c.Real(name);
  return dtype == DType::kBool ? Argument(c.Flag(name)) : Argument(c.Int(name));
}

}  // namespace

bool HasKernel(std::string_view name) {
  return !name.starts_with("pteron.") && !name.starts_with("llama.") && !KernelsNamed(name).empty();
}

Results CallKernel(const Call& c) {
  const std::vector<const kernels::Kernel*> candidates = KernelsNamed(c.name());
  const auto kernel =
      std::ranges::find_if(candidates, [&](const kernels::Kernel* each) { return Fits(c, *each); });
  if (kernel == candidates.end()) Refuse("it is not supported with these arguments");
  Arguments arguments;
  for (const ops::Parameter& parameter : (*kernel)->parameters)
    arguments.push_back(ArgumentFor(c, parameter));
  std::vector<converter::Type> declared;
  bool is_known = true;
  for (size_t i = 0; i < c.result_count(); ++i) {
    Dims& dims = declared.emplace_back(converter::Type{c.dtype(i), c.declared_dims(i)}).dims;
    for (Expr& dim : dims) {
      is_known = is_known && dim.is_defined();
      if (!dim.is_defined()) dim = 0;
    }
  }
  return LiftCall(c.graph(), **kernel, arguments, declared, is_known);
}

}  // namespace pteron::converter::pt2
