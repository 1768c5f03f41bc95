// Prints docs/operators.md.
#include <iostream>

#include "pteron/convert.h"

int main() {
  const std::vector<pteron::OperatorSupport> operators = pteron::SupportedOnnxOperators();
  std::cout
      << "# ONNX operators\n\n"
         "This page is generated: `build/test/bin/pteron_operator_table > docs/operators.md`.\n\n"
         "These "
      << operators.size()
      << " operators of the default domain convert, from opset 7 on, each with the meaning\n"
         "of the model's own opset. So do model-local functions. Any other operator is refused by "
         "name, as are\n"
         "sequences, optionals, strings, sparse tensors and 4-bit or 8-bit floats.\n\n"
         "## Without limits of their own\n\n";
  size_t width = 0;
  for (const pteron::OperatorSupport& each : operators) {
    if (!each.limits.empty()) continue;
    const bool wraps = width + each.name.size() > 96;
    std::cout << (width == 0 ? "" : (wraps ? ",\n" : ", ")) << each.name;
    width = (wraps ? 0 : width) + each.name.size() + 2;
  }
  std::cout << "\n\n## With limits\n\n| Operator | Limits |\n| --- | --- |\n";
  for (const pteron::OperatorSupport& each : operators) {
    if (!each.limits.empty()) std::cout << "| " << each.name << " | " << each.limits << " |\n";
  }
}
