#include "server/http/failure_routes.h"

#include <cstddef>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "server/store/case_archive.h"

namespace verifyop::server {
namespace {

constexpr std::string_view kHtmlContentType = "text/html; charset=utf-8";
constexpr std::string_view kArchiveSuffix = ".zip";

// A browser must not cache a reply, frame it, or give it to another origin.
HttpHeaders MakeBrowserHeaders() {
  return {{"Cache-Control", "no-store"},
          {"Content-Security-Policy", "frame-ancestors 'none'; form-action 'self'"},
          {"Cross-Origin-Resource-Policy", "same-origin"},
          {"Referrer-Policy", "no-referrer"},
          {"X-Content-Type-Options", "nosniff"}};
}

// Sets the body of `reply`, and the headers that describe it.
absl::Status ReadFailureRoute(HttpCall& call, std::string_view path, const QueryParameters& query,
                              HttpReply& reply) {
  ABSL_ASSIGN_OR_RETURN(FailureStore* const store, call.AdmitStoreReader());
  StoreDirectory& directory = store->directory();
  if (path == kFailureListPath) {
    ABSL_ASSIGN_OR_RETURN(reply.body, FormatFailureListPage(directory.ListEntries(), query));
    return absl::OkStatus();
  }
  std::string_view id = path.substr(kFailureListPath.size() + 1);
  const bool is_archive = absl::ConsumeSuffix(&id, kArchiveSuffix);
  ABSL_ASSIGN_OR_RETURN(const StoreEntry entry, directory.FindEntry(std::string(id)));
  if (!is_archive) {
    ABSL_ASSIGN_OR_RETURN(reply.body, FormatFailurePage(*store, entry));
    return absl::OkStatus();
  }
  ABSL_RETURN_IF_ERROR(call.ReserveResources(2 * static_cast<double>(entry.disk_bytes), 0));
  ABSL_ASSIGN_OR_RETURN(
      reply.body, MakeCaseArchive(*entry.manifest, directory.GetEntryPath(entry.manifest->id)));
  reply.content_type = "application/zip";
  reply.headers.emplace_back("Content-Disposition",
                             absl::StrCat("attachment; filename=\"", id, kArchiveSuffix, "\""));
  return absl::OkStatus();
}

}  // namespace

bool IsFailureRoute(std::string_view path) {
  return absl::ConsumePrefix(&path, kFailureListPath) && (path.empty() || path.starts_with('/'));
}

std::optional<std::string> ConvertBasicToBearer(std::optional<std::string> authorization) {
  constexpr std::string_view kScheme = "Basic ";
  std::string credentials;
  if (!authorization || !absl::StartsWithIgnoreCase(*authorization, kScheme) ||
      !absl::Base64Unescape(authorization->substr(kScheme.size()), &credentials))
    return authorization;
  const size_t colon_index = credentials.find(':');
  if (colon_index == std::string::npos) return authorization;
  return "Bearer " + credentials.substr(colon_index + 1);
}

HttpReply ServeFailureRoute(HttpCall& call, std::string_view path, const QueryParameters& query) {
  if (path == absl::StrCat(kFailureListPath, "/")) {
    return {.status_code = 301,
            .content_type = std::string(kHtmlContentType),
            .headers = {{"Location", absl::StrCat("..", kFailureListPath)}}};
  }
  HttpReply reply = {.content_type = std::string(kHtmlContentType),
                     .headers = MakeBrowserHeaders()};
  const absl::Status status =
      CatchExceptions([&] { return ReadFailureRoute(call, path, query, reply); });
  const std::string message = call.RecordCompletion(status);
  if (status.ok()) return reply;
  reply.status_code = ToHttpStatusCode(status.code());
  reply.body = FormatErrorPage(absl::StatusCodeToString(status.code()), message);
  // Unlike a cookie, these credentials are not sent to other ports of the same host.
  if (absl::IsUnauthenticated(status))
    reply.headers.emplace_back("WWW-Authenticate", R"(Basic realm="verifyop token as password")");
  return reply;
}

}  // namespace verifyop::server
