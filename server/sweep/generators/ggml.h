// Chooses the types in which ggml stores weights and KV caches.

#ifndef VERIFYOP_SERVER_SWEEP_GENERATORS_GGML_H_
#define VERIFYOP_SERVER_SWEEP_GENERATORS_GGML_H_

#include <cstdint>
#include <string>

#include "server/sweep/case_builder.h"

namespace verifyop::core::sweep {

// Chooses the type of `weights`. Returns the factor by which their row length grows: the values per
// block for a block format, otherwise 1.
int64_t ChooseGgmlStorage(CaseBuilder& builder, OperandSpec& weights);

// Chooses the type of `cache`, as the choice named `choice`. Its row length stays the same.
void ChooseGgmlCacheStorage(CaseBuilder& builder, const std::string& choice, OperandSpec& cache);

}  // namespace verifyop::core::sweep

#endif  // VERIFYOP_SERVER_SWEEP_GENERATORS_GGML_H_
