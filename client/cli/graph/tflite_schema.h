// The code that flatc generates from tflite.fbs.

#ifndef VERIFYOP_CLIENT_CLI_GRAPH_TFLITE_SCHEMA_H_
#define VERIFYOP_CLIENT_CLI_GRAPH_TFLITE_SCHEMA_H_

#include "flatbuffers/flatbuffers.h"

// ARG_MAX is both an operator and, on macOS, a system macro.
#pragma push_macro("ARG_MAX")
#undef ARG_MAX
#include "tflite_generated.h"
#pragma pop_macro("ARG_MAX")

#endif  // VERIFYOP_CLIENT_CLI_GRAPH_TFLITE_SCHEMA_H_
