#include "pteron/version.h"

namespace pteron {

std::string_view Version() { return PTERON_VERSION; }

}  // namespace pteron
