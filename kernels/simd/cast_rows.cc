// Casts to and from float32 and int64, as plain loops that the compiler vectorises for each target.
#include "kernels/simd/targets.h"

#include <cmath>
#include <cstring>
#include <type_traits>

#include "base/cast.h"
#include "kernels/simd/elements.h"
#include "kernels/simd/half_rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/cast_rows.cc"
#include <hwy/foreach_target.h>  // before highway.h
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {
namespace {

// A bool is read as a byte, of which any but 0 is true.
template <typename T>
HWY_INLINE auto ElementAt(const void* source, int64_t i) {
  std::conditional_t<std::is_same_v<T, bool>, uint8_t, T> value;
  std::memcpy(&value, static_cast<const char*>(source) + i * sizeof(T), sizeof(T));
  // With no comparison, the loops get vectorised.
  if constexpr (std::is_same_v<T, bool>) {
    return (value + 255) >> 8;
  } else {
    return value;
  }
}

// False if a float is too large for the way through int32.
template <typename From, typename To>
bool CastLoop(const void* source, void* target, int64_t count) {
  constexpr bool kTruncates =
      std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>;
  if constexpr (kTruncates) {
    int misfits = 0;
    for (int64_t i = 0; i < count; ++i)
      misfits |= std::fabs(ElementAt<From>(source, i)) < 0x1p31F ? 0 : 1;
    if (misfits != 0) return false;
  }
  for (int64_t i = 0; i < count; ++i) {
    using Between = std::conditional_t<kTruncates, int32_t, To>;
    const auto value = static_cast<To>(static_cast<Between>(ElementAt<From>(source, i)));
    std::memcpy(static_cast<char*>(target) + i * sizeof(To), &value, sizeof(To));
  }
  return true;
}

template <typename Wide, typename Other>
bool CastEitherWay(bool widens, const void* source, void* target, int64_t count) {
  return widens ? CastLoop<Other, Wide>(source, target, count)
                : CastLoop<Wide, Other>(source, target, count);
}

template <typename Wide>
bool CastWith(DType other, bool widens, const void* source, void* target, int64_t count) {
  switch (other) {
    case DType::kBool:
      return CastEitherWay<Wide, bool>(widens, source, target, count);
    case DType::kUInt8:
      return CastEitherWay<Wide, uint8_t>(widens, source, target, count);
    case DType::kInt8:
      return CastEitherWay<Wide, int8_t>(widens, source, target, count);
    case DType::kInt16:
      return CastEitherWay<Wide, int16_t>(widens, source, target, count);
    case DType::kInt32:
      return CastEitherWay<Wide, int32_t>(widens, source, target, count);
    case DType::kInt64:
      return CastEitherWay<Wide, int64_t>(widens, source, target, count);
    default:
      return false;
  }
}

bool CastRow(DType from, const void* source, DType to, void* target, int64_t count) {
  if (to == DType::kFloat32) return CastWith<float>(from, true, source, target, count);
  if (from == DType::kFloat32) return CastWith<float>(to, false, source, target, count);
  if (to == DType::kInt64) return CastWith<int64_t>(from, true, source, target, count);
  return from == DType::kInt64 && CastWith<int64_t>(to, false, source, target, count);
}

}  // namespace
}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron::kernels::simd {

HWY_EXPORT(CastRow);

void Cast(DType from, const void* source, DType to, void* target, int64_t count) {
  if (from == DType::kFloat32 && to == DType::kFloat16)
    return RoundToFloat16(static_cast<const float*>(source), target, count);
  if (from == DType::kFloat16 && to == DType::kFloat32)
    return WidenFloat16(source, static_cast<float*>(target), count);
  if (from == to || !HWY_DYNAMIC_DISPATCH(CastRow)(from, source, to, target, count))
    CastElements(from, source, to, target, count);
}

}  // namespace pteron::kernels::simd
#endif
