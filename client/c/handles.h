// The definitions of the C API's opaque handles. The implementation reports invalid arguments by
// exceptions, which are caught before they reach C.

#ifndef VERIFYOP_CLIENT_C_HANDLES_H_
#define VERIFYOP_CLIENT_C_HANDLES_H_

#include <exception>
#include <mutex>
#include <new>
#include <string>

#include "verifyop/c_api.h"
#include "verifyop/client.h"

struct verifyop_client {
  verifyop::Client client;
};

struct verifyop_case {
  verifyop::Case test_case;
  verifyop::CheckOptions options;
  std::string error;  // The first error from building the case.
};

struct verifyop_result {
  verifyop::Result result;
  // `text` and `json` are formatted lazily under `mutex`, since most callers read only the verdict.
  mutable std::mutex mutex;
  mutable std::string text;
  mutable std::string json;
};

namespace verifyop::c {

// Allocates a result and passes it to `fill`. If `fill` throws, the result holds the exception's
// message as its error.
template <typename FillFunction>
verifyop_result* MakeResultHandle(const FillFunction& fill) noexcept {
  auto* handle = new (std::nothrow) verifyop_result;
  if (handle == nullptr) return nullptr;
  try {
    fill(*handle);
  } catch (const std::exception& exception) {
    handle->result = {.error = exception.what()};
  }
  return handle;
}

}  // namespace verifyop::c

#endif  // VERIFYOP_CLIENT_C_HANDLES_H_
