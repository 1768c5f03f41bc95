#include "tools/cli/inputs.h"

#include <algorithm>

#include "base/cast.h"
#include "base/dtype.h"
#include "base/status.h"
#include "converter/import/arrays/literal.h"
#include "converter/import/arrays/npz.h"
#include "cord/os/paths.h"
#include "tools/cli/array_files.h"
#include "tools/cli/terminal.h"

namespace pteron::cli {
namespace {

using converter::Array;
using converter::ListInputs;

// The input that NAME=PATH names, or null. Both parts may contain '=', so a reading that leads to a
// file is preferred, and then the longest name.
const TensorSpec* NamedInput(const Signature& signature, const std::string& argument) {
  const TensorSpec* best = nullptr;
  std::pair<bool, size_t> best_rank;
  for (const TensorSpec& input : signature.inputs) {
    if (!argument.starts_with(input.name + "=")) continue;
    const std::pair rank(os::Exists(argument.substr(input.name.size() + 1)), input.name.size());
    if (best == nullptr || rank > best_rank) std::tie(best, best_rank) = std::pair(&input, rank);
  }
  return best_rank.first || !os::Exists(argument) ? best : nullptr;
}

bool IsTyped(const std::string& text) { return !os::Exists(text) && converter::IsLiteral(text); }

class InputReader {
 public:
  explicit InputReader(const Signature& signature)
      : signature_(signature), given_(signature.inputs.size()) {}

  absl::Status Add(const std::string& argument) {
    const TensorSpec* const spec = NamedInput(signature_, argument);
    const std::string text = argument.substr(spec != nullptr ? spec->name.size() + 1 : 0);
    PTERON_REQUIRE(spec != nullptr || text.find('=') == std::string::npos || os::Exists(text),
                   "there is no input ", Quoted(text.substr(0, text.find('='))), ": ",
                   ListInputs(signature_));
    One one{text};
    if (!IsTyped(text)) {
      PTERON_REQUIRE(!text.starts_with("[") || os::Exists(text), Quoted(text),
                     " is neither a file nor a list such as [[1,2],[3,4]]");
      PTERON_ASSIGN_OR_RETURN(ArraySet set, ReadArrays(text, signature_, Role::kInput));
      if (!set.lone) return AddSet(std::move(set), spec, text);
      one.read = std::move(set.lone);
    }
    if (spec != nullptr) return Give(spec - signature_.inputs.data(), std::move(one));
    unnamed_.push_back(std::move(one));
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Array>> Finish() {
    std::vector<std::string> missing;
    auto next = unnamed_.begin();
    for (size_t i = 0; i < given_.size(); ++i) {
      if (!given_[i] && next != unnamed_.end()) given_[i] = std::move(*next++);
      if (!given_[i]) missing.push_back(Quoted(signature_.inputs[i].name));
    }
    const size_t count = given_.size() - missing.size() + (unnamed_.end() - next);
    PTERON_REQUIRE(count == given_.size(), "-i gives ", Counted(count, "input"), ", but ",
                   ListInputs(signature_),
                   count == 0 || missing.empty() ? "" : "; it lacks " + Join(missing));
    std::vector<Array> arrays;
    for (size_t i = 0; i < given_.size(); ++i) {
      PTERON_ASSIGN_OR_RETURN(arrays.emplace_back(),
                              AsInput(std::move(given_[i]).value_or(One()), signature_.inputs[i]));
    }
    return arrays;
  }

 private:
  // A literal, unless it has been read from a file.
  struct One {
    std::string text;
    std::optional<GivenArray> read;
  };

  absl::Status Give(size_t position, One one) {
    PTERON_REQUIRE(!given_[position], "input ", Quoted(signature_.inputs[position].name),
                   " is given twice");
    given_[position] = std::move(one);
    return absl::OkStatus();
  }

  // With a name before it, a set gives only that input.
  absl::Status AddSet(ArraySet set, const TensorSpec* only, const std::string& path) {
    for (size_t i = 0; i < given_.size(); ++i) {
      if (only != nullptr && only != &signature_.inputs[i]) continue;
      PTERON_REQUIRE(only == nullptr || set.by_position[i], Printable(path), ": it has no array ",
                     Quoted(signature_.inputs[i].name));
      if (set.by_position[i])
        PTERON_RETURN_IF_ERROR(Give(i, {path, std::move(set.by_position[i])}));
    }
    return absl::OkStatus();
  }

  static absl::StatusOr<Array> AsInput(One one, const TensorSpec& spec) {
    const std::string place =
        Text(one.read ? one.read->place : Quoted(one.text), ": input ", Quoted(spec.name));
    if (!one.read) {
      absl::StatusOr<Array> typed = converter::ParseLiteral(one.text, spec);
      return typed.ok() ? std::move(typed) : At(place, typed.status());
    }
    Array& array = one.read->array;
    if (array.dtype == spec.dtype) return std::move(array);
    absl::StatusOr<std::vector<std::byte>> converted = CopyAs(array.view(), spec.dtype);
    if (!converted.ok()) return At(place, converted.status());
    Note(Text(place, ": converted from ", array.dtype, " to ", spec.dtype));
    return Array{spec.dtype, array.shape, *std::move(converted)};
  }

  const Signature& signature_;
  std::vector<std::optional<One>> given_;
  std::vector<One> unnamed_;
};

}  // namespace

absl::StatusOr<std::vector<Array>> ReadInputs(const Signature& signature,
                                              const std::vector<std::string>& arguments) {
  InputReader reader(signature);
  for (const std::string& argument : arguments) PTERON_RETURN_IF_ERROR(reader.Add(argument));
  return reader.Finish();
}

std::vector<TensorView> ViewsOf(const std::vector<Array>& arrays) {
  std::vector<TensorView> views;
  views.reserve(arrays.size());
  for (const Array& array : arrays) views.push_back(array.view());
  return views;
}

}  // namespace pteron::cli
