// Status builders that concatenate their arguments with absl::StrCat.

#ifndef VERIFYOP_BASE_ERRORS_H_
#define VERIFYOP_BASE_ERRORS_H_

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace verifyop {

template <typename... Pieces>
absl::Status InvalidArgumentError(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

template <typename... Pieces>
absl::Status UnimplementedError(const Pieces&... pieces) {
  return absl::UnimplementedError(absl::StrCat(pieces...));
}

}  // namespace verifyop

#endif  // VERIFYOP_BASE_ERRORS_H_
