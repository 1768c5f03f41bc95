#include "tools/cli/convert_report.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "tools/json_writer.h"
#include "tools/table.h"

namespace pteron::cli {
namespace {

using tools::Table;
using Weight = ConvertReport::Weight;

constexpr size_t kWeightsNamed = 3;
constexpr size_t kLayersShown = 8;

std::string AsPercent(double fraction) {
  return std::isfinite(fraction) ? tools::Fixed(fraction * 100, 3) + "%" : "not comparable";
}

// A line for each format and reason, with the largest weights of a reason by name.
std::string DescribeWeights(std::vector<Weight> weights) {
  std::ranges::stable_sort(weights, std::greater<>(), &Weight::elements);
  std::map<std::pair<std::string, std::string>, std::vector<Weight>> groups;
  double total = 0;
  for (const Weight& weight : weights) {
    groups[{weight.reason, weight.format}].push_back(weight);
    total += static_cast<double>(weight.elements);
  }
  Table table("lrrl");
  for (const auto& [key, group] : groups) {
    const auto& [reason, format] = key;
    double elements = 0;
    std::vector<std::string> names;
    for (const Weight& weight : group) {
      elements += static_cast<double>(weight.elements);
      if (names.size() < kWeightsNamed) names.push_back(weight.name);
    }
    if (group.size() > names.size()) names.push_back(Text(group.size() - names.size(), " more"));
    std::vector<std::string> row = {format, Counted(std::ssize(group), "tensor"),
                                    tools::Percent(elements, total)};
    if (!reason.empty()) row.push_back(Text(reason, ": ", Join(names)));
    table.Add(std::move(row));
  }
  return weights.empty() ? "" : "weights\n" + table.Render();
}

void WriteSpecs(tools::JsonWriter& json, const std::vector<TensorSpec>& specs) {
  json.Objects(specs, [&](const TensorSpec& spec) {
    json.Key("name").Value(spec.name);
    json.Key("type").Value(spec.TypeText());
  });
}

}  // namespace

std::string DescribeQuantization(const ConvertReport& report) {
  std::string text = DescribeWeights(report.weights);
  Table outputs("lrl");
  for (const ConvertReport::OutputError& each : report.output_errors) {
    outputs.Add({each.name, AsPercent(each.relative_error),
                 Text("largest difference ", each.largest_difference)});
  }
  if (!report.output_errors.empty()) text += "error against float32\n" + outputs.Render();
  Table layers("lrl");
  for (size_t i = 0; i < std::min(kLayersShown, report.layer_costs.size()); ++i) {
    const ConvertReport::LayerCost& each = report.layer_costs[i];
    layers.Add({each.weight, AsPercent(each.relative_error), each.node});
  }
  if (!report.layer_costs.empty())
    text +=
        "error from one weight alone, largest first; --keep takes these names\n" + layers.Render();
  return text;
}

std::string AsJson(const ConvertReport& report) {
  tools::JsonWriter json;
  json.Object([&] {
    json.Key("file_size").Value(report.file_size);
    json.Key("data_size").Value(report.data_size);
    json.Key("tensor_count").Value(report.tensor_count);
    WriteSpecs(json.Key("inputs"), report.signature.inputs);
    WriteSpecs(json.Key("outputs"), report.signature.outputs);
    WriteSpecs(json.Key("states"), report.states);
    json.Key("methods").Objects(report.methods, [&](const ConvertReport::Method& method) {
      json.Key("name").Value(method.signature.method);
      WriteSpecs(json.Key("inputs"), method.signature.inputs);
      WriteSpecs(json.Key("outputs"), method.signature.outputs);
      WriteSpecs(json.Key("states"), method.states);
    });
    json.Key("warnings").Value(report.warnings);
    json.Key("undelegated").Objects(report.undelegated, [&](const auto& each) {
      json.Key("operator").Value(each.name);
      json.Key("count").Value(each.count);
      json.Key("reason").Value(each.reason);
    });
    json.Key("weights").Objects(report.weights, [&](const Weight& each) {
      json.Key("name").Value(each.name);
      json.Key("elements").Value(each.elements);
      json.Key("format").Value(each.format);
      json.Key("reason").Value(each.reason);
    });
    json.Key("output_errors").Objects(report.output_errors, [&](const auto& each) {
      json.Key("name").Value(each.name);
      json.Key("relative_error").Value(each.relative_error);
      json.Key("largest_difference").Value(each.largest_difference);
    });
    json.Key("layer_costs").Objects(report.layer_costs, [&](const auto& each) {
      json.Key("weight").Value(each.weight);
      json.Key("node").Value(each.node);
      json.Key("relative_error").Value(each.relative_error);
    });
  });
  return json.text();
}

}  // namespace pteron::cli
