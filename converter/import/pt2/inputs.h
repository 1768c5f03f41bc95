// The inputs that a user of the model gives.
#pragma once

#include "converter/import/pt2/sizes.h"
#include "pteron/convert.h"

namespace pteron::converter::pt2 {

// Makes them inputs of the graph, or constants, as the options say, and defines their sizes. Adds
// the checks that the export assumed. Gives a value for each of the main graph's inputs, which is
// empty for those that are stored or fixed.
Values DeclareInputs(const Program& program, const ConvertOptions& options, Graph& graph,
                     Sizes& sizes);

}  // namespace pteron::converter::pt2
