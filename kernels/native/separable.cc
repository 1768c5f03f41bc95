// A depthwise convolution with the pointwise ones before and after it. A band of a few lines at a
// time goes through all three, so the wide tensors between them never leave a thread's cache:
//
//   input lines --expand--> ring of lines --filter--> band --project--> output lines
//
// The ring holds the lines that the band's windows cover. The next band reuses those that overlap.
// A max pool can take the projection's place.
#include <utility>

#include "base/arithmetic.h"
#include "kernels/core/product_weights.h"
#include "kernels/core/table.h"
#include "kernels/native/block_pool.h"
#include "kernels/native/depthwise.h"
#include "ops/native.h"

namespace pteron::kernels {
namespace {

// Enough rows to repay fetching the pointwise weights.
constexpr int64_t kPixelsPerBand = 96;

using Floats = std::span<const float>;

// The start of a thread's scratch space. Neighbouring bands share some expanded lines.
struct alignas(64) BandState {
  int64_t next_band = -1;
  int64_t next_line = 0;  // of the input, to be expanded
};

// One of the three convolutions. It is left out if it has no weights.
struct Stage {
  const Tensor* weights;
  const Tensor* bias;
  std::span<const double> activation;

  explicit operator bool() const { return weights != nullptr; }

  absl::Status Check(const Shape& shape, int64_t outputs) const {
    PTERON_REQUIRE(weights->shape == shape, "weights of shape ", weights->shape, " are where ",
                   shape, " would fit");
    PTERON_REQUIRE(bias == nullptr || bias->shape == Shape({outputs}), "a bias of shape ",
                   bias->shape, " does not fit ", outputs, " channels");
    return absl::OkStatus();
  }
  ScratchSize scratch() const {
    return weights != nullptr ? ProductWeights::ScratchFor(*weights) : ScratchSize();
  }
};

// A pointwise stage, with all but its rows.
struct Pointwise {
  // Threads cut the image differently, so its rows never count as few.
  void Multiply(const simd::GemmBlock& part, float* scratch, Floats upcoming) const {
    weights.Multiply(part, kPixelsPerBand, 0, 0, scratch, upcoming);
  }

  simd::GemmBlock block;
  ProductWeights weights;
};

class Separable {
 public:
  // The pool is optional, and over the filter's result.
  Separable(const Call& call, const Args<native::SeparableConvolution>& args, const Window& window,
            const BlockPool* pool)
      : call_(call),
        input_(args.input),
        residual_(args.residual),
        expand_{args.expand_weights, args.expand_bias, args.expand_activation},
        filter_{&args.filter_weights, args.filter_bias, args.filter_activation},
        project_{args.project_weights, args.project_bias, args.project_activation},
        window_(window),
        pool_(pool),
        height_(window.axes()[1]),
        width_(window.axes()[2]),
        channels_(args.filter_weights.shape.back()),
        group_(pool != nullptr ? pool->height().kernel : 1),
        groups_(height_.output / group_),
        most_lines_(std::min(RoundUp(LinesWanted(), group_), groups_ * group_)),
        ring_lines_(
            std::min(std::max<int64_t>(most_lines_ - 1, 0) * height_.stride + height_.kernel,
                     height_.input)) {}

  absl::Status Plan(Call& call) const {
    const int64_t expanded = expand_ ? channels_ : window_.channels();
    PTERON_RETURN_IF_ERROR(filter_.Check({window_.taps(), expanded}, channels_));
    if (expand_)
      PTERON_RETURN_IF_ERROR(expand_.Check({1, channels_, window_.channels()}, channels_));
    if (project_) PTERON_RETURN_IF_ERROR(project_.Check({1, outputs(), channels_}, outputs()));
    const Shape shape = pool_ != nullptr ? pool_->OutputShape() : window_.OutputShape(outputs());
    PTERON_REQUIRE(residual_ == nullptr || (project_ && residual_->shape == shape),
                   "cannot add shape ", residual_->shape, " to a result of shape ", shape);
    PTERON_REQUIRE(
        CheckedByteSize(
            DType::kFloat32,
            Shape({ring_lines_ + most_lines_, width_.input + width_.output, channels_}).span()),
        "the operands are too large");
    call.DeclareProducts(ProductsPerResult());
    return call.Declare(
        DType::kFloat32, shape,
        {(RoundUp(channels_, 16) * 4) + expand_.scratch().shared + project_.scratch().shared,
         int64_t{sizeof(BandState)} + (ring_floats() + band_floats()) * 4 +
             std::max({expand_.scratch().per_thread, project_.scratch().per_thread,
                       pool_ != nullptr ? pool_->table_bytes() : 0})});
  }

  absl::Status Run() {
    auto* scratch = call_.shared_scratch<float>();
    PTERON_ASSIGN_OR_RETURN(const Activation activation, Activation::FromList(filter_.activation));
    line_ = LineOf(*filter_.weights, filter_.bias, window_, Zeros(channels_, scratch), activation);
    scratch += RoundUp(channels_, 16);
    PTERON_ASSIGN_OR_RETURN(expansion_, ProductOf(expand_, scratch));
    PTERON_ASSIGN_OR_RETURN(projection_,
                            ProductOf(project_, scratch + expand_.scratch().shared / 4));

    const int threads = call_.thread_count();
    const int64_t images = input_.shape[0];
    bands_ = CeilDiv(groups_ * group_, most_lines_);
    if (images % threads != 0) bands_ = std::min(RoundUp(bands_, threads), groups_);
    for (int slot = 0; slot < threads; ++slot) *call_.thread_scratch<BandState>(slot) = {};
    call_.ForEach(images * bands_, [&](int64_t band, int slot) {
      ComputeBand(band, *call_.thread_scratch<BandState>(slot));
    });
    return absl::OkStatus();
  }

 private:
  int64_t outputs() const {
    return project_ && project_.weights->rank() == 3 ? project_.weights->shape[1] : channels_;
  }
  int64_t ring_floats() const {
    return expand_ ? RoundUp(ring_lines_ * width_.input * channels_, 16) : 0;
  }
  int64_t band_floats() const {
    return project_ || pool_ != nullptr ? RoundUp(most_lines_ * width_.output * channels_, 16) : 0;
  }
  int64_t LinesWanted() const {
    return RoundUp(CeilDiv(kPixelsPerBand, std::max<int64_t>(width_.output, 1)),
                   LinesAtOnce(height_));
  }

  // Roughly, and without the lines that are expanded twice.
  int64_t ProductsPerResult() const {
    const double expansions = expand_ ? static_cast<double>(window_.channels()) *
                                            static_cast<double>(height_.stride * width_.stride)
                                      : 0;
    const double per_channel =
        expansions + static_cast<double>(window_.taps() + (project_ ? outputs() : 0));
    const auto pooled = static_cast<double>(pool_ != nullptr ? pool_->taps() : 1);
    return static_cast<int64_t>(std::min(per_channel * pooled * static_cast<double>(channels_) /
                                             static_cast<double>(std::max<int64_t>(outputs(), 1)),
                                         1e15));
  }

  absl::StatusOr<Pointwise> ProductOf(const Stage& stage, float* scratch) const {
    if (!stage) return Pointwise();
    const Tensor& weights = *stage.weights;
    simd::GemmBlock block =
        DenseGemm(nullptr, nullptr, nullptr, 0, weights.shape[1], weights.shape[2]);
    block.bias = FloatsOf(stage.bias);
    PTERON_ASSIGN_OR_RETURN(block.activation, Activation::FromList(stage.activation));
    return Pointwise{block, {call_, weights, scratch}};
  }

  // Line y of an image goes to place y % ring_lines_ of the ring.
  void Expand(const float* image, int64_t begin, int64_t end, float* ring, Floats upcoming) const {
    simd::GemmBlock block = expansion_.block;
    block.out_is_near = true;
    for (int64_t y = begin, lines = 0; y < end; y += lines) {
      lines = std::min(end - y, ring_lines_ - y % ring_lines_);
      block.rows = lines * width_.input;
      block.left = image + y * width_.input * window_.channels();
      block.out = ring + y % ring_lines_ * width_.input * channels_;
      expansion_.Multiply(block, ring + ring_floats() + band_floats(),
                          y + lines == end ? upcoming : Floats());
    }
  }

  // The lines that the next band reads for the first time.
  Floats NextBandsInput(const float* image, int64_t first) const {
    const int64_t lines = std::min(most_lines_ * height_.stride, height_.input - first);
    const int64_t line_floats = width_.input * window_.channels();
    return {image + first * line_floats, static_cast<size_t>(lines * line_floats)};
  }

  void ComputeBand(int64_t band, BandState& state) const {
    const int64_t first = groups_ * (band % bands_) / bands_ * group_;
    const int64_t lines = groups_ * (band % bands_ + 1) / bands_ * group_ - first;
    const int64_t top = first * height_.stride - height_.pad_before;
    LineRing source{
        input_.as<float>() + band / bands_ * height_.input * width_.input * window_.channels(),
        height_.input};
    const int64_t end =
        std::clamp<int64_t>(top + (lines - 1) * height_.stride + height_.kernel, 0, height_.input);
    const Floats upcoming = first == 0 ? Floats() : NextBandsInput(source.start, end);
    auto* const ring = reinterpret_cast<float*>(&state + 1);
    if (expand_) {
      if (std::exchange(state.next_band, band + 1) != band || first == 0) state.next_line = 0;
      const int64_t begin = std::max(top, state.next_line);
      state.next_line = end;
      Expand(source.start, begin, end, ring, project_ ? Floats() : upcoming);
      source = {ring, ring_lines_};
    }

    if (pool_ != nullptr) {
      float* const filtered = ring + ring_floats();
      const int64_t count = pool_->width().output;
      FilterLines(line_, height_, source, first, lines, filtered);
      return pool_->Apply(filtered, width_.output, lines / group_, count,
                          reinterpret_cast<const float**>(filtered + band_floats()),
                          call_.output().as<float>() +
                              (band / bands_ * groups_ + first / group_) * count * channels_);
    }
    const int64_t start = (band / bands_ * height_.output + first) * width_.output * outputs();
    float* const out = call_.output().as<float>() + start;
    float* const filtered = project_ ? ring + ring_floats() : out;
    FilterLines(line_, height_, source, first, lines, filtered);
    if (!project_) return;
    simd::GemmBlock block = projection_.block;
    block.rows = lines * width_.output;
    block.left = filtered;
    if (residual_ != nullptr) block.residual = FloatsOf(residual_) + start;
    block.out = out;
    projection_.Multiply(block, filtered + band_floats(), upcoming);
  }

  const Call& call_;
  const Tensor& input_;
  const Tensor* residual_;
  Stage expand_;
  Stage filter_;
  Stage project_;
  const Window& window_;
  const BlockPool* pool_;
  Window::Axis height_;
  Window::Axis width_;
  int64_t channels_;    // between the stages
  int64_t group_;       // lines of the filter's result that make one of the output
  int64_t groups_;      // of an image
  int64_t most_lines_;  // of a band
  int64_t ring_lines_;
  int64_t bands_ = 0;  // of an image
  Pointwise expansion_;
  simd::DepthwiseLine line_;
  Pointwise projection_;
};

absl::Status RunStages(Call& call, const Args<native::SeparableConvolution>& args,
                       const Window& window, const BlockPool* pool) {
  if (!call.planning()) return Separable(call, args, window, pool).Run();
  if (!GoesByLines(window) || window.axes()[1].dilation != 1)
    return Unsupported("a window of ", args.kernel, " with strides ", args.strides,
                       " and dilations ", args.dilations, " cannot be fused");
  PTERON_REQUIRE(args.filter_weights.rank() == 2, "depthwise weights cannot have the shape ",
                 args.filter_weights.shape);
  for (const auto activation :
       {args.expand_activation, args.filter_activation, args.project_activation})
    PTERON_RETURN_IF_ERROR(Activation::FromList(activation).status());
  return Separable(call, args, window, pool).Plan(call);
}

absl::Status SeparableConvolution(Call& call, const Args<native::SeparableConvolution>& args) {
  PTERON_ASSIGN_OR_RETURN(const Window window, Window::Of(args, Window::Mode::kFloor));
  return RunStages(call, args, window, nullptr);
}

absl::Status PooledDepthwise(Call& call, const Args<native::PooledDepthwise>& args) {
  PTERON_REQUIRE(args.input.rank() == 4, "an input of shape ", args.input.shape, " is no image");
  PTERON_ASSIGN_OR_RETURN(const Window window, Window::Of(args, Window::Mode::kFloor));
  PTERON_REQUIRE(args.filter_weights.rank() == 2, "depthwise weights cannot have the shape ",
                 args.filter_weights.shape);
  PTERON_ASSIGN_OR_RETURN(
      const BlockPool pool,
      BlockPool::Over(window.OutputShape(args.filter_weights.shape[1]), args.pool));
  return RunStages(call,
                   {.input = args.input,
                    .expand_weights = args.expand_weights,
                    .expand_bias = args.expand_bias,
                    .expand_activation = args.expand_activation,
                    .filter_weights = args.filter_weights,
                    .filter_bias = args.filter_bias,
                    .filter_activation = args.filter_activation,
                    .kernel = args.kernel,
                    .strides = args.strides,
                    .pads = args.pads,
                    .dilations = args.dilations},
                   window, &pool);
}

constexpr Kernel kSeparableKernels[] = {
    PTERON_KERNEL(native::kSeparableConvolution, SeparableConvolution(call, args)),
    PTERON_KERNEL(native::kPooledDepthwise, PooledDepthwise(call, args)),
};

}  // namespace

KernelList SeparableKernels() { return {kLinked<kSeparableKernels>}; }

}  // namespace pteron::kernels
