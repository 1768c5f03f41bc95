#include "schema/native_header.h"

#include "base/arithmetic.h"
#include "base/status.h"

namespace pteron::schema {
namespace {

constexpr std::string_view kTag = "PTRN";

}  // namespace

absl::StatusOr<NativeBlob> ParseNativeBlob(Bytes blob) {
  PTERON_REQUIRE(blob.size() >= kNativeHeaderSize && HasTag(blob, 0, kTag),
                 "the blob does not start with a '", kTag, "' header");
  const auto version = ReadNumber<uint32_t>(blob, 4);
  if (version == 0 || version > kNativeVersion) {
    return Unsupported("the blob has version ", version,
                       ", and the newest that this release of Pteron reads is ", kNativeVersion);
  }
  const auto plan_size = ReadNumber<uint64_t>(blob, 8);
  const auto weights_offset = ReadNumber<uint64_t>(blob, 16);
  const auto weights_size = ReadNumber<uint64_t>(blob, 24);
  PTERON_REQUIRE(RangeFits(kNativeHeaderSize, plan_size, weights_offset) &&
                     RangeFits(weights_offset, weights_size, blob.size()),
                 "a plan of ", plan_size, " bytes and ", weights_size, " bytes of weights at ",
                 weights_offset, " do not fit in a blob of ", blob.size());
  return NativeBlob{version, blob.subspan(kNativeHeaderSize, plan_size),
                    blob.subspan(weights_offset, weights_size)};
}

std::array<std::byte, kNativeHeaderSize> EncodeNativeHeader(uint64_t plan_size,
                                                            uint64_t weights_size) {
  std::array<std::byte, kNativeHeaderSize> header{};
  std::memcpy(header.data(), kTag.data(), kTag.size());
  WriteNumber(header.data(), 4, kNativeVersion);
  WriteNumber(header.data(), 8, plan_size);
  WriteNumber(header.data(), 16,
              RoundUp(static_cast<int64_t>(kNativeHeaderSize + plan_size), kWeightAlignment));
  WriteNumber(header.data(), 24, weights_size);
  return header;
}

}  // namespace pteron::schema
