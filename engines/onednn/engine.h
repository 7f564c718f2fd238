// The CPU reference: primitives on oneDNN, in strict f32.

#ifndef VERIFYOP_ENGINES_ONEDNN_ENGINE_H_
#define VERIFYOP_ENGINES_ONEDNN_ENGINE_H_

#include <memory>

#include "engines/engine.h"

namespace verifyop::core {

// Returns whether oneDNN has a kernel for the kind and parameters of `primitive`, on any host. The
// engine may still decline particular shapes, windows and values.
bool OneDnnSupports(const Primitive& primitive);

// A call uses as many threads as its caller's OpenMP setting allows.
std::unique_ptr<Engine> MakeOneDnnEngine();

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_ONEDNN_ENGINE_H_
