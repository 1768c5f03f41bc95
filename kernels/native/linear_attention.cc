// Attention with a state of fixed size. A task takes one head through all the tokens, so its state
// stays in cache, and nothing but the result grows with their number.
#include <algorithm>
#include <cmath>

#include "kernels/core/table.h"
#include "ops/native.h"

namespace pteron::kernels {
namespace {

using Operands = Args<native::LinearAttention>;

// The vector of one head of a [batch, tokens, heads, depth] tensor, where `token` counts through
// the batches. If the tensor has fewer heads than `heads`, neighbours share one.
const float* VectorOf(const Tensor& x, int64_t token, int64_t head, int64_t heads) {
  return x.as<float>() + (token * x.shape[2] + head / (heads / x.shape[2])) * x.shape[3];
}

absl::Status CheckShapes(const Operands& args) {
  const Shape& queries = args.queries.shape;
  const Shape& values = args.values.shape;
  for (const Tensor* x : {&args.values, &args.queries, &args.keys, args.decay, args.rate}) {
    PTERON_REQUIRE(x == nullptr || (x->rank() == 4 && x->shape[0] == values[0] &&
                                    x->shape[1] == values[1] && x->shape[2] > 0 && x->shape[3] > 0),
                   "an operand of shape ", x->shape, " does not fit values of shape ", values);
  }
  const int64_t heads = values[2];
  const Shape& keys = args.keys.shape;
  PTERON_REQUIRE(keys[3] == queries[3] && heads % keys[2] == 0 &&
                     (queries[2] % heads == 0 || heads % queries[2] == 0),
                 "queries ", queries, ", keys ", keys, " and values ", values, " do not fit");
  PTERON_REQUIRE(!args.decay || (args.decay->shape[2] == heads &&
                                 (args.decay->shape[3] == 1 || args.decay->shape[3] == keys[3])),
                 "a decay of shape ", args.decay->shape, " does not fit keys of shape ", keys);
  PTERON_REQUIRE(!args.rate || (args.rate->shape[3] == 1 &&
                                (args.rate->shape[2] == 1 || args.rate->shape[2] == heads)),
                 "a rate of shape ", args.rate->shape, " does not fit values of shape ", values);
  const Shape state = {values[0], heads, keys[3], values[3]};
  PTERON_REQUIRE(!args.state || args.state->shape == state, "the state is ", args.state->shape,
                 ", and must be ", state);
  return absl::OkStatus();
}

// One head's state: a row of `width` for each element of a key.
struct State {
  float* data;
  int64_t depth;
  int64_t width;

  // Takes one logarithm, or one for each row.
  void Decay(const float* logarithms, int64_t count) const {
    const int64_t run = depth / count * width;
    for (int64_t part = 0; part < count; ++part) {
      const float factor = std::exp(logarithms[part]);
      for (int64_t i = part * run; i < (part + 1) * run; ++i) data[i] *= factor;
    }
  }

  void Read(const float* key, float* __restrict out) const {
    std::fill_n(out, width, 0.0F);
    for (int64_t row = 0; row < depth; ++row) {
      for (int64_t i = 0; i < width; ++i) out[i] += key[row] * data[row * width + i];
    }
  }

  void Write(const float* key, const float* __restrict value) const {
    for (int64_t row = 0; row < depth; ++row) {
      const float weight = key[row];
      for (int64_t i = 0; i < width; ++i) data[row * width + i] += weight * value[i];
    }
  }
};

void RunHead(const Operands& args, const Tensor& out, int64_t batch, int64_t head, State state,
             float* correction) {
  const int64_t tokens = out.shape[1];
  const int64_t heads = args.values.shape[2];
  const int64_t readers = out.shape[2] / heads;
  const auto scale =
      static_cast<float>(args.scale ? args.scale->real() : 1 / std::sqrt(state.depth));
  for (int64_t token = batch * tokens; token < (batch + 1) * tokens; ++token) {
    const float* const key = VectorOf(args.keys, token, head, heads);
    const float* value = VectorOf(args.values, token, head, heads);
    if (args.decay) state.Decay(VectorOf(*args.decay, token, head, heads), args.decay->shape[3]);
    if (args.rate) {
      const float rate = *VectorOf(*args.rate, token, head, heads);
      state.Read(key, correction);
      for (int64_t i = 0; i < state.width; ++i) correction[i] = rate * (value[i] - correction[i]);
      value = correction;
    }
    state.Write(key, value);
    for (int64_t reader = head * readers; reader < (head + 1) * readers; ++reader) {
      float* const result = out.as<float>() + (token * out.shape[2] + reader) * state.width;
      state.Read(VectorOf(args.queries, token, reader, out.shape[2]), result);
      for (int64_t i = 0; i < state.width; ++i) result[i] *= scale;
    }
  }
}

absl::Status LinearAttention(Call& call, const Operands& args) {
  if (call.planning()) PTERON_RETURN_IF_ERROR(CheckShapes(args));
  const Shape& values = args.values.shape;
  const int64_t heads = values[2];
  const int64_t depth = args.keys.shape[3];
  const int64_t width = values[3];
  if (call.planning()) {
    PTERON_RETURN_IF_ERROR(
        call.DeclareOutput(1, DType::kFloat32, {values[0], heads, depth, width}));
    call.DeclareProducts(depth * (args.rate ? 3 : 2));
    return call.Declare(DType::kFloat32,
                        {values[0], values[1], std::max(heads, args.queries.shape[2]), width},
                        {.per_thread = width * int64_t{sizeof(float)}});
  }
  const int64_t size = depth * width;
  call.ForEach(values[0] * heads, [&](int64_t task, int slot) {
    float* const state = call.output(1).as<float>() + task * size;
    if (args.state) {
      std::copy_n(args.state->as<float>() + task * size, size, state);
    } else {
      std::fill_n(state, size, 0.0F);
    }
    RunHead(args, call.output(), task / heads, task % heads, {state, depth, width},
            call.thread_scratch<float>(slot));
  });
  return absl::OkStatus();
}

constexpr Kernel kLinearAttentionKernels[] = {
    PTERON_KERNEL(native::kLinearAttention, LinearAttention(call, args))};

}  // namespace

KernelList LinearAttentionKernels() { return {kLinked<kLinearAttentionKernels>}; }

}  // namespace pteron::kernels
