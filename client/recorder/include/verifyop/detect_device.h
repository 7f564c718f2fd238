// Reads the model and the OS version of the device that runs this process.

#ifndef VERIFYOP_DETECT_DEVICE_H_
#define VERIFYOP_DETECT_DEVICE_H_

#include <array>
#include <cstddef>
#include <string>
#include <utility>

#include "verifyop/case.h"

#if defined(__ANDROID__)
#include <sys/system_properties.h>
#elif defined(__APPLE__)
#include <TargetConditionals.h>
#include <sys/sysctl.h>
#else
#include <sys/utsname.h>
#endif

namespace verifyop {

// Returns labels such as "Pixel 9" and "Android 15", "iPhone17,1" and "iOS 18.1", "Mac15,6" and
// "macOS 15.1", or "Linux aarch64" and the kernel's release. None identifies one device.
inline Device DetectDevice() {
#if defined(__ANDROID__)
  const auto read_property = [](const char* name) {
    std::array<char, PROP_VALUE_MAX> value = {};
    __system_property_get(name, value.data());
    return std::string(value.data());
  };
  return {read_property("ro.product.model"),
          "Android " + read_property("ro.build.version.release")};
#elif defined(__APPLE__)
  const auto read_sysctl = [](const char* name) {
    std::array<char, 256> value = {};
    size_t size = value.size() - 1;
    sysctlbyname(name, value.data(), &size, nullptr, 0);
    return std::string(value.data());
  };
  // A simulator runs its kernels on the Mac, whose hw.machine is only the architecture.
  constexpr bool kIsMac = TARGET_OS_OSX || TARGET_OS_MACCATALYST || TARGET_OS_SIMULATOR;
  return {read_sysctl(kIsMac ? "hw.model" : "hw.machine"),
          (kIsMac ? "macOS " : "iOS ") + read_sysctl("kern.osproductversion")};
#else
  utsname system = {};
  uname(&system);
  return {std::string(system.sysname) + " " + system.machine, system.release};
#endif
}

// Returns `device` with the labels of DetectDevice(), unless it has a model or an OS version: a
// caller that gives either may be driving another device.
inline Device AddDetectedLabels(Device device) {
  if (!device.model.empty() || !device.os_version.empty()) return device;
  return Merged(std::move(device), DetectDevice());
}

}  // namespace verifyop

#endif  // VERIFYOP_DETECT_DEVICE_H_
