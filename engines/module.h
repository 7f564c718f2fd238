// An engine in a shared library that is loaded at run time.

#ifndef VERIFYOP_ENGINES_MODULE_H_
#define VERIFYOP_ENGINES_MODULE_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engines/engine.h"

// The entry point of a module. It passes C++ types, so the module and the program that loads it
// must come from the same build. The module adds to `warnings` what the program should log.
extern "C" [[gnu::visibility("default")]] void VerifyopMakeEngine(
    absl::StatusOr<std::unique_ptr<verifyop::core::Engine>>* engine,
    std::vector<std::string>* warnings);

#endif  // VERIFYOP_ENGINES_MODULE_H_
