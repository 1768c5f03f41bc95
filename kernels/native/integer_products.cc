// Linear layers and convolutions of bytes, with integer weights.
#include <cstring>

#include "base/arithmetic.h"
#include "kernels/core/gemm.h"
#include "kernels/core/integer_product.h"
#include "kernels/core/strided.h"
#include "kernels/core/table.h"
#include "kernels/core/window.h"
#include "kernels/simd/integer_gemm.h"

namespace pteron::kernels {
namespace {

constexpr int64_t kWordBytes = 4;
constexpr int64_t kCopiedBytesPerTask = 32768;
// With fewer channels, copying a window costs less than following a pointer to each of its pixels.
constexpr int64_t kFewestBytesForTaps = 16;

// How the rows of the product are found.
enum class ByteRows {
  kInPlace,
  kTaps,      // through a table, with an entry for each pixel of the window
  kGathered,  // copied out of either of those, whose runs are not whole words
  kPatches,   // copied out, a line of the window at a time
};

// Either operator as a product for each group, with a row for each output pixel.
class ByteProduct {
 public:
  // Without a window, each row of the input makes one of the result.
  ByteProduct(const IntegerProduct& product, const Tensor& input, const Window* window,
              int64_t groups)
      : product_(product),
        input_(input),
        window_(window),
        groups_(groups),
        depth_(product.matrix().depth),
        taps_(window != nullptr ? window->taps() : 1),
        inputs_(depth_ / taps_),
        row_count_(window != nullptr ? window->output_pixels()
                                     : input.shape.Product(0, input.rank() - 1)) {
    const bool has_words = inputs_ % kWordBytes == 0;
    if (window != nullptr && groups == 1 && (!has_words || inputs_ < kFewestBytesForTaps)) {
      rows_ = ByteRows::kPatches;
    } else if (!has_words) {
      rows_ = ByteRows::kGathered;
    } else if (window != nullptr) {
      rows_ = ByteRows::kTaps;
    }
    if (has_table()) most_rows_ = window->PixelsPerTable();
    if (copies()) {
      most_rows_ =
          std::min(most_rows_, std::max<int64_t>(kCopiedBytesPerTask / (depth_ + 1) / 48, 1) * 48);
    }
  }

  ScratchSize scratch_size() const {
    return {.per_thread = table_bytes() + padding_bytes() + copy_bytes() +
                          simd::IntegerGemmScratch(product_.matrix(), task_rows())};
  }

  void Run(const Call& call) const {
    // A byte's product costs about a quarter of a float's, and a result as much as 32 of them.
    const GemmShape shape{groups_, row_count_, product_.matrix().rows, depth_ / 4 + 8, most_rows_};
    const simd::IntegerEpilogue first = product_.EpilogueOf(call.output());
    ForEachGemmTask(call, shape, [&](GemmTask task, int slot) {
      const simd::IntegerEpilogue epilogue =
          task.batch == 0 ? first : product_.EpilogueOf(call.output(), task.batch);
      // Padding is the zero point, so a part stays within an image that has its own.
      const int64_t period = window_ != nullptr ? epilogue.rows_per_grid : 0;
      for (const int64_t end = task.row + task.rows; task.row < end; task.row += task.rows) {
        task.rows = (period == 0 ? end : std::min(end, RoundUp(task.row + 1, period))) - task.row;
        RunTask(task, epilogue, call.thread_scratch<std::byte>(slot));
      }
    });
  }

 private:
  bool has_table() const { return window_ != nullptr && rows_ != ByteRows::kPatches; }
  bool copies() const { return rows_ == ByteRows::kGathered || rows_ == ByteRows::kPatches; }
  int64_t task_rows() const { return std::min(most_rows_, row_count_); }

  int64_t table_bytes() const {
    return has_table() ? RoundUp(task_rows() * taps_ * int64_t{sizeof(void*)}, kLineBytes) : 0;
  }
  int64_t padding_bytes() const { return has_table() ? RoundUp(inputs_, kLineBytes) : 0; }
  int64_t copy_bytes() const {
    return copies() ? RoundUp(task_rows() * depth_ + kWordBytes, kLineBytes) : 0;
  }

  void RunTask(const GemmTask& task, const simd::IntegerEpilogue& epilogue,
               std::byte* scratch) const {
    const auto zero_point = static_cast<uint8_t>(simd::ZeroPointOf(epilogue.GridOf(task.row)));
    simd::IntegerGemm({.row = task.row,
                       .input = FindRows(task, zero_point, scratch),
                       .column = task.column,
                       .columns = task.columns,
                       .matrix = &product_.matrix(),
                       .elements = product_.ElementsOf(task.batch),
                       .scratch = scratch + table_bytes() + padding_bytes() + copy_bytes()},
                      epilogue);
  }

  simd::InputRows FindRows(const GemmTask& task, uint8_t zero_point, std::byte* scratch) const {
    auto* const table = reinterpret_cast<const uint8_t**>(scratch);
    auto* const padding = reinterpret_cast<uint8_t*>(scratch + table_bytes());
    uint8_t* const copy = padding + padding_bytes();
    const uint8_t* const input = input_.as<uint8_t>() + task.batch * inputs_;
    const simd::InputRows copied{
        .count = task.rows, .segment_length = depth_, .first = copy, .stride = depth_};
    if (depth_ == 0) return copied;
    if (rows_ == ByteRows::kPatches) {
      window_->CopyPatches(input, task.row, task.rows, copy, zero_point);
      return copied;
    }

    simd::InputRows rows{.count = task.rows, .segments = taps_, .segment_length = inputs_};
    if (window_ == nullptr) {
      rows.stride = input_.shape.back();
      rows.first = input + task.row * rows.stride;
    } else {
      std::memset(padding, zero_point, inputs_);
      window_->FillRowTable(input, padding, task.row, task.rows, table);
      rows.table = table;
      rows.table_stride = task.rows;
    }
    if (rows_ != ByteRows::kGathered) return rows;
    for (int64_t tap = 0; tap < taps_; ++tap) {
      for (int64_t r = 0; r < task.rows; ++r)
        CopyElements(copy + r * depth_ + tap * inputs_, rows.At(tap, r), inputs_);
    }
    return copied;
  }

  const IntegerProduct& product_;
  const Tensor& input_;
  const Window* window_;
  int64_t groups_;
  int64_t depth_;
  int64_t taps_;
  int64_t inputs_;  // the channels of a group
  int64_t row_count_;
  ByteRows rows_ = ByteRows::kInPlace;
  int64_t most_rows_ = 2 * kMostRowsPerTask;
};

absl::Status IntegerLinear(Call& call, const Args<native::IntegerLinear>& args) {
  PTERON_ASSIGN_OR_RETURN(const IntegerProduct arguments, IntegerProduct::Of(args));
  const Tensor& x = args.input;
  const Shape& weights = args.weights.shape;
  PTERON_REQUIRE(x.rank() > 0 && weights.rank() == 2 && weights[1] == x.shape.back(),
                 "an input of shape ", x.shape, " does not fit weights of shape ", weights);
  const ByteProduct product(arguments, x, nullptr, 1);
  if (call.planning()) {
    Shape shape = x.shape;
    shape.back() = weights[0];
    return arguments.Declare(call, shape, x.rank() - 1, product.scratch_size());
  }
  product.Run(call);
  return absl::OkStatus();
}

absl::Status IntegerConvolution(Call& call, const Args<native::IntegerConvolution>& args) {
  PTERON_ASSIGN_OR_RETURN(const IntegerProduct arguments, IntegerProduct::Of(args));
  PTERON_ASSIGN_OR_RETURN(const Window window, Window::Of(args, Window::Mode::kFloor));
  const Shape& weights = args.weights.shape;
  PTERON_REQUIRE(weights.rank() == 3 && weights[0] > 0 && weights[2] % window.taps() == 0,
                 "weights of shape ", weights, " do not fit a window of ", args.kernel);
  const int64_t groups = weights[0];
  const int64_t channels = weights[2] / window.taps() * groups;
  PTERON_REQUIRE(channels == window.channels(), "the input has ", window.channels(),
                 " channels, and the weights are for ", channels);
  const Shape shape = window.OutputShape(groups * weights[1]);
  // The count of pixels cannot overflow once the result is known to have a size.
  if (call.planning()) PTERON_RETURN_IF_ERROR(arguments.Declare(call, shape, 1, {}));
  const ByteProduct product(arguments, args.input, window.IsPointwise() ? nullptr : &window,
                            groups);
  if (call.planning()) return arguments.Declare(call, shape, 1, product.scratch_size());
  product.Run(call);
  return absl::OkStatus();
}

constexpr Kernel kIntegerProductKernels[] = {
    PTERON_KERNEL(native::kIntegerLinear, IntegerLinear(call, args)),
    PTERON_KERNEL(native::kIntegerConvolution, IntegerConvolution(call, args)),
};

}  // namespace

KernelList IntegerProductKernels() { return {kLinked<kIntegerProductKernels>}; }

}  // namespace pteron::kernels
