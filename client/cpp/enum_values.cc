// Checks at compile time that the client's enums can be cast to and from those of the proto.

#include "proto/enum_values.h"

#include "verifyop/client.h"
#include "verifyop/v1/sweep.pb.h"

namespace verifyop {

static_assert(MatchesProtoEnum<Purpose>(v1::Purpose_MAX, {{Purpose::kTest, v1::PURPOSE_TEST},
                                                          {Purpose::kSweep, v1::PURPOSE_SWEEP},
                                                          {Purpose::kReplay, v1::PURPOSE_REPLAY},
                                                          {Purpose::kDemo, v1::PURPOSE_DEMO}}));

static_assert(MatchesProtoEnum<Ran::Status>(v1::RunStatus_MAX,
                                            {{Ran::Status::kDone, v1::RUN_STATUS_DONE},
                                             {Ran::Status::kDeclined, v1::RUN_STATUS_DECLINED},
                                             {Ran::Status::kCrashed, v1::RUN_STATUS_CRASHED},
                                             {Ran::Status::kHung, v1::RUN_STATUS_HUNG}}));

}  // namespace verifyop
