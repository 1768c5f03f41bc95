#include "converter/expression_report.h"

#include <set>

#include "shape/expr_text.h"
#include "shape/pool.h"

namespace pteron::converter {
namespace {

constexpr size_t kLargestShown = 5;
constexpr size_t kLongestText = 160;
// Far above what real models reach. Beyond it, simplification has probably missed something.
constexpr int64_t kWarningSize = 500;

}  // namespace

void ReportExpressions(Graph& graph, ConvertReport& report) {
  const shape::Pool::Statistics& statistics = graph.pool().statistics();
  report.expression_count = graph.pool().expression_count();
  report.expression_seconds = std::chrono::duration<double>(statistics.time).count();
  for (const auto& [rule, count] : statistics.rules) report.rules_fired.emplace(rule, count);

  std::vector<std::pair<Expr, const Node*>> found;
  std::set<const shape::Sum*> seen;
  ForEachNode(graph.main, [&](const Node& node) {
    const auto add = [&](const Dims& exprs) {
      for (const Expr& expr : exprs) {
        if (expr.sum() != nullptr && seen.insert(expr.sum()).second)
          found.emplace_back(expr, &node);
      }
    };
    for (const Argument& argument : node.arguments) add(argument.integers);
    for (const Value& output : node.outputs) add(output.dims());
  });
  std::ranges::stable_sort(found, std::greater(),
                           [](const auto& entry) { return entry.first.size(); });
  found.resize(std::min(found.size(), kLargestShown));
  for (const auto& [expr, node] : found) {
    std::string text = shape::ToString(expr);
    if (text.size() > kLongestText) text = text.substr(0, kLongestText) + "...";
    report.largest_expressions.push_back({node->origin, text, expr.size(), expr.depth()});
  }
  if (!found.empty() && found[0].first.size() > kWarningSize) {
    report.warnings.push_back(Text("a size at node ", Quoted(found[0].second->origin),
                                   " has grown to an expression of ", found[0].first.size(),
                                   " parts; fixing dimensions with --dim makes it simpler"));
  }
}

}  // namespace pteron::converter
