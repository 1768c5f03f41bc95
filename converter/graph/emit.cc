#include "converter/graph/emit.h"

#include "base/cast.h"
#include "converter/graph/evaluate.h"
#include "converter/graph/fold.h"
#include "converter/graph/fold_sizes.h"

namespace pteron::converter {
namespace {

// Larger tensors are data, not shapes or settings.
constexpr int64_t kMostKnownElements = 1024;

template <typename T>
std::optional<std::vector<T>> ConstantAs(Value tensor) {
  const ConstantPtr& constant = tensor->constant;
  if (!constant || constant->shape().element_count() > kMostKnownElements) return std::nullopt;
  std::vector<T> values(constant->shape().element_count());
  CastElements(constant->dtype(), constant->ReadAll().data(), kDTypeOf<T>, values.data(),
               std::ssize(values));
  return values;
}

template <typename T>
Value ConstantOf(Graph& graph, DType dtype, const Ints& shape, const std::vector<T>& values) {
  std::vector<std::byte> bytes(values.size() * ElementSize(dtype));
  CastElements(kDTypeOf<T>, values.data(), dtype, bytes.data(), std::ssize(values));
  return graph.NewConstant(OwnedConstant(dtype, Shape(shape), std::move(bytes)));
}

// PyTorch joins the amounts of a pad, and then reorders them. Reading the parts and reordering
// their symbols keeps the zeros known, and with them the batch and the channels.
std::optional<Dims> ReadBeforeMoves(Value tensor, shape::Range range) {
  constexpr size_t kMostMoves = 8;
  std::vector<const Node*> moves;
  for (; tensor->producer != nullptr && moves.size() < kMostMoves;
       tensor = moves.back()->input(0)) {
    const Node& node = *tensor->producer;
    if (!node.Is(aten::kViewCopy) && !node.Is(aten::kFlip) && !node.Is(aten::kPermuteCopy)) break;
    moves.push_back(&node);
  }
  if (moves.empty() || tensor->producer == nullptr || !tensor->producer->Is(aten::kCat) ||
      tensor.rank() != 1 || tensor.dtype() != DType::kInt64 || !tensor.dim(0).is_constant() ||
      tensor.dim(0).offset() > 2 * kMaxRank)
    return std::nullopt;
  Value moved =
      IntegerTensor(tensor.graph(), {tensor.dim(0).offset()}, ReadElements(tensor, range));
  for (auto move = moves.rbegin(); move != moves.rend(); ++move) {
    Arguments arguments = (*move)->arguments;
    arguments[0] = moved;
    moved = EmitList(*(*move)->kernel, std::move(arguments), (*move)->outputs[0]->type);
  }
  return KnownElements(moved);
}

// Whether the elements that a call computes with or moves come from a weight that may be swapped.
bool TakesSwappableElements(const kernels::Kernel& kernel, const Arguments& arguments) {
  const auto is_swappable = [](Value tensor) {
    return tensor.is_swappable() ||
           (tensor->elements && !tensor->producer->Is(native::kFromIntegers));
  };
  // The later arguments of a move only choose among sizes.
  const size_t count = kernel.trait == kernels::Trait::kElementwise ? arguments.size() : 1;
  return std::ranges::any_of(std::span(arguments).first(count), [&](const Argument& argument) {
    return std::ranges::any_of(argument.tensors, is_swappable);
  });
}

}  // namespace

Values EmitList(Graph& graph, const ops::Definition& op, Arguments arguments,
                std::vector<Type> results) {
  const kernels::Kernel& kernel = kernels::KernelOf(op);
  KernelCall call(kernel, arguments, results);
  if (const absl::Status status = call.CheckSignature(); !status.ok())
    Refuse(op.name, ": ", MessageOf(status));
  if (call.is_concrete()) call.ExpectShapes(results);
  if (call.is_concrete() && kernel.trait != ops::Trait::kRandom) {
    if (std::optional<Values> folded = FoldConstants(graph, kernel, arguments, call))
      return *folded;
    if (const Value sizes = FoldSizes(graph, kernel, arguments, call)) {
      if (!TakesSwappableElements(kernel, arguments)) return {sizes};
      // As a shape it belongs to the architecture, but as data it must follow the weights.
      const Value computed =
          graph.Add({.kernel = &kernel, .arguments = std::move(arguments)}, {sizes->type})
              .outputs[0];
      computed->elements = KnownElements(sizes);
      return {computed};
    }
  }
  return graph.Add({.kernel = &kernel, .arguments = std::move(arguments)}, std::move(results))
      .outputs;
}

Value EmitList(const ops::Definition& op, Arguments arguments, Type result) {
  PTERON_EXPECT(!arguments[0].tensors.empty(), "a required input is missing");
  Graph& graph = arguments[0].tensors[0].graph();
  return EmitList(graph, op, std::move(arguments), {std::move(result)})[0];
}

void Require(Value condition, std::string_view message) {
  EmitMany(condition.graph(), native::kRequire, {condition, message}, {});
}

Value Scalar(Graph& graph, DType dtype, double value) {
  return ConstantOf(graph, dtype, {}, std::vector{value});
}
Value ScalarLike(Value like, double value) { return Scalar(like.graph(), like.dtype(), value); }

Value FloatTensor(Graph& graph, const Ints& shape, const std::vector<float>& values) {
  return ConstantOf(graph, DType::kFloat32, shape, values);
}

Value IntegerTensor(Graph& graph, const Ints& shape, const Dims& elements, DType dtype) {
  if (const std::optional<Ints> known = AsInts(elements))
    return ConstantOf(graph, dtype, shape, *known);
  const Value tensor = graph
                           .Add({.kernel = &kernels::KernelOf(native::kFromIntegers),
                                 .arguments = ListOf(Args<native::FromIntegers>{elements, shape})},
                                {{dtype, Dims(shape.begin(), shape.end())}})
                           .outputs[0];
  tensor->elements = elements;
  return tensor;
}

Value IntegerScalar(Graph& graph, Expr value) { return IntegerTensor(graph, {}, {value}); }

Value AtRunTime(Value constant) {
  return constant.graph()
      .Add({.kernel = &kernels::KernelOf(aten::kAliasCopy),
            .arguments = ListOf(Args<aten::Alias>{constant})},
           {constant->type})
      .outputs[0];
}

std::optional<Dims> KnownElements(Value tensor) {
  if (tensor->elements) return tensor->elements;
  if (tensor.element_count() == 0) return Dims();
  if (IsFloating(tensor.dtype())) return std::nullopt;
  const std::optional<Ints> values = ConstantAs<int64_t>(tensor);
  if (!values) return std::nullopt;
  return Dims(values->begin(), values->end());
}

Dims ReadElements(Value tensor, shape::Range range) {
  if (std::optional<Dims> known = KnownElements(tensor)) return *known;
  if (std::optional<Ints> truncated = ConstantAs<int64_t>(tensor))
    return {truncated->begin(), truncated->end()};
  if (const Node* node = tensor->producer;
      node != nullptr && node->Is(aten::kCat) && tensor.rank() == 1) {
    // Part by part, so that those that are known stay known.
    Dims elements;
    const Values parts = ArgumentsOf(aten::kCat, node->arguments).tensors;
    for (const Value& part : parts) {
      for (const Expr& element : ReadElements(part, range)) elements.push_back(element);
    }
    return elements;
  }
  if (std::optional<Dims> moved = ReadBeforeMoves(tensor, range)) return *moved;
  const Expr count = tensor.element_count();
  if (!count.is_constant() || count.offset() > kMostKnownElements) {
    Refuse("it takes sizes from a tensor whose length is not fixed, or is above the limit of ",
           kMostKnownElements, ": ", tensor.TypeText());
  }
  Node read{.kind = Plan::StepKind::kRead, .arguments = {tensor}};
  for (int64_t i = 0; i < count.offset(); ++i)
    read.symbols.push_back(tensor.graph().NewSymbol("value", range));
  return tensor.graph().Add(std::move(read), {}).symbols;
}

Expr ReadScalar(Value tensor, shape::Range range) {
  const Dims elements = ReadElements(tensor, range);
  PTERON_EXPECT(elements.size() == 1, "expected one value, not ", tensor.TypeText());
  return elements[0];
}

std::optional<std::vector<double>> KnownReals(Value tensor) { return ConstantAs<double>(tensor); }

std::optional<double> KnownScalar(Value tensor) {
  return tensor.is_literal() ? SettingOf(tensor) : std::nullopt;
}

std::optional<double> SettingOf(Value tensor) {
  if (!tensor.is_constant() || tensor.element_count() != 1) return std::nullopt;
  return LoadAs<double>(tensor.dtype(), tensor->constant->ReadAll().data(), 0);
}

}  // namespace pteron::converter
