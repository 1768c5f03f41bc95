// Operations that find positions, or take the elements at computed ones.
#pragma once

#include "converter/graph/emit.h"

namespace pteron::converter {

enum class Border : uint8_t { kReflect, kEdge, kWrap };
// Pads one axis with the tensor's own elements. A negative pad crops.
Value PadFromSelf(Value x, int axis, Expr before, Expr after, Border mode);

// Each entry along the axis, `times` times in a row.
Value RepeatEach(Value x, int64_t axis, Expr times);

// Column minus row, for each element of the last two axes.
Value Diagonals(Value matrices);

// [count, rank]
Value NonZeroPositions(Value x);
// The same as one vector for each axis.
Values NonZeroColumns(Value x);

// The distinct entries along the axis, where each first occurs, which of them each entry is, and
// how often each occurs.
Values UniqueSlices(Value x, int axis, bool sorted);

// The largest or smallest elements along the axis, in order, and their positions. Of equal ones,
// the first comes first.
Values Extremes(Value x, int axis, Expr count, bool largest);

// Only the rows that are filled.
Value SuppressBoxes(const Args<native::NonMaxSuppression>& args);

}  // namespace pteron::converter
