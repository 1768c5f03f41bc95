#include "converter/graph/graph_text.h"
#include "tests/converter/graphs.h"

namespace pteron::converter {
namespace {

// A layer, and then `rest`, in which %c is the constant.
std::string Layer(std::string_view constant, std::string_view rest) {
  return Text(R"(
      %x float32[2, 2] = input
      %w float32[2, 2] = const {1, 2, 3, 4}
      %b float32[2] = const {5, 6}
      %c )",
              constant, R"(
      %p float32[2, 2] = pteron::linear(%x, %w, %b)
      )",
              rest, "\nreturn %y");
}

std::string Fused(std::string_view weights, std::string_view bias, std::string_view more = "") {
  return Text("%x float32[2, 2] = input\n%w float32[2, 2] = const ", weights,
              "\n%b float32[2] = const ", bias, "\n%y float32[2, 2] = pteron::linear(%x, %w, %b",
              more, ")\nreturn %y");
}

std::string Vector(std::string_view elements) { return Text("float32[2] = const ", elements); }

constexpr std::string_view kAdd = "%y float32[2, 2] = aten::add.out(%p, %c)";
constexpr std::string_view kSub = "%y float32[2, 2] = aten::sub.out(%p, %c)";
constexpr std::string_view kMul = "%y float32[2, 2] = aten::mul.out(%c, %p)";
constexpr std::string_view kDiv = "%y float32[2, 2] = aten::div.out(%p, %c)";
constexpr std::string_view kRelu = "%y float32[2, 2] = pteron::activation(%p, [1, 0, inf])";

TEST(FuseEpilogues, AVectorGoesIntoTheWeightsAndTheBias) {
  const std::string c = Vector("{2, -4}");
  ExpectRewrite(FuseEpilogues, Layer(c, kAdd), Fused("{1, 2, 3, 4}", "{7, 2}"));
  ExpectRewrite(FuseEpilogues, Layer(c, kSub), Fused("{1, 2, 3, 4}", "{3, 10}"));
  ExpectRewrite(FuseEpilogues, Layer(c, kMul), Fused("{2, 4, -12, -16}", "{10, -24}"));
  ExpectRewrite(FuseEpilogues, Layer(c, kDiv), Fused("{0.5, 1, -0.75, -1}", "{2.5, -1.5}"));
  ExpectRewrite(FuseEpilogues, Layer(Vector("{0, -inf}"), kAdd),
                Fused("{1, 2, 3, 4}", "{5, -inf}"));
}

// Two layers are joined along `axis`, then scaled, shifted and clamped. `second` is the second
// part.
std::string AfterJoining(int axis, std::string_view second) {
  const std::string type = axis == 1 ? " float32[2, 4] = " : " float32[4, 2] = ";
  return Layer(
      axis == 1 ? "float32[4] = const {2, 3, 4, 5}" : "float32[2] = const {2, 3}",
      Text("%v float32[2, 2] = const {1, 0, 0, 1}\n%q float32[2, 2] = ", second, "\n%j", type,
           "aten::cat.out([%p, %q], ", axis, ")\n%m", type, "aten::mul.out(%j, %c)\n%s", type,
           "aten::add.out(%m, %c)\n%y", type, "pteron::activation(%s, [1, 0, inf])"));
}

TEST(FuseEpilogues, TheyGoIntoEachLayerWhoseChannelsAreJoined) {
  ExpectRewrite(FuseEpilogues, AfterJoining(1, "pteron::linear(%x, %v)"), R"(
      %x float32[2, 2] = input
      %w float32[2, 2] = const {2, 4, 9, 12}
      %b float32[2] = const {12, 21}
      %p float32[2, 2] = pteron::linear(%x, %w, %b, activation=[1, 0, inf])
      %v float32[2, 2] = const {4, 0, 0, 5}
      %c float32[2] = const {4, 5}
      %q float32[2, 2] = pteron::linear(%x, %v, %c, activation=[1, 0, inf])
      %y float32[2, 4] = aten::cat.out([%p, %q], 1)
      return %y)");
  for (const std::string& other :
       {AfterJoining(0, "pteron::linear(%x, %v)"), AfterJoining(1, "aten::add.out(%x, %v)")})
    ExpectRewrite(FuseEpilogues, other, other);
}

TEST(FuseEpilogues, AResidualAndThenAnActivationAreTakenIn) {
  ExpectRewrite(FuseEpilogues, Layer(Vector("{0}"), R"(
      %sum float32[2, 2] = aten::add.out(%x, %p)
      %y float32[2, 2] = pteron::activation(%sum, [9, 0, 0]))"),
                Fused("{1, 2, 3, 4}", "{5, 6}", ", %x, [9, 0, 0]"));
}

TEST(FuseEpilogues, NearMissesStay) {
  const std::string c = Vector("{2, 4}");
  for (const std::string& text : {
           With(Layer(c, kAdd), {{"%p, %c", "%p, %c, alpha=2"}}),
           With(Layer(c, kAdd), {{"%p, %c", "%x, %p, alpha=0.5"}}),
           With(Layer(c, kSub), {{"%p, %c", "%p, %c, alpha=-1"}}),
           With(Layer(c, kSub), {{"%p, %c", "%c, %p"}}),
           With(Layer(c, kSub), {{"%p, %c", "%p, %x"}}),
           With(Layer(c, kDiv), {{"%p, %c", "%c, %p"}}),
           With(Layer(c, kAdd), {{"%p, %c", "%p, %p"}}),
           With(Layer(c, kMul), {{"%w, %b)", "%w, %b, residual=%x)"}}),
           With(Layer(c, kAdd), {{"%w, %b)", "%w, %b, activation=[9, 0, 0])"}}),
           With(Layer(c, kRelu), {{"%w, %b)", "%w, %b, activation=[9, 0, 0])"}}),
           With(Layer(c, kRelu), {{"return %y", "return %y, %p"}}),
           With(Layer(c, kMul), {{"return %y", "return %y, %w"}}),
           With(Layer("float32[1, 1, 2] = const {2}", kAdd), {{"%y float32[", "%y float32[1, "}}),
           With(Layer("float64[2] = const {2}", kAdd), {{"%y float32", "%y float64"}}),
           Layer("int64[2] = const {2}", kMul),
           Layer("float32[2, 1] = const {2, 4}", kAdd),
           Layer("float32[2, 1] = const {2, 4}", kMul),
       }) {
    ExpectUntouched(FuseEpilogues, text);
  }
}

TEST(FuseEpilogues, AnExtremeScaleStaysWhereItIs) {
  for (const char* elements :
       {"{1, inf}", "{-inf}", "{nan, 1}", "{0}", "{1, -0.0}", "{1e-42}", "{3e38, 1}"}) {
    ExpectUntouched(FuseEpilogues, Layer(Vector(elements), kMul));
    ExpectUntouched(FuseEpilogues, Layer(Vector(elements), kDiv));
  }
  ExpectUntouched(FuseEpilogues, With(Layer(Vector("{1000}"), kMul), {{"{1, 2,", "{1e36, 2,"}}));
  ExpectUntouched(FuseEpilogues, With(Layer(Vector("{1000}"), kMul), {{"{5,", "{1e36,"}}));
}

TEST(FuseEpilogues, ABatchNormWithADeadChannelIsStillFolded) {
  constexpr std::string_view kScaleAndShift = R"(
      %scaled float32[2, 2] = aten::mul.out(%p, %c)
      %shift float32[2] = const {1}
      %y float32[2, 2] = aten::add.out(%scaled, %shift))";
  ExpectRewrite(FuseEpilogues, Layer(Vector("{2, 0}"), kScaleAndShift),
                Fused("{2, 4, 0, 0}", "{11, 1}"));
  ExpectUntouched(FuseEpilogues, Layer(Vector("{inf, 0}"), kScaleAndShift));
}

TEST(FuseEpilogues, AddingAndTakingAwayALargeNumberStillRounds) {
  ExpectUntouched(FuseEpilogues, Layer(Vector("{12582912}"), R"(
      %sum float32[2, 2] = aten::add.out(%p, %c)
      %y float32[2, 2] = aten::sub.out(%sum, %c))"));
}

TEST(FuseEpilogues, ASwappableScaleIsFoldedOrRefusedButNeverLeft) {
  const auto swappable = [](std::string_view scale) {
    return "swappable" + With(Layer(Vector(scale), kMul), {{"3, 4}", "3, 4} from \"w\""}});
  };
  ExpectRewrite(FuseEpilogues, swappable("{2, 0} from \"c\""),
                "swappable\n" + Fused(R"({2, 4, 0, 0} from "w" "c")", R"({10, 0} from "c")"));
  for (const char* scale : {"{2, inf} from \"c\"", "{nan} from \"c\"", "{1e38} from \"c\""}) {
    const absl::Status status = Catch([&] {
      Graph graph;
      ParseGraph(swappable(scale), graph);
      FuseEpilogues(graph);
    });
    EXPECT_THAT(MessageOf(status), testing::HasSubstr("--no-optimize")) << scale;
  }
  const std::string blank =
      With(swappable("{0} from \"c\""), {{"{1, 2, 3, 4}", "{0}"}, {"{5, 6}", "{0}"}, {kMul, kDiv}});
  EXPECT_THAT(After(StandardPasses(), blank), testing::Not(testing::HasSubstr("aten::div")));
  // This one is part of the architecture.
  ExpectUntouched(FuseEpilogues, swappable("{inf}"));
}

TEST(FuseEpilogues, NothingMovesIntoALoopOrABranch) {
  for (const std::string_view rest : {kAdd, kMul, kRelu})
    ExpectUntouched(FuseEpilogues, InLoop(Layer(Vector("{2}"), rest), "%y"));
  ExpectUntouched(FuseEpilogues, Layer("bool[] = input", R"(
      %y float32[2, 2] = if(%c)
        %positive float32[2, 2] = pteron::activation(%p, [1, 0, inf])
        return %positive
        return %x)"));
  ExpectRewrite(FuseEpilogues, InLoop(Layer(Vector("{2}"), kAdd), "%p"),
                InLoop(Fused("{1, 2, 3, 4}", "{7, 8}"), "%y"));
}

}  // namespace
}  // namespace pteron::converter
