#include "base/text.h"

#include <algorithm>
#include <array>
#include <cstdio>

namespace pteron {
namespace {

// The length of the printable character that `text` starts with, or 0.
size_t PrintableLength(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const size_t length = lead < 0xe0 ? 2 : (lead < 0xf0 ? 3 : 4);
  if (text.size() < length) return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    const auto next = static_cast<unsigned char>(text[i]);
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3fU);
  }
  constexpr std::array<uint32_t, 5> kSmallest = {0, 0, 0xa0, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  const bool reorders = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return code < kSmallest[length] || code > 0x10ffff || surrogate || reorders ? 0 : length;
}

template <typename T>
std::string Format(const char* format, T value) {
  std::array<char, 48> buffer{};
  std::snprintf(buffer.data(), buffer.size(), format, value);
  return buffer.data();
}

}  // namespace

void TextPiece::AppendTo(std::string& out) const {
  switch (kind_) {
    case Kind::kText:
      out.append(std::string_view(static_cast<const char*>(data_), number_));
      break;
    case Kind::kSigned:
      out += std::to_string(static_cast<int64_t>(number_));
      break;
    case Kind::kUnsigned:
      out += std::to_string(number_);
      break;
    case Kind::kReal:
      out += Format("%.6g", *static_cast<const double*>(data_));
      break;
    case Kind::kList:
      out += '[';
      for (uint64_t i = 0; i < number_; ++i) {
        if (i > 0) out += ", ";
        out += std::to_string(static_cast<const int64_t*>(data_)[i]);
      }
      out += ']';
      break;
  }
}

std::string Concatenate(std::initializer_list<TextPiece> pieces) {
  std::string out;
  for (const TextPiece& piece : pieces) piece.AppendTo(out);
  return out;
}

std::string Join(std::span<const std::string> parts, std::string_view separator) {
  std::string out;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) out += separator;
    out += parts[i];
  }
  return out;
}

std::string Printable(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const size_t length = PrintableLength(text);
    if (length == 0) out += Format("\\x%02x", static_cast<unsigned char>(text[0]));
    out += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return out;
}

std::string Quoted(std::string_view name) {
  constexpr size_t kLongest = 200;
  return Text("'", Printable(name.substr(0, kLongest)), name.size() > kLongest ? "...'" : "'");
}

std::string Counted(int64_t count, std::string_view noun) {
  return Text(count, " ", noun, count == 1 ? "" : "s");
}

std::string HumanBytes(uint64_t bytes) {
  if (bytes < 1024) return Text(bytes, " B");
  constexpr std::array<const char*, 6> kUnits = {" KiB", " MiB", " GiB", " TiB", " PiB", " EiB"};
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024; ++unit) amount /= 1024;
  return Format("%.1f", amount) + kUnits[unit];
}

}  // namespace pteron
