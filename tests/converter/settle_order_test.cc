#include "converter/graph/settle_order.h"

#include "tests/converter/graphs.h"

namespace pteron::converter {
namespace {

constexpr std::string_view kLeft = "%l float32[2] = aten::sin.out(%x)\n";
constexpr std::string_view kRight = "%r float32[2] = aten::cos.out(%x)\n";

std::string GraphOf(std::string_view first, std::string_view second, std::string_view end) {
  return Text("%x float32[2] = input\n", first, second, end);
}

TEST(SettleOrder, OperandsAndResultsComeInTheOrderOfTheirUse) {
  for (const char* end : {"%y float32[2] = aten::mul.out(%l, %r)\nreturn %y", "return %l, %r"}) {
    ExpectRewrite(SettleOrder, GraphOf(kRight, kLeft, end), GraphOf(kLeft, kRight, end));
    ExpectUntouched(SettleOrder, GraphOf(kLeft, kRight, end));
  }
  const char* const end = "%y float32[2] = aten::mul.out(%l, %r)\nreturn %y";
  ExpectRewrite(SettleOrder, InLoop(GraphOf(kRight, kLeft, end), "%r"),
                InLoop(GraphOf(kLeft, kRight, end), "%l"));
}

TEST(SettleOrder, TheSourcesOwnOrderStays) {
  const auto with_origins = [](Graph& graph) {
    graph.main.nodes[0]->origin = "the first node";
    SettleOrder(graph);
  };
  ExpectUntouched(with_origins, GraphOf(kRight, kLeft, "return %l, %r"));
}

TEST(SettleOrder, RandomNumbersAreDrawnInTheSameOrder) {
  ExpectUntouched(SettleOrder, GraphOf("%r float32[2] = aten::rand.out([2])\n",
                                       "%l float32[2] = aten::randn.out([2])\n", "return %l, %r"));
}

}  // namespace
}  // namespace pteron::converter
