// One call of a kernel, with arguments that suit its signature and are otherwise arbitrary. A file
// can make any such call, but changing its bytes at random seldom gets past the loader to one.
#include <algorithm>
#include <deque>
#include <limits>
#include <numeric>

#include "base/cast.h"
#include "base/pages.h"
#include "converter/core/error.h"
#include "converter/import/pte/lift.h"
#include "kernels/core/invocation.h"
#include "kernels/core/weight_format.h"
#include "tests/fuzz/targets.h"
#include "threadpool/team.h"

namespace pteron::test {
namespace {

using kernels::Argument;
using Kind = Argument::Kind;

using ops::Type;

constexpr int64_t kMostOperandBytes = 1 << 16;
constexpr int64_t kMostScratch = 1 << 22;
// Results times scratch bytes. A window needs scratch for each tap, so this bounds its honest work.
constexpr int64_t kMostWork = 1 << 30;
constexpr DType kDTypes[] = {DType::kFloat32, DType::kInt64,     DType::kBool,
                             DType::kFloat64, DType::kInt32,     DType::kUInt8,
                             DType::kFloat16, DType::kUInt64,    DType::kInt8,
                             DType::kQInt32,  DType::kComplex64, DType::kComplex128};
constexpr int64_t kLargeIntegers[] = {std::numeric_limits<int64_t>::min(),
                                      std::numeric_limits<int64_t>::max(),
                                      std::numeric_limits<int32_t>::max(),
                                      -kMaxTensorBytes,
                                      kMaxTensorBytes,
                                      int64_t{1} << 32,
                                      1 << 20,
                                      1000};
constexpr double kOddReals[] = {std::numeric_limits<double>::quiet_NaN(),
                                std::numeric_limits<double>::infinity(),
                                -std::numeric_limits<double>::infinity(),
                                1e300,
                                1e-40,
                                -1e30,
                                0.3,
                                1.5};
constexpr std::string_view kWords[] = {"none",
                                       "add",
                                       "mul",
                                       "max",
                                       "tanh",
                                       "floor",
                                       "trunc",
                                       "linear",
                                       "cubic",
                                       "ceil",
                                       "round_prefer_ceil",
                                       "half_pixel",
                                       "half_pixel_symmetric",
                                       "align_corners",
                                       "asymmetric",
                                       "tf_crop_and_resize",
                                       "rnn",
                                       "lstm",
                                       "gru",
                                       "gru_linear_before_reset",
                                       "sub"};

// Takes its choices from the bytes, and then from zeros. It owns what it makes.
class Chooser {
 public:
  explicit Chooser(Bytes bytes) : rest_(bytes) {}

  size_t Below(size_t count) {
    if (rest_.empty()) return 0;
    return static_cast<size_t>(std::exchange(rest_, rest_.subspan(1))[0]) % count;
  }

  // From here on, arguments mostly suit the first tensor. Chance alone seldom makes a dozen of them
  // agree, as attention needs.
  void Agree() { agrees_ = true; }

  Argument ArgumentFor(const ops::Parameter& parameter) {
    if (parameter.type == Type::kInts && parameter.name.ends_with("dims") && !tensors_.empty() &&
        Agrees()) {
      return {.kind = Kind::kIntList, .integers = Permutation(tensors_.front().rank())};
    }
    return ArgumentFor(parameter.type);
  }

  Argument ArgumentFor(Type type) {
    switch (type) {
      case Type::kInt:
        return {.kind = Kind::kInt, .integer = Integer()};
      case Type::kBool:
        return {.kind = Kind::kBool, .integer = static_cast<int64_t>(Below(2))};
      case Type::kScalar:
        return Below(2) == 0 ? ArgumentFor(Type::kInt)
                             : Argument{.kind = Kind::kDouble, .real = Real()};
      case Type::kString:
        return {.kind = Kind::kString, .text = OneOf(kWords)};
      case Type::kInts:
        return {.kind = Kind::kIntList, .integers = ListOf(integers_, [&] { return Integer(); })};
      case Type::kActivation:
        if (Below(8) < 7) {
          reals_.push_back({static_cast<double>(Below(11)), Real(), Real()});
          return {.kind = Kind::kDoubleList, .reals = reals_.back()};
        }
        [[fallthrough]];
      case Type::kReals:
        return {.kind = Kind::kDoubleList, .reals = ListOf(reals_, [&] { return Real(); })};
      case Type::kTensors:
      case Type::kTensorsWithGaps:
        return {.kind = Kind::kTensorList, .tensors = ListOf(lists_, [&] {
                                             return type == Type::kTensorsWithGaps && Below(3) == 0
                                                        ? nullptr
                                                        : Input(Type::kTensor);
                                           })};
      default:
        return {.kind = Kind::kTensor, .tensor = Input(type)};
    }
  }

  Tensor* Output(Type type) {
    const DType dtype = DTypeFor(type);
    return &tensors_.emplace_back(Tensor{dtype, Layout::kRowMajor, Shape::Filled(Rank(), 0)});
  }

  // On the heap and of the exact size, so that a sanitizer sees an access past the end. An empty
  // tensor has no address, as in a session.
  void Allocate(Tensor& tensor, int64_t size) { tensor.data = buffers_.emplace_back(size).data(); }

 private:
  template <typename T, size_t kCount>
  T OneOf(const T (&items)[kCount]) {
    return items[Below(kCount)];
  }

  template <typename T, typename Make>
  std::vector<T>& ListOf(std::deque<std::vector<T>>& store, Make make) {
    std::vector<T>& list = store.emplace_back(Below(Agrees() ? 6 : kMaxRank + 2));
    std::ranges::generate(list, make);
    return list;
  }

  bool Agrees() { return agrees_ && Below(8) < 7; }

  std::vector<int64_t>& Permutation(int rank) {
    std::vector<int64_t>& dims = integers_.emplace_back(rank);
    std::iota(dims.begin(), dims.end(), 0);
    if (rank > 1 && Below(4) == 3) std::swap(dims[Below(rank)], dims[Below(rank)]);
    return dims;
  }

  // Small sizes for the first tensor. Later ones have the sizes of one before them, of which one
  // may be halved or 1, or are a vector as long as one of those.
  Shape AgreeingShape(Type type) {
    if (tensors_.size() == 1) {
      Shape shape = Shape::Filled(Below(2) == 0 ? 4 : Rank(), 0);
      for (int dim = 0; dim < shape.rank(); ++dim)
        shape[dim] = 1 + static_cast<int64_t>(Below(Below(4) == 3 ? 140 : 4));
      return shape;
    }
    Shape shape = tensors_[Below(2) == 0 ? 0 : tensors_.size() - 2].shape;
    if (shape.rank() == 0) return shape;
    const int dim = static_cast<int>(Below(shape.rank()));
    if (type == Type::kIndices || Below(8) == 7) return {shape[dim]};
    if (Below(4) == 3) shape[dim] = Below(2) == 0 ? 1 : shape[dim] / 2;
    return shape;
  }

  int64_t Integer() {
    if (Agrees()) return static_cast<int64_t>(Below(6)) - 1;
    const auto choice = static_cast<int64_t>(Below(32));
    return choice == 31 ? OneOf(kLargeIntegers) : (choice < 24 ? (choice + 1) % 12 : 23 - choice);
  }
  double Real() { return Below(4) == 3 ? OneOf(kOddReals) : static_cast<double>(Integer()); }
  int Rank() { return static_cast<int>(Below(8) == 7 ? Below(kMaxRank + 1) : Below(6)); }

  DType DTypeFor(Type type) {
    if (type == Type::kIndices) return Below(2) == 0 ? DType::kInt64 : DType::kInt32;
    if (type == Type::kBytes) return DType::kUInt8;
    if ((type == Type::kNumbers || type == Type::kTensor) && Agrees())
      return Below(4) == 3 ? DType::kFloat16 : DType::kFloat32;
    return type == Type::kFloats || type == Type::kWeights || type == Type::kGrid ? DType::kFloat32
                                                                                  : OneOf(kDTypes);
  }

  Tensor* Input(Type type) {
    Tensor& tensor = *Output(type);
    for (int dim = 0; dim < tensor.rank(); ++dim)
      tensor.shape[dim] = Below(8) == 7 ? static_cast<int64_t>(Below(256)) : Integer();
    // Operands must often agree.
    if (const Tensor& earlier = tensors_[Below(tensors_.size())]; Below(2) == 1)
      tensor.shape = earlier.shape;
    if (Agrees()) tensor.shape = AgreeingShape(type);
    // A grid has a pair for none, or some, of the leading dimensions of what it serves.
    if (type == Type::kGrid && Below(8) < 7) {
      const Shape& served = tensors_.front().shape;
      tensor.shape = served.Slice(0, static_cast<int>(Below(std::min(served.rank() + 1, 4))));
      tensor.shape.push_back(2);
    }
    if (type == Type::kWeights || type == Type::kMaybePacked)
      tensor.layout = kernels::WeightFormats()[Below(kernels::WeightFormats().size())].layout;
    if (kernels::StoredByteSize(tensor).value_or(kMostOperandBytes) >= kMostOperandBytes)
      tensor = {tensor.dtype};
    Allocate(tensor, kernels::StoredByteSize(tensor).value_or(0));
    const double cycle[] = {Real(), Real(), Real()};
    // In an integer format, that makes scales and sums of any bits.
    const Tensor stored = kernels::FormatOf(tensor.layout).StoredForm(tensor);
    for (int64_t i = 0; i < stored.element_count(); ++i)
      StoreAs(stored.dtype, stored.data, i, cycle[i % 3]);
    return &tensor;
  }

  Bytes rest_;
  bool agrees_ = false;
  std::deque<Tensor> tensors_;
  std::deque<std::vector<std::byte>> buffers_;
  std::deque<std::vector<int64_t>> integers_;
  std::deque<std::vector<double>> reals_;
  std::deque<std::vector<Tensor*>> lists_;
};

struct ChosenCall {
  explicit ChosenCall(Chooser& chooser) {
    const size_t first = chooser.Below(4);
    if (first >= 2) chooser.Agree();
    const size_t index = 256 * (first % 2);
    kernel = kernels::AllKernels()[(index + chooser.Below(256)) % kernels::AllKernels().size()];
    for (const ops::Parameter& parameter : kernel->parameters) {
      arguments.push_back(chooser.ArgumentFor(parameter));
      if (parameter.is_optional() && chooser.Below(2) == 0) arguments.back() = {};
    }
    for (const Type type : kernel->results) {
      for (size_t count = type == Type::kTensors ? chooser.Below(4) : 1; count > 0; --count)
        outputs.push_back(chooser.Output(type));
    }
  }

  // Empty unless the kernel accepts it.
  std::optional<kernels::Invocation> Plan() {
    const absl::StatusOr<const kernels::Kernel*> form = CheckedFormOf(*kernel, arguments, outputs);
    if (!form.ok()) return std::nullopt;
    // The outputs must have the right rank, which is easier to search for than to guess.
    for (int rank = 0;; ++rank) {
      if (const auto planned = kernels::Invocation::Plan(**form, arguments, outputs); planned.ok())
        return *planned;
      if (rank > 6) return std::nullopt;
      for (Tensor* output : outputs) output->shape = Shape::Filled(rank, 0);
    }
  }

  const kernels::Kernel* kernel = nullptr;
  std::vector<Argument> arguments;
  std::vector<Tensor*> outputs;
};

// A stock file holds each size in 32 bits.
converter::Type TypeOf(const Tensor& tensor) {
  converter::Type type{tensor.dtype, {}};
  for (const int64_t size : tensor.shape)
    type.dims.emplace_back(std::min<int64_t>(size, std::numeric_limits<int32_t>::max()));
  return type;
}

// A constant, or an input whose sizes may vary.
converter::Value ValueOf(const Tensor& tensor, Chooser& chooser, converter::Graph& graph) {
  const size_t choice = chooser.Below(3);
  if (choice == 0 && tensor.byte_size() > 0) {
    const SharedBytes copy =
        Copy({tensor.as<std::byte>(), static_cast<size_t>(tensor.byte_size())});
    return graph.NewConstant(
        std::make_shared<converter::StoredConstant>(tensor.dtype, tensor.shape, copy));
  }
  const std::string name = Text("input_", graph.main.inputs.size());
  converter::Type type = TypeOf(tensor);
  std::vector<int> binding;
  for (int axis = 0; choice == 1 && axis < tensor.rank(); ++axis) {
    if (tensor.shape[axis] <= 1) continue;
    type.dims[axis] = graph.NewSymbol(Text(name, "_dim", axis), {0, type.dims[axis].offset()});
    binding.push_back(axis);
  }
  const converter::Value input = graph.main.inputs.emplace_back(graph.NewValue(type));
  input->name = name;
  input->binding_dims = binding;
  return input;
}

}  // namespace

void LiftKernelCall(Bytes bytes, converter::Graph& graph) {
  Chooser chooser(bytes);
  ChosenCall call(chooser);
  if (call.kernel->is_native()) converter::Refuse("no stock file can call it");
  // A call that the kernel refuses is lifted too, since a file is not planned before that.
  if (chooser.Below(2) == 0) call.Plan();
  converter::Arguments arguments;
  for (const Argument& given : call.arguments) {
    converter::Argument& argument = arguments.emplace_back();
    argument.kind = given.kind;
    argument.integers.assign(given.integers.begin(), given.integers.end());
    argument.reals.assign(given.reals.begin(), given.reals.end());
    argument.text = given.text;
    if (given.kind == Kind::kInt || given.kind == Kind::kBool) argument.integers = {given.integer};
    if (given.kind == Kind::kDouble) argument.reals = {given.real};
    if (given.tensor != nullptr) argument.tensors = {ValueOf(*given.tensor, chooser, graph)};
    for (const Tensor* item : given.tensors)
      argument.tensors.push_back(item ? ValueOf(*item, chooser, graph) : converter::Value());
  }
  if (call.kernel->trait == kernels::Trait::kInPlace) call.outputs = {call.arguments[0].tensor};
  std::vector<converter::Type> declared;
  std::ranges::transform(call.outputs, std::back_inserter(declared),
                         [](const Tensor* output) { return TypeOf(*output); });
  for (const converter::Value result :
       LiftCall(graph, *call.kernel, arguments, declared, chooser.Below(2) == 0)) {
    if (!result) continue;
    graph.output_names.push_back(Text("output_", graph.main.outputs.size()));
    graph.main.outputs.push_back(result);
  }
}

bool CallKernel(Bytes bytes) {
  Chooser chooser(bytes);
  ChosenCall call(chooser);
  const std::optional<kernels::Invocation> planned = call.Plan();
  if (!planned || !planned->has_work()) return false;
  const int64_t scratch_bytes = planned->ScratchBytes(1);
  if (scratch_bytes > kMostScratch) return false;
  for (Tensor* output : call.outputs) {
    if (output->byte_size() > kMostOperandBytes ||
        output->element_count() * scratch_bytes > kMostWork)
      return false;
    chooser.Allocate(*output, output->byte_size());
  }
  Pages scratch;
  return scratch.Reserve(scratch_bytes).ok() && planned->Run(Team(), scratch.span()).ok();
}

}  // namespace pteron::test
