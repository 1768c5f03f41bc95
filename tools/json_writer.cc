#include "tools/json_writer.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

namespace pteron::tools {

void JsonWriter::Raw(std::string_view token) {
  if (!std::exchange(after_key_, false) && depth_ > 0) {
    text_ += has_sibling_ ? ",\n" : "\n";
    text_.append(depth_, ' ');
  }
  text_ += token;
  has_sibling_ = true;
}

void JsonWriter::Nest(std::string_view open, absl::FunctionRef<void()> inside,
                      std::string_view close) {
  Raw(open);
  has_sibling_ = false;
  ++depth_;
  inside();
  --depth_;
  if (std::exchange(has_sibling_, true)) text_.append("\n").append(depth_, ' ');
  text_ += close;
}

void JsonWriter::Object(absl::FunctionRef<void()> members) { Nest("{", members, "}"); }

void JsonWriter::Array(absl::FunctionRef<void()> items) { Nest("[", items, "]"); }

JsonWriter& JsonWriter::Key(std::string_view key) {
  Value(key);
  text_ += ": ";
  after_key_ = true;
  return *this;
}

void JsonWriter::Value(double value) {
  if (std::isnan(value)) {
    Value("nan");
  } else if (std::isinf(value)) {
    Value(value > 0 ? "inf" : "-inf");
  } else {
    Raw(nlohmann::json(value).dump());
  }
}

void JsonWriter::Value(std::string_view text) {
  std::string literal;
  for (const char c :
       nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace)) {
    literal += c == '<' ? std::string_view("\\u003c") : std::string_view(&c, 1);
  }
  Raw(literal);
}

}  // namespace pteron::tools
