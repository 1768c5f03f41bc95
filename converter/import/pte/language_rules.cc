// ExecuTorch's operators for language models, as Pteron's own.
#include <cmath>

#include "converter/import/pte/rule.h"
#include "ops/language.h"

namespace pteron::converter::lift {
namespace {

Ints PositionsFirst() { return {0, 2, 1, 3}; }

// A position that varies is passed in a tensor, so that a new token plans one step again, which
// makes that tensor, and none of those that read it.
struct Position {
  Position(Expr position, Value cache) {
    if (position.is_constant()) {
      fixed = position;
    } else {
      Graph& graph = cache.graph();
      tensor = Expand(IntegerTensor(graph, {1}, {position}), {cache.dim(0)});
    }
  }

  Expr fixed = 0;
  Value tensor;
};

void ExpectCache(Value rows, Value cache) {
  PTERON_EXPECT(rows.dtype() == cache.dtype() && rows.rank() == 4 && cache.rank() == 4,
                rows.TypeText(), " does not fit a cache of ", cache.TypeText());
}

Value Written(Value cache, Value rows, Expr start_pos) {
  ExpectCache(rows, cache);
  const Position start(start_pos, cache);
  return Emit(native::kWriteCache,
              {.cache = cache,
               .rows = rows,
               .dim = 1,
               .length = cache.dim(1),
               .start = start.fixed,
               .starts = start.tensor},
              cache->type);
}

Value WrittenAt(const Args<llama::UpdateCacheWithIndices>& args) {
  ExpectCache(args.value, args.cache);
  return Emit(native::kScatter,
              {.input = args.cache,
               .dim = 1,
               .indices = args.indices,
               .updates = args.value,
               .reduction = "none"},
              args.cache->type);
}

// The one element that an update gives.
Value Nothing(const Call& c) {
  return View(Scalar(c.graph, c.dtype(), 0), Dims(c.declared[0].dims.size(), 1));
}

// Whether `cache` has just taken `count` rows at `start`, which a run must then have found to fit.
bool WasWrittenAt(Value cache, Expr start, Expr count) {
  if (cache->producer == nullptr || !cache->producer->Is(native::kWriteCache)) return false;
  const auto write = ArgumentsOf(native::kWriteCache, cache->producer->arguments);
  const std::optional<Dims> starts = write.starts ? KnownElements(write.starts) : Dims{0};
  return starts && !starts->empty() && write.dim == 1 && write.rows.dim(1) == count &&
         write.start + starts->front() == start;
}

bool AttentionReads(Value x) {
  return x.dtype() == DType::kFloat32 || x.dtype() == DType::kFloat16;
}

Value Attended(const Call& c, const Args<llama::CustomSdpa>& args) {
  const Value mask = args.attn_mask;
  PTERON_EXPECT(args.query.rank() == 4 && args.key.rank() == 4 && args.value.rank() == 4,
                "its operands must have rank 4");
  PTERON_EXPECT(!mask || (!args.is_causal && mask.rank() == 2),
                "a mask must have rank 2, and excludes being causal");
  // Stock's operator widens only the positions in use, where a cast would take the whole cache.
  if (!IsFloating(args.query.dtype()) || !AttentionReads(args.key) || !AttentionReads(args.value))
    return Emit(llama::kCustomSdpa, args, {c.dtype(), args.query.dims()});

  const Expr count = args.query.dim(1);
  const Expr end = args.start_pos + count;
  if (!mask && !WasWrittenAt(args.key, args.start_pos, count)) {
    const Expr above = IsLess(args.key.dim(1), end);
    const Expr outside = Max(IsLess(args.start_pos, 0), above);
    if (outside != 0)
      Require(IntegerScalar(c.graph, 1 - outside), "the positions do not fit the cache");
  }
  const Position start(mask ? 0 : args.start_pos, args.key);
  // A causal query stops at its own position.
  const Position length(mask || args.is_causal ? -1 : end, args.key);
  return Emit(native::kWindowedAttention,
              {.queries = Cast(args.query, DType::kFloat32),
               .keys = args.key,
               .values = args.value,
               .mask = mask ? WithRank(mask, 4) : Value(),
               .scale = args.scale ? args.scale->AsReal()
                                   : 1 / std::sqrt(static_cast<double>(Fixed(args.query.dim(3)))),
               .zero_nan_rows = false,
               .query_dims = PositionsFirst(),
               .key_dims = PositionsFirst(),
               .value_dims = PositionsFirst(),
               .result_dims = PositionsFirst(),
               .start = start.fixed,
               .starts = start.tensor,
               .length = length.tensor ? -1 : length.fixed,
               .lengths = length.tensor,
               .after = args.is_causal ? 0 : -1},
              {DType::kFloat32, args.query.dims()});
}

Values WrittenAndAttended(const Call& c, const Args<llama::SdpaWithKvCache>& args) {
  const Value keys = Written(args.key_cache, args.key, args.start_pos);
  const Value values = Written(args.value_cache, args.value, args.start_pos);
  return {Attended(c, {args.query, keys, values, args.start_pos, args.attn_mask, args.drpout_p,
                       args.is_causal, args.scale}),
          keys, values};
}

Values DeltaRule(const Call& c, const Args<llama::DeltaRule>& args) {
  const auto by_token = [](Value x) {
    return Permute(x.rank() == 3 ? Unsqueeze(x, {3}) : x, PositionsFirst());
  };
  const Value queries = by_token(args.query);
  const Value values = by_token(args.value);
  const Values results =
      EmitMany(c.graph, native::kLinearAttention,
               {queries, by_token(args.key), values, args.initial_state, by_token(Log(args.decay)),
                by_token(args.beta), 1},
               {{DType::kFloat32, Joined({Part(queries.dims(), 0, 3), {values.dim(3)}})},
                args.initial_state->type});
  return {Permute(results[0], PositionsFirst()), results[1]};
}

constexpr Rule kLanguageRules[] = {
    PTERON_RULE((llama::kUpdateCache),
                {Nothing(c), Written(args.cache, args.value, args.start_pos)}),
    PTERON_RULE((llama::kUpdateCacheWithIndices), {Nothing(c), WrittenAt(args)}),
    PTERON_RULE((llama::kCustomSdpa), {Attended(c, args)}),
    PTERON_RULE((llama::kCustomQuantizedSdpa), {c.Giving(args.query.dims())}),
    PTERON_RULE((llama::kSdpaWithKvCache), WrittenAndAttended(c, args)),
    PTERON_RULE((llama::kGatedDeltaRule, llama::kChannelwiseGatedDeltaRule), DeltaRule(c, args)),
    PTERON_RULE((llama::kFastHadamardTransform), {c.Giving(args.mat.dims())}),
};

}  // namespace

std::span<const Rule> LanguageRules() { return kLanguageRules; }

}  // namespace pteron::converter::lift
