#include "converter/quantize/statistics.h"

#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
#include "base/cast.h"
#include "converter/graph/math_ops.h"

namespace pteron::converter {
namespace {

// A channel that the samples leave quiet still counts for this much of the mean.
constexpr double kLeastImportance = 0.1;
constexpr int64_t kElementsPerRead = 1 << 18;

// For each output, the sum of its weights' errors, each times the mean of the channel that it
// reads.
std::vector<float> MeanErrorsOf(const Weight& weight, const Constant& encoded,
                                std::span<const double> means) {
  const Constant& exact = *weight.value->constant;
  const int64_t count = exact.shape().element_count();
  const int64_t columns = exact.shape().back();
  const int64_t rows = weight.MatrixShape()[0];
  const int64_t groups = exact.shape().Product(0, exact.shape().rank() - 2);
  const int64_t channels = std::ssize(means) / groups;
  const int64_t step = RoundUp(kElementsPerRead, columns);
  const bool is_depthwise = weight.is_depthwise();
  std::vector<double> sums(rows);
  std::vector<float> before(std::min(step, count));
  std::vector<float> after(before.size());
  for (int64_t first = 0; channels > 0 && first < count; first += step) {
    const int64_t size = std::min(step, count - first);
    exact.ReadRange(first, size, reinterpret_cast<std::byte*>(before.data()));
    encoded.ReadRange(first, size, reinterpret_cast<std::byte*>(after.data()));
    // A run of `channels` weights is one tap.
    for (int64_t at = 0; at < size; at += channels) {
      const int64_t row = (first + at) / columns;
      const double* const mean = &means[is_depthwise ? 0 : row / (rows / groups) * channels];
      for (int64_t c = 0; c < channels; ++c)
        sums[is_depthwise ? c : row] += (after[at + c] - before[at + c]) * mean[c];
    }
  }
  std::vector<float> errors(rows);
  CastElements(DType::kFloat64, sums.data(), DType::kFloat32, errors.data(), rows);
  return errors;
}

}  // namespace

void Drift::Add(const Array& exact, const Array& rounded) {
  if (exact.shape != rounded.shape) {
    squared_differences_ = largest_difference_ = HUGE_VAL;
    return;
  }
  const DType dtype = RealPartOf(exact.dtype);
  if (!IsArithmetic(dtype)) return;
  for (int64_t i = 0; i < static_cast<int64_t>(exact.bytes.size() / ElementSize(dtype)); ++i) {
    const auto a = LoadAs<double>(dtype, exact.bytes.data(), i);
    const auto b = LoadAs<double>(dtype, rounded.bytes.data(), i);
    if (std::isfinite(a)) squares_ += a * a;
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    const double difference = std::isnan(a - b) ? HUGE_VAL : std::fabs(a - b);
    squared_differences_ += difference * difference;
    largest_difference_ = std::max(largest_difference_, difference);
  }
}

double Drift::relative_error() const {
  if (squared_differences_ == 0) return 0;
  return squares_ > 0 ? std::sqrt(squared_differences_ / squares_) : HUGE_VAL;
}

InputStatistics::InputStatistics(std::span<const Weight> weights) {
  for (const Weight& weight : weights) {
    for (const Layer& layer : weight.layers) {
      if (HasScales(weight.format) && layer.is_plain_product())
        inputs_.try_emplace(layer.node->input(0)->id);
    }
  }
}

void InputStatistics::Observe(Value value, const Tensor& tensor) {
  const auto found = inputs_.find(value->id);
  if (found == inputs_.end()) return;
  Input& input = found->second;
  input.channels.resize(tensor.shape.back());
  const float* next = tensor.as<float>();
  for (const float* const end = next + tensor.element_count(); next < end; ++input.count) {
    for (Channel& channel : input.channels) {
      const double element = *next++;
      if (!std::isfinite(element)) continue;
      channel.sum += element;
      channel.squares += element * element;
    }
  }
}

const InputStatistics::Input* InputStatistics::InputOf(const Layer& layer) const {
  const auto found = inputs_.find(layer.node->input(0)->id);
  return layer.is_plain_product() && found != inputs_.end() ? &found->second : nullptr;
}

std::vector<float> InputStatistics::ImportanceOf(const Weight& weight) const {
  const Shape& shape = weight.value->constant->shape();
  if (weight.is_depthwise() || shape.Product(0, shape.rank() - 2) != 1) return {};
  std::vector<double> sums(shape.back());
  for (const Layer& layer : weight.layers) {
    const Input* const input = InputOf(layer);
    if (input == nullptr) return {};
    for (size_t k = 0; input->count > 0 && k < sums.size(); ++k) {
      const Channel& channel = input->channels[k % input->channels.size()];
      sums[k] += std::max(0.0, channel.squares - channel.sum * channel.sum / input->count);
    }
  }
  const double mean =
      std::accumulate(sums.begin(), sums.end(), 0.0) / static_cast<double>(sums.size());
  if (mean == 0) return {};
  std::vector<float> importance(sums.size());
  std::ranges::transform(sums, importance.begin(), [&](double sum) {
    return static_cast<float>(sum / mean + kLeastImportance);
  });
  return importance;
}

Values InputStatistics::CorrectedBiases(const Weight& weight, const ConstantPtr& encoded) const {
  Values biases(weight.layers.size());
  for (size_t i = 0; i < biases.size() && HasScales(weight.format); ++i) {
    const Input* const input = InputOf(weight.layers[i]);
    if (input == nullptr) continue;
    const Value bias = MatchPart<native::Product>(*weight.layers[i].node)->bias;
    if (bias && !bias.is_constant()) continue;
    std::vector<double> means;
    means.reserve(input->channels.size());
    for (const Channel& channel : input->channels)
      means.push_back(channel.sum / std::max(input->count, 1.0));
    const std::vector<float> errors = MeanErrorsOf(weight, *encoded, means);
    const Value error = FloatTensor(weight.value.graph(), {std::ssize(errors)}, errors);
    error->sources = {weight.Name() + ".mean_error"};
    biases[i] = bias ? bias - error : -error;
  }
  return biases;
}

}  // namespace pteron::converter
