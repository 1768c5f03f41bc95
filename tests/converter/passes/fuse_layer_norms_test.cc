#include "tests/converter/graphs.h"

namespace pteron::converter {
namespace {

constexpr std::string_view kSpelledOut = R"(
    %x float32[4, 4] = input
    %epsilon float32[] = const {0.5}
    %mean float32[4, 1] = aten::mean.out(%x, dim=[1], keepdim=true)
    %centred float32[4, 4] = aten::sub.out(%x, %mean)
    %squares float32[4, 4] = aten::mul.out(%centred, %centred)
    %variance float32[4, 1] = aten::mean.out(%squares, dim=[1], keepdim=true)
    %sum float32[4, 1] = aten::add.out(%variance, %epsilon)
    %root float32[4, 1] = aten::sqrt.out(%sum)
    %y float32[4, 4] = aten::div.out(%centred, %root)
    return %y)";

constexpr std::string_view kFused = R"(
    %x float32[4, 4] = input
    %y float32[4, 4] = pteron::layer_norm(%x, epsilon=0.5, centre=true)
    return %y)";

TEST(FuseLayerNorms, OneThatIsSpelledOutBecomesOne) {
  ExpectRewrite(FuseLayerNorms, kSpelledOut, kFused);
  ExpectRewrite(FuseLayerNorms, With(kSpelledOut, {{"dim=[1]", "dim=[-1]"}}), kFused);
  ExpectRewrite(FuseLayerNorms,
                With(kSpelledOut, {{"%y float32[4, 4] = aten::div.out(%centred, %root)", R"(
      %inverse float32[4, 1] = aten::reciprocal.out(%root)
      %y float32[4, 4] = aten::mul.out(%inverse, %centred))"}}),
                kFused);
}

TEST(FuseLayerNorms, KerasShiftsByTheScaledMean) {
  const std::string parameters = R"(
      %w float32[4] = const {1, 2, 3, 4}
      %b float32[4] = const {5, 6, 7, 8})";
  const std::string text =
      parameters + With(kSpelledOut, {{"%y float32[4, 4] = aten::div.out(%centred, %root)", R"(
      %inverse float32[4, 1] = aten::reciprocal.out(%root)
      %scale float32[4, 4] = aten::mul.out(%inverse, %w)
      %scaled float32[4, 4] = aten::mul.out(%x, %scale)
      %moved float32[4, 4] = aten::mul.out(%mean, %scale)
      %shift float32[4, 4] = aten::sub.out(%b, %moved)
      %y float32[4, 4] = aten::add.out(%scaled, %shift))"}});
  ExpectRewrite(FuseLayerNorms, text, parameters + With(kFused, {{"(%x,", "(%x, %w, %b,"}}));
  ExpectUntouched(FuseLayerNorms, With(text, {{"(%mean, %scale)", "(%variance, %scale)"}}));
  ExpectUntouched(FuseLayerNorms, With(text, {{"(%x, %scale)", "(%centred, %scale)"}}));
  ExpectUntouched(FuseLayerNorms, With(text, {{"%b float32[4]", "%b float32[4, 1]"}}));
  ExpectUntouched(FuseLayerNorms, With(text, {{"(%b, %moved)", "(%x, %moved)"}}));
}

TEST(FuseLayerNorms, TheRootMayBeAnyOperatorThatGivesIt) {
  for (const std::string_view inverse : {
           "%root float32[4, 1] = aten::rsqrt.out(%sum)",
           R"(%power float32[] = const {-0.5}
              %root float32[4, 1] = aten::pow.Tensor_Tensor_out(%sum, %power))",
       }) {
    const std::string text =
        With(kSpelledOut, {{"%root float32[4, 1] = aten::sqrt.out(%sum)", inverse},
                           {"%variance, %epsilon", "%epsilon, %variance"}});
    ExpectRewrite(FuseLayerNorms, With(text, {{"div.out", "mul.out"}}), kFused);
    ExpectUntouched(FuseLayerNorms, text);
  }
}

TEST(FuseLayerNorms, AnyOtherDeviationIsTheInputOfAnRmsNorm) {
  const auto expect_rms = [](std::string_view mean, std::string_view difference) {
    const std::string start = Text("%x float32[4, 4] = input\n%mean ", mean,
                                   "\n%centred float32[4, 4] = ", difference, "\n");
    ExpectRewrite(FuseLayerNorms,
                  Text(start, "%epsilon float32[] = const {0.5}\n",
                       kSpelledOut.substr(kSpelledOut.find("%squares"))),
                  start +
                      "%y float32[4, 4] = pteron::layer_norm(%centred, epsilon=0.5, "
                      "centre=false)\nreturn %y");
  };
  expect_rms("float32[4, 1] = aten::mean.out(%x, [1], true)", "aten::sub.out(%x, %mean, alpha=2)");
  expect_rms("float32[4] = aten::mean.out(%x, [1], false)", "aten::sub.out(%x, %mean)");
  expect_rms("float32[1, 4] = aten::mean.out(%x, [0], true)", "aten::sub.out(%x, %mean)");
}

TEST(FuseLayerNorms, NearMissesStay) {
  for (const std::string& text : {
           With(kSpelledOut, {{"[4, 1]", "[1, 4]"}, {"dim=[1]", "dim=[0]"}}),
           With(kSpelledOut, {{"[4, 1]", "[4]"}, {"keepdim=true", "keepdim=false"}}),
           With(kSpelledOut, {{"%variance, %epsilon", "%variance, %epsilon, alpha=2"}}),
           With(kSpelledOut, {{"%centred, %centred", "%centred, %x"}}),
           With(kSpelledOut, {{"float32", "float64"}}),
           "swappable" + With(kSpelledOut, {{"{0.5}", "{0.5} from \"epsilon\""}}),
           InLoop(kSpelledOut, "%y"),
       }) {
    ExpectUntouched(FuseLayerNorms, text);
  }
}

constexpr std::string_view kAffine = R"(
    %x float32[4, 4] = input
    %w float32[4] = const {1, 2, 3, 4}
    %b float32[4] = const {5}
    %norm float32[4, 4] = pteron::layer_norm(%x, epsilon=0.5, centre=true)
    %scaled float32[4, 4] = aten::mul.out(%w, %norm)
    %y float32[4, 4] = aten::add.out(%scaled, %b)
    return %y)";

TEST(FuseLayerNorms, AWeightAndThenABiasAreTakenIn) {
  const std::string fused = With(kFused, {{"= input", R"(= input
      %w float32[4] = const {1, 2, 3, 4}
      %b float32[4] = const {5})"},
                                          {"(%x,", "(%x, %w, %b,"}});
  ExpectRewrite(FuseLayerNorms, kAffine, fused);
  ExpectUntouched(FuseLayerNorms, With(kAffine, {{"%w float32[4]", "%w float32[4, 1]"}}));
  ExpectUntouched(FuseLayerNorms, With(kAffine, {{"[4] = const {1, 2, 3, 4}", "[] = const {2}"}}));
  ExpectUntouched(FuseLayerNorms, With(kAffine, {{"%w float32[4]", "%w int64[4]"}}));
  ExpectUntouched(FuseLayerNorms, With(kAffine, {{"return %y", "return %y, %norm"}}));
  ExpectUntouched(FuseLayerNorms,
                  With(kAffine, {{"mul.out(%w, %norm", "add.out(%norm, %w, alpha=2"}}));
  ExpectUntouched(FuseLayerNorms, With(kAffine, {{"(%x,", "(%x, bias=%w,"}}));
  ExpectUntouched(FuseLayerNorms, InLoop(kAffine, "%scaled"));
}

TEST(FuseLayerNorms, AnEmptyConstantThatBroadcastsIsNoWeight) {
  ExpectUntouched(FuseLayerNorms, R"(
      %x float32[1, 0] = input
      %w float32[2, 0] = const {}
      %norm float32[1, 0] = pteron::layer_norm(%x, epsilon=0.5, centre=true)
      %y float32[2, 0] = aten::mul.out(%norm, %w)
      return %y)");
}

}  // namespace
}  // namespace pteron::converter
