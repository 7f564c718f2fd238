// Downsamples a comparison to a grid for rendering.

#ifndef VERIFYOP_SERVER_JUDGE_PICTURE_H_
#define VERIFYOP_SERVER_JUDGE_PICTURE_H_

#include <cstdint>
#include <vector>

#include "engines/tensor.h"
#include "server/judge/expectation.h"

namespace verifyop::core {

// The fields are described in the proto.
struct Picture {
  int rows = 0;
  int columns = 0;
  int first_column_axis = 0;
  bool signal = false;
  std::vector<float> reference;
  std::vector<float> actual;
  std::vector<float> error_over_allowance;
  std::vector<int64_t> histogram;
  std::vector<double> histogram_edges;
  std::vector<Picture> planes;
  Shape plane_index;
};

Picture MakePicture(const Tensor& actual, const ExpectedOutput& expectation);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_JUDGE_PICTURE_H_
