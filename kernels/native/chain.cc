// Elementwise operators in one pass: each chunk goes through all the steps while it is in cache.
#include "ops/chain.h"

#include <new>

#include "kernels/core/chunk_reader.h"
#include "kernels/core/table.h"
#include "kernels/simd/elements.h"
#include "kernels/simd/simd.h"

namespace pteron::kernels {
namespace {

using native::kChainActivation;
using native::kChainSliceSize;
using native::kChainStepSize;
using native::kMostChainOperands;
using native::kMostChainSteps;

constexpr size_t kActivationSize = 3;

struct Step {
  std::optional<simd::ElementOp> op;  // or else the activation
  Activation activation;
  // Operands come first, and then the steps.
  size_t terms[kChainStepSize - 1] = {};
  size_t last_use = 0;
  int64_t buffer = 0;
};

class Program {
 public:
  absl::Status Decode(const Args<native::Chain>& args) {
    operands_ = args.operands.size();
    count_ = args.steps.size() / kChainStepSize;
    PTERON_REQUIRE(operands_ <= kMostChainOperands && count_ > 0 && count_ <= kMostChainSteps &&
                       args.steps.size() % kChainStepSize == 0,
                   args.steps.size(), " numbers and ", Counted(operands_, "operand"),
                   " are no chain");
    std::span<const double> activations = args.activations;
    for (size_t i = 0; i < count_; ++i)
      PTERON_RETURN_IF_ERROR(DecodeStep(i, args.steps.subspan(i * kChainStepSize), activations));
    ShareBuffers();
    return absl::OkStatus();
  }

  int64_t buffer_count() const { return buffer_count_; }

  // `terms` starts with the chunks of the operands.
  void Run(const float** terms, float* buffers, float* out, int64_t count) const {
    for (size_t i = 0; i < count_; ++i) {
      const Step& step = steps_[i];
      const float* const in[] = {terms[step.terms[0]], terms[step.terms[1]], terms[step.terms[2]]};
      float* const result = i + 1 == count_ ? out : buffers + step.buffer * kElementsPerChunk;
      if (step.op) {
        simd::MapFloats(*step.op, in, result, count);
      } else {
        simd::Activate(step.activation, in[0], result, count);
      }
      terms[operands_ + i] = result;
    }
  }

 private:
  absl::Status DecodeStep(size_t index, Integers code, std::span<const double>& activations) {
    Step& step = steps_[index];
    if (code[0] == kChainActivation) {
      const auto own = activations.first(std::min(activations.size(), kActivationSize));
      PTERON_ASSIGN_OR_RETURN(step.activation, Activation::FromList(own));
      activations = activations.subspan(kActivationSize);
    } else if (code[0] >= 0 && code[0] <= static_cast<int64_t>(simd::kLastElementOp)) {
      step.op = static_cast<simd::ElementOp>(code[0]);
    } else {
      return Unsupported("elementwise operation ", code[0], " is unknown");
    }
    for (size_t i = 0; i < std::size(step.terms); ++i) {
      const int64_t term = code[1 + i];
      PTERON_REQUIRE(term >= -static_cast<int64_t>(index) && term < static_cast<int64_t>(operands_),
                     "step ", index, " refers to ", term, ", which is not there");
      step.terms[i] = term >= 0 ? term : operands_ - 1 - term;
      if (term < 0) steps_[-1 - term].last_use = index;
    }
    return absl::OkStatus();
  }

  // A step takes the first buffer that no later step reads.
  void ShareBuffers() {
    size_t needed_until[kMostChainSteps] = {};
    for (size_t i = 0; i + 1 < count_; ++i) {
      int64_t& buffer = steps_[i].buffer;
      while (needed_until[buffer] > i) ++buffer;
      needed_until[buffer] = steps_[i].last_use;
      buffer_count_ = std::max(buffer_count_, buffer + 1);
    }
  }

  Step steps_[kMostChainSteps];
  size_t operands_ = 0;
  size_t count_ = 0;
  int64_t buffer_count_ = 0;
};

struct OperandSlice {
  OperandSlice(const Args<native::Chain>& args, size_t operand)
      : whole(*args.operands[operand]),
        dim(args.slices[operand * kChainSliceSize]),
        start(args.slices[operand * kChainSliceSize + 1]),
        count(args.slices[operand * kChainSliceSize + 2]),
        step(args.slices[operand * kChainSliceSize + 3]) {}

  bool Fits() const {
    if (dim < 0 || dim >= whole.rank() || count < 0 || start < 0 || step < 1) return false;
    const int64_t size = whole.shape.span()[dim];
    return count == 0 || (start < size && count - 1 <= (size - 1 - start) / step);
  }
  Shape shape() const {
    Shape sizes = whole.shape;
    sizes[static_cast<int>(dim)] = count;
    return sizes;
  }
  // For a result that the slice broadcasts to.
  void MakeReader(const Shape& result, ChunkReader* place) const {
    Walk walk{result, BroadcastStrides(whole.shape, result.rank())};
    int64_t& stride = walk.strides[static_cast<int>(result.rank() - whole.rank() + dim)];
    const int64_t first = start * stride;
    stride = count == 1 ? 0 : stride * step;
    new (place) ChunkReader(whole, walk, first, DType::kFloat32);
  }

  const Tensor& whole;
  int64_t dim;
  int64_t start;
  int64_t count;
  int64_t step;
};

absl::StatusOr<Shape> ResultShape(const Args<native::Chain>& args) {
  const size_t sliced = args.slices.size() / kChainSliceSize;
  PTERON_REQUIRE(args.slices.size() % kChainSliceSize == 0 && sliced <= args.operands.size(),
                 args.slices, " are no slices of ", Counted(args.operands.size(), "operand"));
  Shape shape;
  for (size_t i = 0; i < args.operands.size(); ++i) {
    const Tensor& operand = *args.operands[i];
    PTERON_REQUIRE(operand.dtype == DType::kFloat32 || operand.dtype == DType::kBool,
                   "it takes float32 and bool, not ", operand.dtype);
    PTERON_REQUIRE(i >= sliced || OperandSlice(args, i).Fits(), "a tensor of shape ", operand.shape,
                   " has no slice ", args.slices.subspan(i * kChainSliceSize, kChainSliceSize));
    PTERON_ASSIGN_OR_RETURN(
        shape, BroadcastShapes(shape, i < sliced ? OperandSlice(args, i).shape() : operand.shape));
  }
  return shape;
}

absl::Status Chain(Call& call, const Args<native::Chain>& args) {
  Program program;
  PTERON_RETURN_IF_ERROR(program.Decode(args));
  const int64_t operands = std::ssize(args.operands);
  if (call.planning()) {
    PTERON_ASSIGN_OR_RETURN(const Shape shape, ResultShape(args));
    return call.Declare(DType::kFloat32, shape,
                        {.per_thread = operands * int64_t{sizeof(ChunkReader)} +
                                       program.buffer_count() * kElementsPerChunk * 4});
  }
  const Tensor& out = call.output();
  const int64_t cost = 1 + std::ssize(args.steps) / 16;
  call.ForRanges(out.element_count(), cost, [&](int64_t begin, int64_t end, int slot) {
    auto* const readers = call.thread_scratch<ChunkReader>(slot);
    const auto sliced = static_cast<int64_t>(args.slices.size() / kChainSliceSize);
    for (int64_t i = 0; i < sliced; ++i) OperandSlice(args, i).MakeReader(out.shape, readers + i);
    for (int64_t i = sliced; i < operands; ++i)
      new (readers + i) ChunkReader(*args.operands[i], out.shape, DType::kFloat32);
    const float* terms[kMostChainOperands + kMostChainSteps] = {};
    for (int64_t first = begin; first < end; first += kElementsPerChunk) {
      const int64_t count = std::min(kElementsPerChunk, end - first);
      for (int64_t i = 0; i < operands; ++i)
        terms[i] = static_cast<const float*>(readers[i].Read(first, count));
      program.Run(terms, reinterpret_cast<float*>(readers + operands), out.as<float>() + first,
                  count);
    }
  });
  return absl::OkStatus();
}

constexpr Kernel kChainKernels[] = {PTERON_KERNEL(native::kChain, Chain(call, args))};

}  // namespace

KernelList ChainKernels() { return {kLinked<kChainKernels>}; }

}  // namespace pteron::kernels
