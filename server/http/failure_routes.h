// The routes that read the failure store: its list, each case's report, and its download.

#ifndef VERIFYOP_SERVER_HTTP_FAILURE_ROUTES_H_
#define VERIFYOP_SERVER_HTTP_FAILURE_ROUTES_H_

#include <optional>
#include <string>
#include <string_view>

#include "server/http/http_call.h"
#include "server/store/failure_pages.h"

namespace verifyop::server {

bool IsFailureRoute(std::string_view path);

// Converts HTTP Basic credentials, whose password is a token, to "Bearer TOKEN". Returns any other
// `authorization` unchanged. A browser resends them by itself, so only these routes accept them.
std::optional<std::string> ConvertBasicToBearer(std::optional<std::string> authorization);

// Serves a path for which IsFailureRoute() is true. An error is a web page too.
HttpReply ServeFailureRoute(HttpCall& call, std::string_view path, const QueryParameters& query);

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_HTTP_FAILURE_ROUTES_H_
