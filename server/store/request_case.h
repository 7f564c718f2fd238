// Converts a checked request to the clients' Case, which the recorder writes.

#ifndef VERIFYOP_SERVER_STORE_REQUEST_CASE_H_
#define VERIFYOP_SERVER_STORE_REQUEST_CASE_H_

#include <vector>

#include "server/verify/request.h"
#include "verifyop/case.h"

namespace verifyop::server {

// The result has no device labels. Its tensors are dense, and share the elements of `request`'s.
Case ConvertToCase(const core::Request& request);

// Returns the inputs, outputs and attributes of `test_case` that have values.
std::vector<const verifyop::Tensor*> ListCaseTensors(const Case& test_case);

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_STORE_REQUEST_CASE_H_
