// The web pages of the failure store. They have no script, and all their links are relative.

#ifndef VERIFYOP_SERVER_STORE_FAILURE_PAGES_H_
#define VERIFYOP_SERVER_STORE_FAILURE_PAGES_H_

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/store/failure_store.h"

namespace verifyop::server {

// The path of the list. A case's page is at PATH/ID, and its archive at PATH/ID.zip.
inline constexpr std::string_view kFailureListPath = "/failures";

using QueryParameters = std::multimap<std::string, std::string>;

// Lists those of `entries` that have the labels in `query`. Its parameter `page` selects a page.
absl::StatusOr<std::string> FormatFailureListPage(std::span<const StoreEntry> entries,
                                                  const QueryParameters& query);

absl::StatusOr<std::string> FormatFailurePage(const FailureStore& store, const StoreEntry& entry);

std::string FormatErrorPage(std::string_view title, std::string_view message);

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_STORE_FAILURE_PAGES_H_
