// The part of a recurrent layer that must go step by step, in one direction.
#include "kernels/core/product_weights.h"
#include "kernels/core/table.h"
#include "kernels/simd/elements.h"
#include "kernels/simd/recurrent_cells.h"
#include "ops/native.h"

namespace pteron::kernels {
namespace {

// A product of fewer multiply-adds is done before it could be dealt out.
constexpr int64_t kLeastSharedWork = 100'000;

bool IsUsualCell(const Args<native::Recurrent>& args, const Activation (&activations)[3]) {
  using enum Activation::Kind;
  const bool is_lstm = args.cell == "lstm" && activations[2].kind == kTanh;
  return (is_lstm || args.cell == "gru_linear_before_reset") && activations[0].kind == kSigmoid &&
         activations[1].kind == kTanh && !args.clip && !args.peepholes && !args.couple_forget;
}

// Gates lie in the order input, output, forget, cell for an LSTM, and update, reset, hidden for a
// GRU.
class Layer {
 public:
  Layer(const Call& call, const Args<native::Recurrent>& args, const Activation (&activations)[3])
      : call_(call),
        args_(args),
        activations_(activations),
        cell_(args_.cell),
        is_usual_(IsUsualCell(args, activations)),
        batch_(args_.inputs.shape[1]),
        width_(args_.inputs.shape[2]),
        size_(args_.weights.shape[1]),
        gates_(call.shared_scratch<float>()),
        spare_(gates_ + batch_ * width_),
        reset_hidden_(spare_ + batch_ * width_),
        hidden_(call.output(1).as<float>()),
        state_(call.output(2).as<float>()),
        weights_(call, args_.weights, reset_hidden_ + batch_ * size_) {}

  void Run() {
    for (const auto& [initial, target] :
         {std::pair{args_.initial_hidden, hidden_}, {args_.initial_cell, state_}}) {
      std::fill_n(target, batch_ * size_, 0.0F);
      for (int64_t b = 0; initial != nullptr && b < batch_; ++b) {
        if (LengthOf(b) > 0) std::copy_n(FloatsOf(initial) + b * size_, size_, target + b * size_);
      }
    }
    const int64_t steps = args_.inputs.shape[0];
    for (int64_t i = 0; i < steps; ++i) Step(args_.reverse ? steps - 1 - i : i);
  }

 private:
  int64_t LengthOf(int64_t b) const {
    return args_.lengths ? args_.lengths->as<int64_t>()[b] : args_.inputs.shape[0] + 1;
  }

  void Gate(int which, float* values, int64_t count) const {
    if (args_.clip) {
      const auto limit = static_cast<float>(args_.clip->real());
      simd::Activate({Activation::Kind::kClamp, -limit, limit}, values, values, count);
    }
    simd::Activate(activations_[which], values, values, count);
  }

  void Add(const float* addend, float* values, int64_t count) const {
    simd::Binary(simd::ElementOp::kAdd, values, addend, values, count);
  }

  void Step(int64_t time) {
    const float* const inputs = args_.inputs.as<float>() + time * batch_ * width_;
    const simd::GemmBlock product = DenseGemm(hidden_, nullptr, gates_, batch_, width_, size_);
    if (batch_ * width_ < kLeastSharedWork / (size_ + 1)) {
      weights_.Multiply(product, batch_, 0, 0, call_.thread_scratch<float>(0));
    } else {
      weights_.MultiplyAll(call_, product);
    }
    if (cell_ == "gru") ResetThenMultiply(inputs);
    for (int64_t b = 0; b < batch_; ++b) {
      float* const out = call_.output().as<float>() + (time * batch_ + b) * size_;
      if (time >= LengthOf(b)) {
        std::fill_n(out, size_, 0.0F);
        continue;
      }
      float* const gates = gates_ + b * width_;
      if (is_usual_) {
        const simd::CellStep step{inputs + b * width_, gates, size_, hidden_ + b * size_, out};
        cell_ == "lstm" ? simd::FinishLstmStep(step, state_ + b * size_)
                        : simd::FinishGruStep(step, FloatsOf(args_.hidden_bias));
        continue;
      }
      if (cell_.starts_with("gru")) {
        FinishGru(inputs + b * width_, gates, b, out);
      } else {
        Add(inputs + b * width_, gates, width_);
        if (cell_ == "lstm") FinishLstm(gates, state_ + b * size_, out);
        if (cell_ == "rnn") {
          Gate(0, gates, size_);
          std::copy_n(gates, size_, out);
        }
      }
      std::copy_n(out, size_, hidden_ + b * size_);
    }
  }

  void OpenGruGates(const float* inputs, float* gates) const {
    Add(inputs, gates, 2 * size_);
    Gate(0, gates, 2 * size_);
  }

  // The hidden gate's product is taken again, of the state after the reset.
  void ResetThenMultiply(const float* inputs) {
    for (int64_t b = 0; b < batch_; ++b) {
      OpenGruGates(inputs + b * width_, gates_ + b * width_);
      simd::Binary(simd::ElementOp::kMul, gates_ + b * width_ + size_, hidden_ + b * size_,
                   reset_hidden_ + b * size_, size_);
    }
    const int64_t column = 2 * size_ / simd::kPanelWidth * simd::kPanelWidth;
    weights_.MultiplyAll(call_,
                         GemmTask{0, 0, batch_, column, width_ - column}.PartOf(
                             DenseGemm(reset_hidden_, nullptr, spare_, batch_, width_, size_)),
                         column);
  }

  void FinishGru(const float* inputs, float* gates, int64_t b, float* out) const {
    const bool reset_first = cell_ == "gru";
    float* const candidate = (reset_first ? spare_ + b * width_ : gates) + 2 * size_;
    if (args_.hidden_bias) Add(FloatsOf(args_.hidden_bias), candidate, size_);
    if (!reset_first) {
      OpenGruGates(inputs, gates);
      simd::Binary(simd::ElementOp::kMul, candidate, gates + size_, candidate, size_);
    }
    Add(inputs + 2 * size_, candidate, size_);
    Gate(1, candidate, size_);
    const float* const hidden = hidden_ + b * size_;
    for (int64_t i = 0; i < size_; ++i)
      out[i] = (1 - gates[i]) * candidate[i] + gates[i] * hidden[i];
  }

  void FinishLstm(float* gates, float* state, float* out) const {
    const auto open = [&](int64_t gate) {
      float* const values = gates + gate * size_;
      for (int64_t i = 0; args_.peepholes && i < size_; ++i) {
        values[i] += FloatsOf(args_.peepholes)[gate * size_ + i] * state[i];
      }
      Gate(0, values, size_);
      return values;
    };
    const float* const input = open(0);
    float* const forget = open(2);
    for (int64_t i = 0; args_.couple_forget && i < size_; ++i) forget[i] = 1 - input[i];
    float* const candidate = gates + 3 * size_;
    Gate(1, candidate, size_);
    for (int64_t i = 0; i < size_; ++i) state[i] = forget[i] * state[i] + input[i] * candidate[i];
    simd::Activate(activations_[2], state, out, size_);
    simd::Binary(simd::ElementOp::kMul, out, open(1), out, size_);
  }

  const Call& call_;
  const Args<native::Recurrent>& args_;
  const Activation (&activations_)[3];
  std::string_view cell_;
  bool is_usual_;
  int64_t batch_;
  int64_t width_;
  int64_t size_;
  float* gates_;
  float* spare_;
  float* reset_hidden_;
  float* hidden_;
  float* state_;
  ProductWeights weights_;
};

absl::Status CheckAndDeclare(Call& call, const Args<native::Recurrent>& args) {
  const Shape& inputs = args.inputs.shape;
  const Tensor& weights = args.weights;
  const std::string_view cell = args.cell;
  const bool gru = cell == "gru" || cell == "gru_linear_before_reset";
  PTERON_REQUIRE(gru || cell == "lstm" || cell == "rnn", "unknown cell ", Quoted(cell));
  const int64_t gates = gru ? 3 : (cell == "lstm" ? 4 : 1);
  PTERON_REQUIRE(inputs.rank() == 3 && weights.rank() == 2 && weights.shape[0] == inputs[2] &&
                     weights.shape[1] * gates == inputs[2],
                 "gate inputs of shape ", inputs, " do not fit weights of shape ", weights.shape);
  const int64_t batch = inputs[1];
  const int64_t size = weights.shape[1];
  const std::pair<const Tensor*, Shape> expected[] = {{args.hidden_bias, {size}},
                                                      {args.initial_hidden, {batch, size}},
                                                      {args.initial_cell, {batch, size}},
                                                      {args.lengths, {batch}},
                                                      {args.peepholes, {3 * size}}};
  for (const auto& [tensor, shape] : expected) {
    PTERON_REQUIRE(tensor == nullptr || tensor->shape == shape,
                   "a state or parameter has the shape ", tensor->shape, ", and must have ", shape);
  }
  PTERON_REQUIRE(!args.lengths || args.lengths->dtype == DType::kInt64,
                 "the lengths must be int64");
  PTERON_RETURN_IF_ERROR(call.DeclareOutput(1, DType::kFloat32, {batch, size}));
  PTERON_RETURN_IF_ERROR(call.DeclareOutput(2, DType::kFloat32, {batch, size}));
  ScratchSize scratch = ProductWeights::ScratchFor(weights);
  scratch.shared += batch * (2 * inputs[2] + size) * 4;
  return call.Declare(DType::kFloat32, {inputs[0], batch, size}, scratch);
}

absl::Status Recurrent(Call& call, const Args<native::Recurrent>& args) {
  PTERON_REQUIRE(args.activations.size() == 9, "it takes three activations");
  Activation activations[3];
  for (size_t i = 0; i < 3; ++i) {
    PTERON_ASSIGN_OR_RETURN(activations[i],
                            Activation::FromList(args.activations.subspan(3 * i, 3)));
  }
  if (call.planning()) return CheckAndDeclare(call, args);
  const Shape& inputs = args.inputs.shape;
  for (int64_t b = 0; args.lengths && b < inputs[1]; ++b) {
    const int64_t length = args.lengths->as<int64_t>()[b];
    PTERON_REQUIRE(length >= 0 && length <= inputs[0], "sequence ", b, " has the length ", length,
                   " in an input of ", Counted(inputs[0], "step"));
  }
  Layer(call, args, activations).Run();
  return absl::OkStatus();
}

constexpr Kernel kRecurrentKernels[] = {PTERON_KERNEL(native::kRecurrent, Recurrent(call, args))};

}  // namespace

KernelList RecurrentKernels() { return {kLinked<kRecurrentKernels>}; }

}  // namespace pteron::kernels
