// Attention and rotary embedding, against their definitions in double precision.
#include <cmath>
#include <limits>
#include <numeric>

#include "base/cast.h"
#include "kernels/core/strided.h"
#include "kernels/simd/extensions.h"
#include "ops/masked_attention.h"
#include "ops/transformer.h"
#include "tests/kernels/run_kernel.h"
#include "tests/support.h"

namespace pteron::kernels {
namespace {

using test::Must;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kLowest = std::numeric_limits<float>::lowest();
// A result is a mean of values in [-1, 1]. Its weights are off by the rounding of scores below 8.
constexpr double kTolerance = 4e-6;

using Order = std::array<int64_t, 4>;
constexpr Order kHeadsFirst = {0, 1, 2, 3};
constexpr Order kPositionsThenHeads = {0, 2, 1, 3};
constexpr Order kPositionsFirst = {1, 2, 0, 3};
constexpr Order kPositionsLast = {0, 1, 3, 2};

// Within one test, since working out what to expect takes longer than all of them.
void ForEachTarget(const std::function<void()>& body) {
  for (const std::string_view target : simd::PlainTargets()) {
    SCOPED_TRACE(target);
    EXPECT_TRUE(simd::ForceTarget(target));
    body();
  }
  simd::ForceTarget("");
}

// Where the first element is that differs, or -1. NaN equals NaN.
int64_t FirstMismatch(const Floats& actual, const std::vector<double>& expected, double tolerance) {
  const auto agree = [&](float a, double b) {
    return std::abs(a - b) <= tolerance || (std::isnan(a) && std::isnan(b));
  };
  const auto [a, b] = std::ranges::mismatch(actual.values, expected, agree);
  return a == actual.values.end() && b == expected.end() ? -1 : b - expected.begin();
}

// Random elements, which `order` makes [batch, heads, length, depth]. Sizes of 1 broadcast.
class Operand {
 public:
  Operand(const Shape& sizes, Order order, DType dtype, int seed)
      : order_(order), bytes_(sizes.element_count() * ElementSize(dtype)) {
    tensor_ = {dtype, Layout::kRowMajor, sizes, bytes_.data()};
    for (int i = 0; i < 4; ++i) tensor_.shape[static_cast<int>(order[i])] = sizes[i];
    walk_ = Must(Permuted(tensor_.shape, order));
    const std::vector<float> random = test::RandomFloats(sizes.element_count(), seed);
    CastElements(DType::kFloat32, random.data(), dtype, bytes_.data(), std::ssize(random));
  }

  const Tensor& tensor() const { return tensor_; }
  Integers order() const { return order_; }
  int64_t size(int dim) const { return walk_.sizes[dim]; }
  void Set(Order at, float value) { StoreAs(tensor_.dtype, bytes_.data(), IndexOf(at), value); }
  // For each element that `value` has one for.
  void Fill(const std::function<std::optional<float>(Order)>& value) {
    for (int64_t i = 0; i < tensor_.element_count(); ++i) {
      const Order at = {i / walk_.sizes.Product(1, 4), i / walk_.sizes.Product(2, 4) % size(1),
                        i / size(3) % size(2), i % size(3)};
      if (const std::optional<float> given = value(at)) Set(at, *given);
    }
  }
  // Dense [length, depth], for one of `heads`.
  std::vector<float> Head(int64_t b, int64_t head, int64_t heads) const {
    std::vector<float> all(tensor_.element_count());
    CastElements(tensor_.dtype, bytes_.data(), DType::kFloat32, all.data(), std::ssize(all));
    std::vector<float> own(size(2) * size(3));
    const int64_t first = IndexOf({b % size(0), head / (heads / size(1)), 0, 0});
    for (int64_t i = 0; i < std::ssize(own); ++i)
      own[i] = all[first + i / size(3) * walk_.strides[2] + i % size(3) * walk_.strides[3]];
    return own;
  }

 private:
  int64_t IndexOf(Order at) const {
    return std::inner_product(at.begin(), at.end(), walk_.strides.begin(), int64_t{0});
  }

  Order order_;
  std::vector<std::byte> bytes_;
  Tensor tensor_;
  Walk walk_;
};

struct Problem {
  int64_t batch = 1;
  int64_t heads = 2;
  int64_t key_heads = 1;
  int64_t queries = 1;
  int64_t keys = 1;
  int64_t depth = 8;
  int64_t value_depth = depth;
  Order order = kHeadsFirst;
  DType dtype = DType::kFloat32;
};

// A windowed attention. It starts out with every key in sight.
struct Case {
  explicit Case(const Problem& s)
      : sizes(s),
        queries({s.batch, s.heads, s.queries, s.depth}, kPositionsThenHeads, DType::kFloat32, 1),
        keys({s.batch, s.key_heads, s.keys, s.depth}, s.order, s.dtype, 2),
        values({s.batch, s.key_heads, s.keys, s.value_depth}, s.order, s.dtype, 3) {}

  void AddMask(const Shape& shape) { mask.emplace(shape, kHeadsFirst, DType::kFloat32, 4); }

  bool Sees(int64_t b, int64_t query, int64_t key) const {
    const int64_t own = start + (starts.empty() ? 0 : starts[b]) + query;
    return (length < 0 || key < length) && (lengths.empty() || key < lengths[b]) &&
           (before < 0 || key >= own - before) && (after < 0 || key <= own + after);
  }

  // So that reading them shows.
  void SpoilUnseenKeys() {
    const auto spoil = [&](Order at) -> std::optional<float> {
      for (int64_t query = 0; query < sizes.queries; ++query) {
        if (Sees(at[0], query, at[2])) return std::nullopt;
      }
      return NAN;
    };
    keys.Fill(spoil);
    values.Fill(spoil);
  }

  absl::StatusOr<Floats> Run(int threads) {
    const Tensor start_list{DType::kInt32, Layout::kRowMajor, {std::ssize(starts)}, starts.data()};
    const Tensor length_list{
        DType::kInt64, Layout::kRowMajor, {std::ssize(lengths)}, lengths.data()};
    const Floats sink_list({std::ssize(sinks)}, sinks);
    return RunKernel(native::kWindowedAttention,
                     {.queries = queries.tensor(),
                      .keys = keys.tensor(),
                      .values = values.tensor(),
                      .mask = mask ? &mask->tensor() : nullptr,
                      .scale = scale,
                      .zero_nan_rows = zero_nan_rows,
                      .query_dims = queries.order(),
                      .key_dims = keys.order(),
                      .value_dims = values.order(),
                      .result_dims = kPositionsThenHeads,
                      .start = start,
                      .starts = starts.empty() ? nullptr : &start_list,
                      .length = length,
                      .lengths = lengths.empty() ? nullptr : &length_list,
                      .before = before,
                      .after = after,
                      .cap = cap,
                      .sinks = sinks.empty() ? nullptr : &sink_list.tensor},
                     threads);
  }

  // Scores are rounded to float32, where the lowest number swallows whatever is added to it.
  void ComputeHead(int64_t b, int64_t head, std::vector<double>& result) const {
    const std::vector<float> q = queries.Head(b, head, sizes.heads);
    const std::vector<float> k = keys.Head(b, head, sizes.heads);
    const std::vector<float> v = values.Head(b, head, sizes.heads);
    const std::vector<float> m = mask ? mask->Head(b, head, sizes.heads) : std::vector<float>();
    for (int64_t i = 0; i < sizes.queries; ++i) {
      std::vector<std::pair<int64_t, double>> scores;
      double largest = sinks.empty() ? -kInfinity : sinks[head];
      for (int64_t j = 0; j < sizes.keys; ++j) {
        if (!Sees(b, i, j)) continue;
        double score = 0;
        for (int64_t d = 0; d < sizes.depth; ++d)
          score += scale * q[i * sizes.depth + d] * k[j * sizes.depth + d];
        if (cap > 0) score = cap * std::tanh(score / cap);
        if (mask) score += m[i % mask->size(2) * mask->size(3) + j % mask->size(3)];
        largest = std::max(largest, scores.emplace_back(j, static_cast<float>(score)).second);
      }
      double total = sinks.empty() ? 0 : std::exp(sinks[head] - largest);
      for (auto& [j, score] : scores) total += score = std::exp(score - largest);
      const bool is_zero = zero_nan_rows && !(total > 0);
      for (int64_t d = 0; d < sizes.value_depth; ++d) {
        double sum = 0;
        for (const auto& [j, weight] : scores)
          sum += (is_zero ? 0 : weight) * v[j * sizes.value_depth + d];
        result[((b * sizes.queries + i) * sizes.heads + head) * sizes.value_depth + d] =
            is_zero ? sum : sum / total;
      }
    }
  }

  std::vector<double> Expected() const {
    std::vector<double> expected(sizes.batch * sizes.heads * sizes.queries * sizes.value_depth);
    for (int64_t i = 0; i < sizes.batch * sizes.heads; ++i)
      ComputeHead(i / sizes.heads, i % sizes.heads, expected);
    return expected;
  }

  void Check() {
    SCOPED_TRACE(Text(sizes.queries, " queries and ", sizes.keys, " keys"));
    const std::vector<double> expected = Expected();
    ForEachTarget([&] { EXPECT_EQ(FirstMismatch(Must(Run(1)), expected, kTolerance), -1); });
  }

  Problem sizes;
  Operand queries;
  Operand keys;
  Operand values;
  std::optional<Operand> mask;
  double scale = 0.4;
  bool zero_nan_rows = false;
  int64_t start = 0;
  std::vector<int32_t> starts;
  int64_t length = -1;
  std::vector<int64_t> lengths;
  int64_t before = -1;
  int64_t after = -1;
  double cap = 0;
  std::vector<float> sinks;
};

// Up to 8 queries go one way, and more go another.
constexpr int64_t kQueryCounts[] = {3, 19};

TEST(Attention, TakesAnySizesLayoutsAndGroups) {
  constexpr DType kHalf = DType::kFloat16;
  for (const Problem& sizes : std::initializer_list<Problem>{
           {1, 9, 3, 1, 301, 64, 64, kPositionsFirst},
           {1, 4, 2, 1, 259, 80, 112, kPositionsFirst, kHalf},
           {1, 7, 1, 3, 131, 19, 37, kPositionsThenHeads, kHalf},
           {3, 2, 2, 8, 1, 1, 3},
           {1, 2, 1, 2, 133, 9, 5, kPositionsLast},
           {1, 1, 1, 1, 300, 2, 2, kPositionsLast, kHalf},
           {1, 6, 2, 17, 70, 9, 16, kPositionsFirst},
           {2, 1, 1, 67, 69, 7, 13, kPositionsThenHeads, kHalf},
           {1, 2, 2, 9, 65, 5, 1, kPositionsLast},
           {1, 2, 1, 17, 3, 3, 6, kPositionsLast, kHalf},
           {1, 1, 1, 20, 5, 0, 2},
           {1, 1, 1, 2, 5, 0, 2},
       }) {
    Case(sizes).Check();
  }
}

TEST(Attention, ReadsOnlyWhatTheWindowShows) {
  for (const int64_t queries : kQueryCounts) {
    for (const auto& [before, after] : {std::pair(-1, 0), {0, 0}, {140, 0}, {5, 9}, {3, -1}}) {
      Case c({.batch = 2, .queries = queries, .keys = 230, .depth = 2, .order = kPositionsFirst});
      c.start = 20;
      c.starts = {150, -20};
      c.length = 200;
      c.lengths = {230, 31};
      c.before = before;
      c.after = after;
      c.zero_nan_rows = before != 0;
      c.SpoilUnseenKeys();
      c.Check();
    }
  }
}

TEST(Attention, AQueryThatSeesNoKeyGivesNanOrZeros) {
  for (const int64_t queries : kQueryCounts) {
    for (const bool zeros : {false, true}) {
      Case c({.queries = queries, .keys = 4});
      c.length = 0;
      c.zero_nan_rows = zeros;
      for (const float x : Must(c.Run(1)).values) ASSERT_TRUE(zeros ? x == 0 : std::isnan(x));
    }
  }
}

TEST(Attention, CapsThenMasksAndHasSinks) {
  for (const int64_t queries : kQueryCounts) {
    for (const Shape& mask :
         {Shape{2, 2, queries, 150}, Shape{1, 1, 1, 140}, Shape{2, 1, queries, 1}}) {
      Case c({.batch = 2, .queries = queries, .keys = 150, .depth = 2});
      c.AddMask(mask);
      c.start = 135;
      c.length = 140;
      c.after = 0;
      c.cap = 0.5;
      c.sinks = {3, -kInfinity};
      c.Check();
    }
  }
}

// Blocks that a mask hides are skipped, but only where that changes nothing.
TEST(Attention, AMaskHidesKeysOnlyAsFarAsArithmeticDoes) {
  const std::function<void(Case&)> changes[] = {
      [](Case&) {},
      [](Case& c) {
        c.values.Set({0, 0, 190, 2}, NAN);
      },
      [](Case& c) {
        c.keys.Set({0, 0, 190, 2}, NAN);
      },
      [](Case& c) {
        c.keys.Set({0, 0, 190, 2}, 1e9);
      },
      [](Case& c) {
        c.mask->Set({0, 0, 1, 150}, 0);
      },
      [](Case& c) {
        c.mask->Set({0, 0, 1, 150}, NAN);
      },
  };
  for (const int64_t queries : kQueryCounts) {
    for (const float hidden : {-1e4F, kLowest, -kInfinity}) {
      for (const auto& change : changes) {
        Case c({.heads = 1, .queries = queries, .keys = 200, .depth = 4});
        c.AddMask({1, 1, queries, 200});
        c.mask->Fill([&](Order at) { return at[3] > at[2] ? hidden : 0; });
        c.zero_nan_rows = hidden == -kInfinity;
        change(c);
        c.Check();
      }
    }
  }
}

TEST(Attention, PaddingMayHideTheFirstKeysOrAll) {
  for (const int64_t queries : kQueryCounts) {
    for (const float hidden : {kLowest, -kInfinity}) {
      Case c({.heads = 1, .queries = queries, .keys = 200, .depth = 4});
      c.AddMask({1, 1, queries, 200});
      c.mask->Fill([&](Order at) { return at[2] == 1 || at[3] < 140 ? hidden : 0; });
      c.zero_nan_rows = true;
      c.Check();
    }
  }
}

// A recipe is worked out for 384 queries at a time.
TEST(Attention, TheThreeOperatorsAgree) {
  for (const auto& [queries, keys] : {std::pair(2, 140), {390, 70}}) {
    Case c({.heads = 1, .queries = queries, .keys = keys, .depth = 2, .dtype = DType::kFloat16});
    c.AddMask({1, 1, queries, keys});
    std::vector<uint8_t> flags;
    c.mask->Fill([&](Order at) {
      return flags.emplace_back(at[3] > at[2] % 100 && at[3] != 135) != 0 ? -kInfinity : 0;
    });
    const std::vector<double> expected = c.Expected();
    const Floats added =
        Must(RunKernel(native::kAttention, {c.queries.tensor(), c.keys.tensor(), c.values.tensor(),
                                            &c.mask->tensor(), c.scale, false, kPositionsThenHeads,
                                            kHeadsFirst, kHeadsFirst, kPositionsThenHeads}));
    EXPECT_EQ(FirstMismatch(added, expected, kTolerance), -1);

    Floats fill({}, std::vector{-kInfinity});
    Tensor condition{DType::kBool, Layout::kRowMajor, {queries, keys}, flags.data()};
    const std::array operands = {&fill.tensor, &condition};
    const std::array<int64_t, 3> edit = {static_cast<int64_t>(native::ScoreEdit::kFillIf), 0, 1};
    const Floats filled = Must(RunKernel(
        native::kMaskedAttention,
        {c.queries.tensor(), c.keys.tensor(), c.values.tensor(), operands, Integers(), edit,
         c.scale, false, kPositionsThenHeads, kHeadsFirst, kHeadsFirst, kPositionsThenHeads},
        2));
    EXPECT_EQ(FirstMismatch(filled, expected, kTolerance), -1);
  }
}

TEST(Attention, ARecipeChoosesItsMaskByComparisonsAndLogic) {
  using Rule = bool (*)(int64_t, int64_t);
  const std::tuple<DType, const ops::Definition*, Rule> cases[] = {
      {DType::kInt64, &aten::kLt, [](int64_t a, int64_t b) { return a < b; }},
      {DType::kInt64, &aten::kGe, [](int64_t a, int64_t b) { return a >= b; }},
      {DType::kInt64, &aten::kEq, [](int64_t a, int64_t b) { return a == b; }},
      {DType::kInt32, &aten::kNe, [](int64_t a, int64_t b) { return a != b; }},
      {DType::kFloat32, &aten::kLe, [](int64_t a, int64_t b) { return a <= b; }},
      {DType::kFloat32, &aten::kGt, [](int64_t a, int64_t b) { return a > b; }},
      {DType::kBool, &aten::kLogicalAnd, [](int64_t a, int64_t b) { return a * b != 0; }},
      {DType::kBool, &aten::kBitwiseOr, [](int64_t a, int64_t b) { return a + b != 0; }},
      {DType::kBool, &aten::kBitwiseNot, [](int64_t a, int64_t) { return a == 0; }}};
  const auto number_of = [](const ops::Definition& op) {
    return std::ranges::find(native::kMaskOperators, op.name, &ops::Definition::name) -
           std::begin(native::kMaskOperators);
  };
  const auto of_key = [](Order at) { return (at[0] + at[3]) % 3; };
  const auto of_query = [](Order at) { return (at[1] + at[2]) % 3; };
  for (const auto& [dtype, op, rule] : cases) {
    Case c({.batch = 2, .queries = 3, .keys = 70, .depth = 2});
    Operand row({2, 1, 1, 70}, kHeadsFirst, dtype, 0);
    Operand column({1, 2, 3, 1}, kHeadsFirst, dtype, 0);
    row.Fill(of_key);
    column.Fill(of_query);
    Floats if_true({70}, 5);
    Floats if_false({}, std::vector{-3.0F});
    c.AddMask({2, 2, 3, 70});
    c.mask->Fill([&, holds = rule](Order at) {
      return holds(of_key(at), of_query(at)) ? if_true.values[at[3]] : if_false.values[0];
    });

    Tensor a = row.tensor();
    Tensor b = column.tensor();
    const std::array operands = {&a, &b, &if_true.tensor, &if_false.tensor};
    const std::array<int64_t, 10> steps = {
        number_of(*op),          static_cast<int64_t>(DType::kBool),    0,  1, 0,
        number_of(aten::kWhere), static_cast<int64_t>(DType::kFloat32), -1, 2, 3};
    const std::array<int64_t, 3> edit = {static_cast<int64_t>(native::ScoreEdit::kAdd), -2, 0};
    const Floats actual = Must(RunKernel(
        native::kMaskedAttention,
        {c.queries.tensor(), c.keys.tensor(), c.values.tensor(), operands, steps, edit, c.scale,
         false, kPositionsThenHeads, kHeadsFirst, kHeadsFirst, kPositionsThenHeads}));
    EXPECT_EQ(FirstMismatch(actual, c.Expected(), kTolerance), -1) << op->name;
  }
}

TEST(Attention, GivesTheSameBitsOnAnyNumberOfThreads) {
  for (const int64_t queries : {1, 70}) {
    Case c({2, 6, 2, queries, 420, 32, 32, kPositionsFirst});
    c.start = 350;
    c.after = 0;
    const Floats one = Must(c.Run(1));
    for (const int threads : {2, 5}) EXPECT_TRUE(Must(c.Run(threads)).values == one.values);
  }
}

// A few queries then go through their keys in runs, of which the shorter sequence leaves some
// empty.
TEST(Attention, MergesRunsOfKeys) {
  for (const bool has_sinks : {false, true}) {
    Case c({2, 2, 1, 1, 900, 64, 48, kPositionsFirst, DType::kFloat16});
    c.lengths = {900, 230};
    c.AddMask({1, 2, 1, 900});
    c.mask->Fill([](Order at) { return at[1] == 1 && at[3] < 500 ? -kInfinity : 0; });
    c.zero_nan_rows = true;
    if (has_sinks) c.sinks = {4, -1};
    c.Check();
  }
}

TEST(Attention, NamesWhatDoesNotFit) {
  const auto refusal = [](const Problem& sizes, const std::function<void(Case&)>& change) {
    Case c(sizes);
    change(c);
    return std::string(c.Run(1).status().message());
  };
  using testing::HasSubstr;
  EXPECT_THAT(refusal({.heads = 3, .key_heads = 2}, [](Case&) {}), HasSubstr("do not fit"));
  EXPECT_THAT(refusal({.dtype = DType::kFloat64}, [](Case&) {}),
              HasSubstr("not float32 or float16"));
  EXPECT_THAT(refusal({.keys = 5},
                      [](Case& c) {
                        c.AddMask({1, 1, 1, 4});
                      }),
              HasSubstr("and mask"));
  EXPECT_THAT(refusal({}, [](Case& c) { c.starts = {0, 0}; }), HasSubstr("for a batch of 1"));
  EXPECT_THAT(refusal({}, [](Case& c) { c.sinks = {0}; }), HasSubstr("for 2 heads"));
  EXPECT_THAT(refusal({}, [](Case& c) { c.before = -2; }), HasSubstr("window from -2"));
}

TEST(Rotary, TurnsPairsByBroadcastTables) {
  const std::array<Shape, 3> cases[] = {
      {{{1, 1, 9, 64}, {1, 1, 1, 32}, {1, 1, 1, 32}}},
      {{{2, 3, 5, 47}, {2, 1, 5, 21}, {1, 3, 1, 21}}},
      {{{2, 150, 3, 20}, {1, 150, 1, 10}, {2, 150, 3, 10}}},
      {{{3}, {1}, {1}}},
      {{{2, 3}, {2, 0}, {1, 0}}},
  };
  for (const auto& [shape, cos_shape, sin_shape] : cases) {
    for (const bool interleaved : {false, true}) {
      const Floats x(shape, 1);
      const Floats cos(cos_shape, 2);
      const Floats sin(sin_shape, 3);
      const auto angle = [&x](const Floats& table, int64_t row, int64_t pair) -> double {
        const Walk walk{x.tensor.shape, BroadcastStrides(table.tensor.shape, x.tensor.rank())};
        return table.values[walk.OffsetOf(row) + pair];
      };
      std::vector<double> expected(x.values.begin(), x.values.end());
      const int64_t pairs = cos_shape.back();
      for (int64_t row = 0; row < shape.element_count(); row += shape.back()) {
        for (int64_t i = 0; i < pairs; ++i) {
          const int64_t a = row + (interleaved ? 2 * i : i);
          const int64_t b = a + (interleaved ? 1 : pairs);
          expected[a] = x.values[a] * angle(cos, row, i) - x.values[b] * angle(sin, row, i);
          expected[b] = x.values[a] * angle(sin, row, i) + x.values[b] * angle(cos, row, i);
        }
      }
      const Args<native::Rotary> arguments = {x.tensor, cos.tensor, sin.tensor, interleaved};
      ForEachTarget([&] {
        // Three roundings of numbers below 2.
        EXPECT_EQ(FirstMismatch(Must(RunKernel(native::kRotary, arguments, 2)), expected, 2e-7), -1)
            << Text(x.tensor.shape);
      });
    }
  }
}

TEST(Rotary, TablesMustFit) {
  const Floats x({2, 3, 8}, 1);
  for (const Shape& shape : {Shape{3, 4}, Shape{1, 2, 4}, Shape{1, 1, 5}}) {
    const Floats table(shape, 2);
    EXPECT_THAT(RunKernel(native::kRotary, {x.tensor, table.tensor, table.tensor, false})
                    .status()
                    .message(),
                testing::HasSubstr("do not fit an input of"));
  }
}

}  // namespace
}  // namespace pteron::kernels
