// Writing JSON as it is produced.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"

namespace pteron::tools {

// The output is ASCII and has no '<', so it is safe on a terminal and inside a web page, whatever
// the strings hold. Numbers that JSON lacks become the strings "nan", "inf" and "-inf".
class JsonWriter {
 public:
  void Object(absl::FunctionRef<void()> members);
  void Array(absl::FunctionRef<void()> items);
  // Names the value that comes next.
  JsonWriter& Key(std::string_view key);

  void Null() { Raw("null"); }
  void Value(bool value) { Raw(value ? "true" : "false"); }
  void Value(double value);
  void Value(std::string_view text);
  void Value(const char* text) { Value(std::string_view(text)); }
  template <std::integral T>
  void Value(T value) {
    Raw(std::to_string(value));
  }
  template <typename T>
  void Value(const std::optional<T>& value) {
    value ? Value(*value) : Null();
  }
  template <typename T>
  void Value(const std::vector<T>& values) {
    Array([&] {
      for (const T& value : values) Value(value);
    });
  }

  // An array with one object for each item, whose members `write` adds.
  template <typename Range, typename Write>
  void Objects(const Range& items, Write write) {
    Array([&] {
      for (const auto& item : items) Object([&] { write(item); });
    });
  }

  std::string text() const { return text_ + "\n"; }

 private:
  void Raw(std::string_view token);
  void Nest(std::string_view open, absl::FunctionRef<void()> inside, std::string_view close);

  std::string text_;
  int depth_ = 0;
  bool has_sibling_ = false;
  bool after_key_ = false;
};

}  // namespace pteron::tools
