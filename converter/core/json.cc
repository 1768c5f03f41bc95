#include "converter/core/json.h"

#include <set>

#include "base/status.h"

namespace pteron::converter {
namespace {

// Finds what the parser itself lets through: a key given twice, and nesting without end.
class JsonChecker final : public Json::json_sax_t {
 public:
  explicit JsonChecker(size_t deepest) : deepest_(deepest) {}

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(int64_t /*value*/) override { return true; }
  bool number_unsigned(uint64_t /*value*/) override { return true; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return true; }
  bool string(std::string& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_array(size_t size) override { return start_object(size); }
  bool end_array() override { return end_object(); }
  bool start_object(size_t /*size*/) override {
    keys_.emplace_back();
    return keys_.size() <= deepest_ || Fail(Text("is nested deeper than the limit of ", deepest_));
  }
  bool end_object() override {
    keys_.pop_back();
    return true;
  }
  bool key(std::string& name) override {
    return keys_.back().insert(name).second || Fail(Text("has the key ", Quoted(name), " twice"));
  }
  bool parse_error(size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return Fail(Text("is malformed at its byte ", position));
  }

  const std::string& problem() const { return problem_; }

 private:
  bool Fail(std::string problem) {
    problem_ = std::move(problem);
    return false;
  }

  size_t deepest_;
  std::vector<std::set<std::string>> keys_;
  std::string problem_;
};

}  // namespace

absl::StatusOr<Json> ParseJsonObject(std::string_view text, size_t deepest) {
  PTERON_REQUIRE(text.size() <= kLargestJson, "its JSON has ", text.size(),
                 " bytes, above the limit of ", kLargestJson);
  // The parser would take it for the end.
  PTERON_REQUIRE(text.find('\0') == std::string_view::npos, "its JSON is malformed at its byte ",
                 text.find('\0'));
  JsonChecker checker(deepest);
  PTERON_REQUIRE(Json::sax_parse(text, &checker), "its JSON ", checker.problem());
  Json object = Json::parse(text, nullptr, false);
  PTERON_REQUIRE(object.is_object(), "its JSON is not an object");
  return object;
}

}  // namespace pteron::converter
