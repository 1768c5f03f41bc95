// Abseil asks CoreFoundation for the time zone, which Pteron never needs. Without Apple's SDK, it
// hears that there is none.
#pragma once

using CFTimeZoneRef = const void*;
using CFStringRef = const void*;
using CFStringEncoding = unsigned;
using CFIndex = long;

inline constexpr CFStringEncoding kCFStringEncodingUTF8 = 0;

inline CFTimeZoneRef CFTimeZoneCopyDefault() { return nullptr; }
inline CFStringRef CFTimeZoneGetName(CFTimeZoneRef) { return nullptr; }
inline CFIndex CFStringGetLength(CFStringRef) { return 0; }
inline CFIndex CFStringGetMaximumSizeForEncoding(CFIndex, CFStringEncoding) { return 0; }
inline bool CFStringGetCString(CFStringRef, char*, CFIndex, CFStringEncoding) { return false; }
inline void CFRelease(const void*) {}
