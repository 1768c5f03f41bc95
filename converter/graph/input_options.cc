#include "converter/graph/input_options.h"

#include "base/cast.h"
#include "converter/core/obstacles.h"

namespace pteron::converter {
namespace {

template <typename Map>
void CheckNames(const Map& given, const HashSet<std::string>& known, std::string_view noun,
                Obstacles& obstacles) {
  for (const auto& [name, setting] : given) {
    if (known.contains(name)) continue;
    std::vector<std::string> names;
    for (const std::string& each : known) names.push_back(Quoted(each));
    std::ranges::sort(names);
    obstacles.Add("", Invalid("the model has no ", noun, " ", Quoted(name), "; it has ",
                              names.empty() ? "none" : Join(names)));
  }
}

}  // namespace

void CheckInputOptions(const ConvertOptions& options, const HashSet<std::string>& inputs,
                       const HashSet<std::string>& dims) {
  Obstacles obstacles;
  CheckNames(options.shapes, inputs, "input", obstacles);
  CheckNames(options.constants, inputs, "input", obstacles);
  CheckNames(options.dims, dims, "free dimension", obstacles);
  Check(obstacles.status());
}

std::optional<Ints> GivenShape(const ConvertOptions& options, const std::string& input) {
  if (const auto constant = options.constants.find(input); constant != options.constants.end())
    return Ints(constant->second.shape.begin(), constant->second.shape.end());
  const auto shape = options.shapes.find(input);
  return shape == options.shapes.end() ? std::nullopt : std::optional(shape->second);
}

Value GivenConstant(Graph& graph, const TensorView& given, DType dtype) {
  PTERON_EXPECT(IsArithmetic(given.dtype) && given.shape.size() <= kMaxRank &&
                    CheckedByteSize(given.dtype, given.shape),
                "the value given for it is not a valid tensor");
  return graph.NewConstant(OwnedConstant(dtype, Shape(given.shape), Check(CopyAs(given, dtype))));
}

}  // namespace pteron::converter
