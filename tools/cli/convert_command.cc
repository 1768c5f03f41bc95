#include <algorithm>
#include <deque>

#include "base/status.h"
#include "converter/import/arrays/npy.h"
#include "tools/cli/commands.h"
#include "tools/cli/convert_report.h"
#include "tools/cli/flag_values.h"
#include "tools/cli/terminal.h"
#include "tools/table.h"

namespace pteron::cli {
namespace {

using tools::Fixed;
using tools::Table;

std::string DescribeMethod(const ConvertReport::Method& method) {
  Table table("lll");
  for (const TensorSpec& spec : method.signature.inputs) {
    table.Add({"input", spec.name, spec.TypeText()});
  }
  for (const TensorSpec& spec : method.signature.outputs) {
    table.Add({"output", spec.name, spec.TypeText()});
  }
  // A language model has dozens of one type.
  for (auto first = method.states.begin(), last = first; first != method.states.end();
       first = last) {
    const std::string type = first->TypeText();
    last = std::find_if(first, method.states.end(),
                        [&](const TensorSpec& spec) { return spec.TypeText() != type; });
    table.Add(
        {"state",
         last - first > 1 ? Text(first->name, " and ", last - first - 1, " more") : first->name,
         type});
  }
  return table.Render();
}

std::string DescribeResult(const ConvertReport& report) {
  std::string text;
  for (const ConvertReport::Method& method : report.methods) {
    if (report.methods.size() > 1)
      text += Text("method ", Printable(method.signature.method), "\n");
    text += DescribeMethod(method);
  }
  if (report.tensor_count > 0) text += Text("  ", Counted(report.tensor_count, "tensor"), "\n");
  if (report.undelegated.empty()) return text;
  Table outside("rll");
  for (const ConvertReport::Undelegated& each : report.undelegated)
    outside.Add({Text(each.count), each.name, each.reason});
  return text + "outside the XNNPACK delegates\n" + outside.Render();
}

std::string DescribeStatistics(const ConvertReport& report) {
  Table phases("lrr");
  phases.Add({"pass", "ms", "nodes"});
  for (const ConvertReport::Phase& phase : report.phases) {
    phases.Add({phase.name, Fixed(phase.seconds * 1000, 2), Text(phase.nodes)});
  }
  std::string text =
      Text("\n", phases.Render(0), "\n", Counted(report.expression_count, "symbolic expression"),
           ", simplified in ", Fixed(report.expression_seconds * 1000, 2), " ms\n");
  if (!report.largest_expressions.empty()) {
    Table largest("rrll");
    largest.Add({"size", "depth", "node", "expression"});
    for (const ConvertReport::Expression& each : report.largest_expressions) {
      largest.Add({Text(each.size), Text(each.depth), each.node, each.text});
    }
    text += largest.Render();
  }
  if (!report.rules_fired.empty()) {
    Table rules("rl");
    for (const auto& [rule, count] : report.rules_fired) rules.Add({Text(count), rule});
    text += "rules fired\n" + rules.Render();
  }
  return text;
}

}  // namespace

Outcome ConvertCommand(const ConvertFlags& flags) {
  ProgressBar bar("writing");
  ConvertOptions options = flags.options;
  options.progress = std::ref(bar);
  options.quantize_progress = [&bar](std::string_view stage, uint64_t done, uint64_t total) {
    bar.Show(stage, done, total);
  };
  options.data = {flags.data.begin(), flags.data.end()};
  std::deque<converter::Array> constants;
  for (const std::string& argument : flags.constants) {
    const auto [name, path] = SplitNamedPath(argument);
    PTERON_REQUIRE(!name.empty(), "--const: expected INPUT=FILE.npy, not ", Quoted(argument));
    PTERON_ASSIGN_OR_RETURN(constants.emplace_back(), converter::ReadNpy(path));
    options.constants[name] = constants.back().view();
  }
  PTERON_ASSIGN_OR_RETURN(const ConvertReport report,
                          flags.methods.empty()
                              ? Convert(flags.input, flags.output, options)
                              : ConvertMethods(flags.methods, flags.output, options));
  for (const std::string& warning : report.warnings) Warn(warning);
  if (flags.json) {
    Print(AsJson(report));
    return Answer::kYes;
  }
  PrintWritten(flags.output, report.file_size);
  if (!options.external_weights.empty()) PrintWritten(options.external_weights, report.data_size);
  Print(DescribeResult(report) + DescribeQuantization(report));
  if (flags.stats) Print(DescribeStatistics(report));
  return Answer::kYes;
}

}  // namespace pteron::cli
