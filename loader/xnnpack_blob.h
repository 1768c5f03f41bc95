#pragma once

#include "absl/status/statusor.h"
#include "schema/xnnpack_graph.h"

namespace pteron {

// Checks the blob's structure, its constants' ranges, and that nodes name values that exist. Reads
// no weight. The result points into the blob. A node of a newer kind has only its `op`.
absl::StatusOr<xnnpack::Graph> DecodeXnnpackBlob(Bytes blob);

}  // namespace pteron
