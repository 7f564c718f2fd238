// Renders a Picture as HTML: curves or heat maps, and a histogram.

#ifndef VERIFYOP_CLIENT_REPORT_DRAWING_H_
#define VERIFYOP_CLIENT_REPORT_DRAWING_H_

#include <string>

#include "verifyop/result.h"

namespace verifyop {

// Returns self-contained HTML figures of the reference, the device's output, error over allowance
// and its histogram. `shape` is the output's shape.
std::string DrawFigures(const Picture& picture, const Shape& shape);

}  // namespace verifyop

#endif  // VERIFYOP_CLIENT_REPORT_DRAWING_H_
