#pragma once

#include "executor/stock/stock_method.h"

namespace pteron::stock {

// Follows the method's instructions, in the arenas that its exporter planned.
std::unique_ptr<Runner> NewInstructionRunner(const StockMethod& prepared, RunContext& context);

}  // namespace pteron::stock
