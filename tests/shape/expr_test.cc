#include "shape/expr.h"

#include <algorithm>
#include <array>
#include <random>
#include <set>

#include "base/arithmetic.h"
#include "shape/compile.h"
#include "shape/expr_text.h"
#include "shape/pool.h"
#include "tests/support.h"

namespace pteron::shape {
namespace {

using test::Must;

TEST(Expr, CancelsCommonFactors) {
  Pool pool;
  const Expr a = pool.NewSymbol("a", {});
  const Expr b = pool.NewSymbol("b", {.min = 1});
  const Expr c = pool.NewSymbol("c", {.min = 1});
  EXPECT_EQ(ToString(FloorDiv(a * b * c, 5 * b * c)), "a//5");
}

TEST(Expr, MovesExactTermsOutAndMergesNestedDivisions) {
  Pool pool;
  const Expr a = pool.NewSymbol("a", {});
  const Expr b = pool.NewSymbol("b", {});
  EXPECT_EQ(FloorDiv(6 * a + b + 9, 3), 2 * a + 3 + FloorDiv(b, 3));
  EXPECT_EQ(FloorDiv(FloorDiv(a, 2), 3), FloorDiv(a, 6));
}

TEST(Expr, HasOneFormInWhateverOrderItsPartsWereMade) {
  std::array<std::string_view, 4> parts = {"a//2", "a//3", "b*(a%5)", "min(a, b, 7)"};
  std::set<std::string> forms;
  do {
    Pool pool;
    pool.NewSymbol("a", {.min = 0});
    pool.NewSymbol("b", {.min = 0});
    for (const std::string_view part : parts) Must(ParseExpr(part, pool));
    forms.insert(ToString(Must(ParseExpr(
        "max(a//2, b*(a%5)) + (a//2)*(a//3) + a//3 + a//2 + min(a, b, 7) + b*(a%5)", pool))));
  } while (std::ranges::next_permutation(parts).found);
  EXPECT_EQ(forms.size(), 1U);
}

TEST(Expr, AvoidsKnownUnsoundRewrites) {
  Pool pool;
  const Expr x = pool.NewSymbol("x", {.min = 0});
  pool.NewSymbol("y", {.min = 0});
  const Expr trap = Must(ParseExpr("((24*x+672)*(y//2016)+21)//22", pool));
  EXPECT_EQ(Evaluate(trap, std::array<int64_t, 2>{1, 2016}), 32);
  EXPECT_EQ(Evaluate(FloorDiv(FloorDiv(x, 2), -1), std::array<int64_t, 2>{1, 0}), 0);
  EXPECT_EQ(Evaluate(TruncDiv(-x, 2), std::array<int64_t, 2>{7, 0}), -3);
}

TEST(Expr, ReportsOverflowAndDivisionByZero) {
  Pool pool;
  const Expr x = pool.NewSymbol("x", {});
  EXPECT_EQ(Evaluate(x * x, std::array<int64_t, 1>{int64_t{1} << 32}), std::nullopt);
  EXPECT_EQ(Evaluate(FloorDiv(5, x), std::array<int64_t, 1>{0}), std::nullopt);
}

// A random expression, with its value at each of several points worked out step by step.
class RandomExpr {
 public:
  static constexpr int kPoints = 12;
  struct Sample {
    Expr expr;
    std::array<MaybeInt, kPoints> values;
  };

  explicit RandomExpr(unsigned seed) : random_(seed) {
    for (const Range range : {Range{-30, 30}, Range{0, 40}, Range{1, 9}, Range{-12, -1}}) {
      Sample& symbol =
          symbols_.emplace_back(Sample{pool.NewSymbol(Text("s", symbols_.size()), range)});
      for (int i = 0; i < kPoints; ++i)
        symbol.values[i] = points[i].emplace_back(Between(range.min, range.max));
    }
  }

  Sample Make(int depth) {
    if (depth == 0 || Between(0, 6) == 0) {
      if (Between(0, 1) == 0) return symbols_[Between(0, 3)];
      Sample constant{Between(-8, 12)};
      constant.values.fill(constant.expr.offset());
      return constant;
    }
    const Sample a = Make(depth - 1);
    const Sample b = Make(depth - 1);
    const int64_t operation = Between(0, 7);
    const Expr x = a.expr;
    const Expr y = b.expr;
    Sample result{std::array{x + y, x - y, x * y, FloorDiv(x, y), Mod(x, y), TruncDiv(x, y),
                             Min(x, y), Max(x, y)}[operation]};
    for (int i = 0; i < kPoints; ++i) {
      if (!a.values[i] || !b.values[i]) continue;
      const int64_t p = *a.values[i];
      const int64_t q = *b.values[i];
      result.values[i] = std::array<MaybeInt, 8>{p + q,
                                                 p - q,
                                                 CheckedMul(p, q),
                                                 CheckedFloorDiv(p, q),
                                                 CheckedFloorMod(p, q),
                                                 q == 0 ? MaybeInt() : p / q,
                                                 std::min(p, q),
                                                 std::max(p, q)}[operation];
    }
    return result;
  }

  Pool pool;
  std::array<std::vector<int64_t>, kPoints> points;

 private:
  int64_t Between(int64_t min, int64_t max) {
    return min + static_cast<int64_t>(random_() % (max - min + 1));
  }

  std::mt19937 random_;
  std::vector<Sample> symbols_;
};

TEST(Expr, SimplifiedAndReparsedFormsAgreeWithDirectEvaluation) {
  int compared = 0;
  const int seeds = test::kSanitized ? 200 : 5000;
  for (int seed = 0; seed < seeds; ++seed) {
    RandomExpr maker(seed);
    const RandomExpr::Sample sample = maker.Make(2 + seed % 3);
    const std::string text = ToString(sample.expr);
    for (int i = 0; i < RandomExpr::kPoints; ++i) {
      if (!sample.values[i]) continue;
      ++compared;
      ASSERT_EQ(Evaluate(sample.expr, maker.points[i]), sample.values[i]) << seed << ": " << text;
      ASSERT_TRUE(sample.expr.range().Contains(*sample.values[i])) << seed << ": " << text;
      if (i > 1 || text.find("...") != std::string::npos) continue;
      ASSERT_EQ(Evaluate(Must(ParseExpr(text, maker.pool)), maker.points[i]), sample.values[i])
          << text;
    }
  }
  EXPECT_GT(compared, 6 * seeds);
}

TEST(Expr, LongChainsOfSumsAndChoicesKeepTheirValuesInSmallParts) {
  Pool pool;
  Expr sum = 0;
  Expr largest = 0;
  std::vector<int64_t> values;
  for (int i = 0; i < 1000; ++i) {
    const Expr symbol = pool.NewSymbol(Text("s", i), {0, 1000});
    values.push_back(i * 7 % 1000);
    sum = sum + symbol;
    largest = Max(largest, symbol);
  }
  EXPECT_LT(sum.sum()->terms.size(), 100U);
  EXPECT_LT(SoleAtom(largest)->operands.size(), 100U);
  EXPECT_EQ(Evaluate(sum, values), 499500);
  EXPECT_EQ(Evaluate(FloorDiv(sum - pool.FindSymbol("s1"), 5), values), (499500 - 7) / 5);
  EXPECT_EQ(Evaluate(Must(ParseExpr(ToString(sum), pool)), values), 499500);
  EXPECT_EQ(Evaluate(largest, values), 999);
  EXPECT_EQ(sum.range().max, 1000000);
}

TEST(ParseExpr, RefusesBadAndVeryDeepText) {
  Pool pool;
  for (const std::string& text :
       {std::string("a +"), std::string("min(a"), std::string("1 2"), std::string(),
        std::string(30, '9'), std::string(100000, '('), std::string(100000, '-')}) {
    EXPECT_FALSE(ParseExpr(text, pool).ok()) << text.substr(0, 30);
  }
}

}  // namespace
}  // namespace pteron::shape
