// Checks at compile time that the server's enums can be cast to and from those of the proto.

#include "proto/enum_values.h"

#include "server/report/report.h"
#include "server/sweep/sweep.h"
#include "verifyop/v1/sweep.pb.h"

namespace verifyop::core {

static_assert(MatchesProtoEnum<FindingKind>(
    v1::FindingKind_MAX, {{FindingKind::kShape, v1::FINDING_KIND_SHAPE},
                          {FindingKind::kShifted, v1::FINDING_KIND_SHIFTED},
                          {FindingKind::kAttribute, v1::FINDING_KIND_ATTRIBUTE},
                          {FindingKind::kUnwritten, v1::FINDING_KIND_UNWRITTEN},
                          {FindingKind::kLayout, v1::FINDING_KIND_LAYOUT},
                          {FindingKind::kDType, v1::FINDING_KIND_DTYPE},
                          {FindingKind::kScale, v1::FINDING_KIND_SCALE},
                          {FindingKind::kOffset, v1::FINDING_KIND_OFFSET},
                          {FindingKind::kTerms, v1::FINDING_KIND_TERMS},
                          {FindingKind::kOperand, v1::FINDING_KIND_OPERAND},
                          {FindingKind::kRange, v1::FINDING_KIND_RANGE},
                          {FindingKind::kPrecision, v1::FINDING_KIND_PRECISION},
                          {FindingKind::kLocal, v1::FINDING_KIND_LOCAL},
                          {FindingKind::kAmbiguousSpec, v1::FINDING_KIND_AMBIGUOUS_SPEC},
                          {FindingKind::kUnexplained, v1::FINDING_KIND_UNEXPLAINED}}));

static_assert(MatchesProtoEnum<ComparisonRule>(v1::Rule_MAX,
                                               {{ComparisonRule::kRounding, v1::RULE_ROUNDING},
                                                {ComparisonRule::kTolerance, v1::RULE_TOLERANCE}}));

static_assert(MatchesProtoEnum<EngineStatus>(
    v1::EngineStatus_MAX, {{EngineStatus::kComputed, v1::ENGINE_STATUS_COMPUTED},
                           {EngineStatus::kUnsupported, v1::ENGINE_STATUS_UNSUPPORTED},
                           {EngineStatus::kUnavailable, v1::ENGINE_STATUS_UNAVAILABLE},
                           {EngineStatus::kFailed, v1::ENGINE_STATUS_FAILED}}));

static_assert(MatchesProtoEnum<EngineAgreement>(
    v1::Agreement_MAX, {{EngineAgreement::kAgree, v1::AGREEMENT_AGREE},
                        {EngineAgreement::kDisagree, v1::AGREEMENT_DISAGREE},
                        {EngineAgreement::kCpuOnly, v1::AGREEMENT_CPU_ONLY}}));

static_assert(MatchesProtoEnum<sweep::RunStatus>(
    v1::RunStatus_MAX, {{sweep::RunStatus::kNone, v1::RUN_STATUS_UNSPECIFIED},
                        {sweep::RunStatus::kDone, v1::RUN_STATUS_DONE},
                        {sweep::RunStatus::kDeclined, v1::RUN_STATUS_DECLINED},
                        {sweep::RunStatus::kCrashed, v1::RUN_STATUS_CRASHED},
                        {sweep::RunStatus::kHung, v1::RUN_STATUS_HUNG}}));

}  // namespace verifyop::core
