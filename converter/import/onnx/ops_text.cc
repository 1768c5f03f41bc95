// Operators on sequences of tokens.
#include <algorithm>
#include <utility>

#include "converter/import/onnx/context.h"

namespace pteron::converter::onnx {
namespace {

Value ListTensor(Graph& graph, std::span<const int64_t> list) {
  return IntegerTensor(graph, {std::ssize(list)}, Dims(list.begin(), list.end()));
}

// For each row of `wanted`, its position among those of `known`, or else their number.
Value FindRows(Value wanted, Value known) {
  Graph& graph = known.graph();
  const Value all = Concat({known, wanted}, 0);
  const Type list{DType::kInt64, {all.dim(0)}};
  const Values found = EmitMany(graph, native::kUniqueRows, {.input = all, .sorted = true},
                                {list, list, list, {DType::kInt64, {}}});
  const Value firsts = Take(found[0], 0, Slice(found[1], 0, known.dim(0), all.dim(0)));
  return Minimum(firsts, IntegerScalar(graph, known.dim(0)));
}

// For each n-gram of tokens [batch, length], with up to `most_skipped` between its items, its
// position in `pool` [count, n], or else that count.
Value FindGrams(Value tokens, Value pool, int64_t most_skipped) {
  Graph& graph = tokens.graph();
  const Expr length = tokens.dim(1);
  const Expr n = pool.dim(1);
  const Expr strides = n == 1 ? Expr(1) : Min(length, most_skipped) + 1;
  const Value positions = AlongAxis(Arange(graph, strides) + 1, 0, 3) * Arange(graph, n) +
                          AlongAxis(Arange(graph, length), 1, 3);
  const Value last = IntegerScalar(graph, length - 1);
  const Value grams = Take(tokens, 1, Minimum(positions, last));
  const Value found = FindRows(View(grams, {tokens.dim(0) * strides * length, n}), pool);
  return Where(View(LessEqual(Pick(positions, 2, n - 1), last), {strides * length}),
               View(found, {tokens.dim(0), strides * length}), IntegerScalar(graph, pool.dim(0)));
}

Results TfIdfVectorizer(const Context& c) {
  Graph& graph = c.graph();
  const Value tokens = WithRank(Cast(c[0], DType::kInt64), 2);
  const Ints pool = c.IntList("pool_int64s");
  const Ints columns = c.IntList("ngram_indexes");
  Ints starts = c.IntList("ngram_counts");
  starts.push_back(std::ssize(pool));
  const int64_t most_skipped = std::min(c.Int("max_skip_count"), kLargestDim);
  PTERON_EXPECT(tokens.rank() == 2 && most_skipped >= 0, "it cannot skip ", most_skipped,
                " items of ", c[0].TypeText());
  PTERON_EXPECT(starts[0] >= 0 && std::ranges::is_sorted(starts),
                "ngram_counts do not fit the pool");
  PTERON_EXPECT(
      !columns.empty() && std::ranges::min(columns) >= 0 && std::ranges::max(columns) < kLargestDim,
      "ngram_indexes are missing or out of range");
  enum : uint8_t { kCounts, kPresence, kWeightedCounts };
  const int mode = c.Choice("mode", {"TF", "IDF", "TFIDF"});
  std::vector<float> weights(columns.size(), 1);
  if (const AttributeProto* given = c.Attribute("weights"); given != nullptr && mode != kCounts) {
    PTERON_EXPECT(given->floats.size() == columns.size(), "it needs a weight for each n-gram");
    weights = given->floats;
  }
  // One more column takes whatever is not in the pool.
  const int64_t width = std::ranges::max(columns) + 1;
  Value counts = Expand(Scalar(graph, DType::kFloat32, 0), {tokens.dim(0), width + 1});
  int64_t next = 0;
  for (int64_t n = 1; n < std::ssize(starts); ++n) {
    const int64_t count = (starts[n] - starts[n - 1]) / n;
    const int64_t first = std::exchange(next, next + count);
    PTERON_EXPECT(next <= std::ssize(columns), "there are more n-grams than ngram_indexes");
    if (count == 0 || n < c.Int("min_gram_length") || n > c.Int("max_gram_length")) continue;
    const Value known = ListTensor(graph, std::span(pool).subspan(starts[n - 1], count * n));
    Ints targets(columns.begin() + first, columns.begin() + next);
    targets.push_back(width);
    std::vector<float> gains(weights.begin() + first, weights.begin() + next);
    gains.push_back(0);
    const Value hits = FindGrams(tokens, View(known, {count, n}), most_skipped);
    counts = PutAlong(counts, 1, Take(ListTensor(graph, targets), 0, hits),
                      Take(FloatTensor(graph, {count + 1}, gains), 0, hits),
                      mode == kPresence ? "none" : "add");
  }
  counts = Slice(counts, 1, 0, width);
  return c[0].rank() == 2 ? counts : Squeeze(counts, {0});
}

constexpr Operator kTextOperators[] = {
    {"TfIdfVectorizer",
     "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s "
     "weights",
     TfIdfVectorizer, Halves::kKept, "integer tokens"},
};

}  // namespace

OperatorList TextOperators() { return kTextOperators; }

}  // namespace pteron::converter::onnx
