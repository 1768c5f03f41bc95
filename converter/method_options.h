// Dealing the options of a conversion out to the models that become its methods.
#pragma once

#include <span>
#include <vector>

#include "converter/import_model.h"

namespace pteron::converter {

// The options for each model, by the rules of ConvertMethods. A lone model gets them all. Throws
// if an entry applies to none.
std::vector<ConvertOptions> OptionsOfEach(std::span<const Model> models,
                                          const ConvertOptions& options);

// Leaves each model's options the samples that hold just the inputs of its graph. Throws if a
// sample suits none.
void DealSamples(std::span<const Graph* const> graphs, std::span<ConvertOptions> options);

}  // namespace pteron::converter
