// A fake GPU module that computes the float64 reference. A kTrigger* value in the first element of
// the first input injects a fault.

#ifndef VERIFYOP_TESTS_SUPPORT_FAKE_GPU_H_
#define VERIFYOP_TESTS_SUPPORT_FAKE_GPU_H_

namespace verifyop::test {

inline constexpr float kTriggerOutOfMemory = -101;
inline constexpr float kTriggerStickyError = -102;
inline constexpr float kTriggerWrongResult = -103;
// Blocks until the file named by the environment variable kUnblockFileEnvVar exists.
inline constexpr float kTriggerBlock = -104;

inline constexpr const char* kUnblockFileEnvVar = "VERIFYOP_TEST_GATE";

}  // namespace verifyop::test

#endif  // VERIFYOP_TESTS_SUPPORT_FAKE_GPU_H_
