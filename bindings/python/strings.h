// Names, paths and bytes, between Python and C++.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/mapped_file.h"
#include "bindings/python/bindings.h"
#include "pteron/source.h"

namespace pteron::python {

// A file's names need not be UTF-8. Those that are not survive the way there and back.
nb::str StrOf(std::string_view text);
std::string NameOf(nb::handle text);
nb::list ListOf(const std::vector<std::string>& texts);

// Of what `open` takes for a path.
std::string PathOf(nb::handle path);

// Of `bytes` or any other buffer. It is a copy, since Python may change or free the original.
SharedBytes CopyOfBuffer(nb::handle buffer);

// A buffer is the content of a file, and anything else its path.
Source SourceOf(nb::handle file);
std::vector<Source> SourcesOf(nb::handle files);

}  // namespace pteron::python
