// Saves a failing case so that it can be replayed and attached to a bug report.

#ifndef VERIFYOP_CLIENT_CPP_SAVE_H_
#define VERIFYOP_CLIENT_CPP_SAVE_H_

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "verifyop/case.h"
#include "verifyop/recorder.h"
#include "verifyop/result.h"

namespace verifyop::client {

// Returns the reference tensors in `result`, each with its file name, such as "reference_0.npy".
std::vector<std::pair<std::string, Tensor>> GetReferenceFiles(const Result& result);

// Additional files, as (name, content) pairs. Those with empty content are skipped.
using Attachments = std::vector<std::pair<std::string, std::string_view>>;

// Writes `test_case`, the references in `result`, `attachments` and summary.md. Sets
// `result.saved_to` or `result.save_error`.
void SaveFailure(Case test_case, std::string_view label, Recorder& recorder, Result& result,
                 const Attachments& attachments = {});

// The part of SaveFailure that follows the start of `recording` with `test_case`.
void FinishFailureRecording(const Case& test_case, Recording recording, Result& result,
                            const Attachments& attachments = {});

}  // namespace verifyop::client

#endif  // VERIFYOP_CLIENT_CPP_SAVE_H_
