// Building messages.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"

namespace pteron {

// One part of a message. It borrows its value and formats it only when asked, so that the error
// branch of a check stays small.
class TextPiece {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  TextPiece(std::string_view text) : kind_(Kind::kText), data_(text.data()), number_(text.size()) {}
  TextPiece(const char* text) : TextPiece(std::string_view(text)) {}
  TextPiece(const std::string& text) : TextPiece(std::string_view(text)) {}
  TextPiece(DType dtype) : TextPiece(DTypeName(dtype)) {}
  template <std::integral T>
  TextPiece(T number)
      : kind_(std::is_signed_v<T> ? Kind::kSigned : Kind::kUnsigned),
        number_(static_cast<uint64_t>(number)) {}
  TextPiece(const double& number) : kind_(Kind::kReal), data_(&number) {}
  TextPiece(std::span<const int64_t> list)
      : kind_(Kind::kList), data_(list.data()), number_(list.size()) {}
  TextPiece(const std::vector<int64_t>& list) : TextPiece(std::span(list)) {}
  TextPiece(const Shape& shape) : TextPiece(shape.span()) {}
  // NOLINTEND(google-explicit-constructor)

  void AppendTo(std::string& out) const;

 private:
  enum class Kind : uint8_t { kText, kSigned, kUnsigned, kReal, kList };
  Kind kind_;
  const void* data_ = nullptr;
  uint64_t number_ = 0;
};

std::string Concatenate(std::initializer_list<TextPiece> pieces);

template <typename... Pieces>
std::string Text(const Pieces&... pieces) {
  return Concatenate({TextPiece(pieces)...});
}

std::string Join(std::span<const std::string> parts, std::string_view separator = ", ");

// `text` with control characters and invalid UTF-8 as \xNN, so that it is safe on a terminal.
std::string Printable(std::string_view text);

// A name from a file as it appears in a message: printable, cut if very long, in single quotes.
std::string Quoted(std::string_view name);

// "1 node", "2 nodes".
std::string Counted(int64_t count, std::string_view noun);

// "512 B", "1.5 MiB".
std::string HumanBytes(uint64_t bytes);

}  // namespace pteron
