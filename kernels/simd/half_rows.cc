#include "kernels/simd/targets.h"

#include "base/cast.h"
#include "kernels/simd/half_rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/half_rows.cc"
#include <hwy/foreach_target.h>  // before highway.h
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {
namespace {

// Without an instruction for it, Highway would not round to even, nor keep an infinity.
#undef PTERON_CONVERTS_FLOAT16
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && !defined(HWY_DISABLE_F16C)
#define PTERON_CONVERTS_FLOAT16
namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::ScalableTag<float> kFloats;
constexpr hn::Rebind<hwy::float16_t, decltype(kFloats)> kHalves;
constexpr int64_t kLanes = hn::MaxLanes(kFloats);
#endif

void RoundRowToFloat16(const float* in, void* out, int64_t count) {
  auto* const halves = static_cast<hwy::float16_t*>(out);
  int64_t i = 0;
#ifdef PTERON_CONVERTS_FLOAT16
  for (; i + kLanes <= count; i += kLanes)
    hn::StoreU(hn::DemoteTo(kHalves, hn::LoadU(kFloats, in + i)), kHalves, halves + i);
#endif
  CastElements(DType::kFloat32, in + i, DType::kFloat16, halves + i, count - i);
}

void WidenFloat16Row(const void* in, float* out, int64_t count) {
  const auto* const halves = static_cast<const hwy::float16_t*>(in);
  int64_t i = 0;
#ifdef PTERON_CONVERTS_FLOAT16
  for (; i + kLanes <= count; i += kLanes)
    hn::StoreU(hn::PromoteTo(kFloats, hn::LoadU(kHalves, halves + i)), kFloats, out + i);
#endif
  CastElements(DType::kFloat16, halves + i, DType::kFloat32, out + i, count - i);
}

}  // namespace
}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron::kernels::simd {

HWY_EXPORT(RoundRowToFloat16);
HWY_EXPORT(WidenFloat16Row);

void WidenFloat16(const void* in, float* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(WidenFloat16Row)(in, out, count);
}

void RoundToFloat16(const float* in, void* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(RoundRowToFloat16)(in, out, count);
}

}  // namespace pteron::kernels::simd
#endif
