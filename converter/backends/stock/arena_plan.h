// Stock ExecuTorch plans no memory: each tensor's place is in the file.
#pragma once

#include <span>

#include "schema/method.h"

namespace pteron::converter {

// Gives each tensor without data a place in one arena. Loops must nest, and first use before
// themselves what they carry; no tensor may be moved. The result of an `et_view` needs no place,
// and keeps its source alive. Mutable buffers, which are the tensors that have a placement already,
// get a second arena.
void PlanArena(schema::Method& method);

// Lays out that second arena alike in all the methods, with one place for each name, which is how
// stock ExecuTorch shares buffers.
void ShareBuffers(std::span<schema::Method* const> methods);

}  // namespace pteron::converter
