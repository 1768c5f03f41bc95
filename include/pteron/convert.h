// Converting a trained model to a .pte file.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "pteron/program.h"
#include "pteron/progress.h"
#include "pteron/source.h"
#include "pteron/tensor.h"

namespace pteron {

struct DimRange {
  int64_t min = 0;
  int64_t max = 0;
};

enum class Backend {
  kNative,    // fused operators and packed weights; runs on Pteron
  kXnnpack,   // XNNPACK delegates, and portable operators for the rest; also on stock ExecuTorch
  kPortable,  // only the portable operators, which any ExecuTorch build has
};

enum class Quantization {
  kNone,
  kFloat16,
  kBFloat16,
  kInt8,  // with a scale for each output channel; the products' inputs are rounded to 8 bits too
  kInt4,  // with a scale and a zero point for each group
};

struct ConvertOptions {
  Backend backend = Backend::kNative;
  // Recorded in the header. 0 means "choose at load".
  uint32_t threads = 0;
  // Of the segments in the file: a power of two.
  uint64_t alignment = 128;
  // Fixes or bounds dimensions, by their names in the model. The others stay free.
  std::map<std::string, DimRange> dims;
  // Fixes whole shapes, by input name.
  std::map<std::string, std::vector<int64_t>> shapes;
  // Inputs that become constants, so that the program no longer takes them.
  std::map<std::string, TensorView> constants;
  // A .ptd file to hold the weights. The program then runs with that of any conversion of the same
  // architecture.
  std::string external_weights;
  // If the input is a program, the .ptd files that hold its external tensors.
  std::vector<Source> data;
  Progress progress;
  // Without it, operators are not fused or moved: slower, but a way to tell whether a pass is at
  // fault.
  bool optimize = true;

  // Outputs that the session keeps and gives to inputs of the next run, so that the program has
  // neither. A pair is (output, input). Each * in the two stands for the same text.
  std::vector<std::pair<std::string, std::string>> states;
  // For the float32 caches among those: kFloat32 or kFloat16.
  DType cache_dtype = DType::kFloat32;
  // Outputs of the form [batch, positions, ...] of which only the last position is wanted.
  std::vector<std::string> last_positions;

  // Makes the weights of products and embeddings smaller. The members after it need it.
  Quantization quantize = Quantization::kNone;
  // For kInt4: 16, 32, 64, 128 or 256. 0 means 32.
  int64_t group_size = 0;
  // Samples: .npz files that each hold one set of inputs, by name. They are for "forward", or the
  // only method; in ConvertMethods, for each method that takes just those inputs. They fix the
  // scales of kInt8's activations, guide those of kInt4's weights, and give the report its errors.
  std::vector<Source> calibrate;
  // Weights to leave as they are: names, or patterns with *, ? and [...].
  std::vector<std::string> keep;
  // For the stages before the writing, such as "calibrating". Each counts in a unit of its own.
  std::function<void(std::string_view stage, uint64_t done, uint64_t total)> quantize_progress;

  // Files to store in the program, such as a tokenizer, by the names under which
  // Program::attachments gives them.
  std::map<std::string, Source> attachments;
};

struct ConvertReport {
  struct Phase {
    std::string name;
    double seconds = 0;
    int64_t nodes = 0;  // after it
  };
  struct Expression {
    std::string node;
    std::string text;
    int64_t size = 0;
    int depth = 0;
  };

  struct Undelegated {
    std::string name;  // of the operator
    int64_t count = 0;
    std::string reason;
  };

  struct Weight {
    std::string name;  // as `keep` takes it
    int64_t elements = 0;
    std::string format;  // such as "float32" or "int4"
    std::string reason;  // why it is not the format that was asked for; empty if it is
  };
  // A relative error is the norm of the difference from float32's result, over the norm of that. It
  // is infinite if the shapes differ, or if an element is finite on only one side.
  struct OutputError {
    std::string name;
    double relative_error = 0;
    double largest_difference = 0;
  };
  struct LayerCost {
    std::string weight;
    std::string node;  // the first that reads it
    // Of the output that moves the most, on the first sample, if only this weight is quantised.
    double relative_error = 0;
  };

  Signature signature;
  uint64_t file_size = 0;
  uint64_t data_size = 0;    // of the external weights
  int64_t tensor_count = 0;  // if only weights were converted; there is then no signature
  std::vector<std::string> warnings;

  std::vector<Undelegated> undelegated;  // by the xnnpack backend
  std::vector<Phase> phases;
  // Of the symbolic sizes.
  int64_t expression_count = 0;
  double expression_seconds = 0;
  std::vector<Expression> largest_expressions;
  std::map<std::string, int64_t> rules_fired;

  std::vector<Weight> weights;  // with `quantize`
  // With `calibrate`.
  std::vector<OutputError> output_errors;
  std::vector<LayerCost> layer_costs;  // the largest first

  std::vector<TensorSpec> states;  // of the method of `signature`

  struct Method {
    Signature signature;
    std::vector<TensorSpec> states;
  };
  std::vector<Method> methods;  // all that were converted
};

// Converts an ONNX model, an archive of torch.export or a stock program to a program; safetensors,
// their shard index or GGUF to .ptd; or .ptd to safetensors. The format of `input` is told from its
// content. Memory use does not grow with the weights. `output` is replaced whole, or on any error
// left as it was. The same input and options give the same bytes; with samples, on the same kind of
// CPU.
absl::StatusOr<ConvertReport> Convert(const std::string& input, const std::string& output,
                                      const ConvertOptions& options = {});

struct MethodSource {
  std::string name;
  Source model;  // what Convert makes a program of; a stock program has only one method to run
};

// As Convert, for a program with one method from each model. Equal weights are stored once. State
// of the same name is shared, and must agree in its type and its first value.
//
// An entry of `dims`, `shapes`, `constants`, `states` or `last_positions` applies to each of
// several models that has what it names, and some model must. With "METHOD:" before it, it applies
// to that one alone.
absl::StatusOr<ConvertReport> ConvertMethods(const std::vector<MethodSource>& methods,
                                             const std::string& output,
                                             const ConvertOptions& options = {});

// The ONNX operators that convert, sorted by name.
struct OperatorSupport {
  std::string name;
  std::string limits;  // empty if it has none of its own
};
std::vector<OperatorSupport> SupportedOnnxOperators();

}  // namespace pteron
