// The client side of a sweep: runs each case that the server sends, and retains the runs that the
// server marks as evidence of a failure.

#ifndef VERIFYOP_CLIENT_CPP_SWEEP_H_
#define VERIFYOP_CLIENT_CPP_SWEEP_H_

#include "client/cpp/connection.h"
#include "verifyop/sweep.h"

namespace verifyop::client {

SweepReport RunSweep(Connection& connection, const SweepOptions& options, const Backend& backend);

}  // namespace verifyop::client

#endif  // VERIFYOP_CLIENT_CPP_SWEEP_H_
