// Rearranging a graph's values, each operation with its shape rule. Axes may count from the end.
// An operation that would change nothing returns its input.
#pragma once

#include "converter/graph/emit.h"

namespace pteron::converter {

// first, first + 1, ..., last - 1
Ints Iota(int64_t first, int64_t last);
Ints InversePermutation(const Ints& dims);
// Elements [first, last) of `dims`.
Dims Part(const Dims& dims, int64_t first, int64_t last);
Dims Joined(std::initializer_list<Dims> parts);

Value View(Value x, const Dims& dims);
Value Squeeze(Value x, const Ints& axes);
// The axes are positions in the result.
Value Unsqueeze(Value x, const Ints& axes);
// Adds axes of size 1 in front.
Value WithRank(Value x, int rank);
// A vector as a tensor of `rank` that varies only along `axis`.
Value AlongAxis(Value vector, int axis, int rank);

Value Permute(Value x, Ints dims);
Value MoveAxis(Value x, int64_t from, int64_t to);
// Swaps the last two axes.
Value Transpose(Value x);

// For 0 <= start and end <= size, and a positive step.
Value Slice(Value x, int64_t axis, Expr start, Expr end, Expr step = 1);
// Entry `index` along the axis, without that axis.
Value Pick(Value x, int64_t axis, Expr index);
Value Flip(Value x, int64_t axis);
// To exactly `dims`.
Value Expand(Value x, const Dims& dims);
Value Concat(Values parts, int64_t axis);
// One pad before and one after for each axis; a negative one crops. `fill` has one element.
Value Pad(Value x, const Dims& before, const Dims& after, Value fill);
Value Resized(const Args<native::Resize>& args);
Value Arange(Graph& graph, Expr count, DType dtype = DType::kInt64);

// Indices may be negative, and are checked when the program runs.
// The result has the indices' axes in place of `axis`.
Value Take(Value x, int64_t axis, Value indices);
Value TakeAlong(Value x, int64_t axis, Value indices);
Value PutAlong(Value x, int64_t axis, Value indices, Value updates, std::string_view reduction);
// [..., k] coordinates within `sizes` as [...] row-major positions.
Value FlatIndex(Value coordinates, const Dims& sizes);

}  // namespace pteron::converter
