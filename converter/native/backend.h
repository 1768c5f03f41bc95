// The native backend: a whole method as one PteronBackend delegate call.
#pragma once

#include <string>

#include "converter/native/lower.h"
#include "serializer/program_writer.h"

namespace pteron::converter {

// Packed weights go into the delegate's blob. Other constants are ordinary tensors of the method,
// which the call takes between its inputs and its outputs.
void AddNativeMethod(const LoweredGraph& lowered, const std::string& name,
                     ProgramContents& program);

}  // namespace pteron::converter
