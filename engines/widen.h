// Converts arrays of 16-bit floats. Their `bytes` need not be aligned.

#ifndef VERIFYOP_ENGINES_WIDEN_H_
#define VERIFYOP_ENGINES_WIDEN_H_

#include <span>

namespace verifyop::core {

void WidenF16(const char* bytes, std::span<float> values);
void WidenF16(const char* bytes, std::span<double> values);
void WidenBF16(const char* bytes, std::span<float> values);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_WIDEN_H_
