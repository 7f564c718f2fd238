#include "client/cli/model/op_info.h"

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "client/cli/session.h"

namespace verifyop::cli {
namespace {

absl::StatusOr<OpList> FetchOps(const Client& client, const Graph& graph) {
  OpList list = client.ListOps(graph.dialect, {.omit_engines = true});
  // Older servers reject that option.
  if (!list.error.empty()) list = client.ListOps(graph.dialect);
  if (!list.error.empty()) return absl::UnknownError(list.error);
  return list;
}

}  // namespace

absl::Status LoadOpInfo(const Client& client, Graph& graph) {
  ABSL_ASSIGN_OR_RETURN(OpList list, FetchOps(client, graph));
  ApplyOpInfo(list.ops, graph);
  if (list.has_roles) return absl::OkStatus();
  // Without the shape-only inputs, a node would pass when only its shape was checked.
  const absl::StatusOr<Session> session = OpenSession({});
  if (session.ok()) {
    ABSL_ASSIGN_OR_RETURN(list, FetchOps(session->client, graph));
    ApplyOpInfo(list.ops, graph);
  }
  return list.has_roles ? absl::OkStatus()
                        : absl::FailedPreconditionError(
                              "the server is older than this command, and does not list the roles "
                              "of operators; upgrade verifyop-server");
}

}  // namespace verifyop::cli
