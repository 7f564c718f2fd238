#include "server/store/failure_pages.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "client/report/html.h"
#include "client/report/outcome.h"

namespace verifyop::server {
namespace {

constexpr size_t kEntriesPerPage = 50;

// Extends the style of a report.
constexpr std::string_view kStorePageStyle = R"html(<style>
a { color: #0f4ba0; } select, button { font: inherit; min-height: 40px; }
form { display: grid; grid-template-columns: repeat(auto-fill, minmax(140px, 1fr)); gap: 8px 12px; align-items: end; margin-bottom: 16px; }
label { font-size: 13px; color: #5b6675; min-width: 0; }
select { display: block; width: 100%; font-size: 16px; background: #fff; border: 1px solid #9aa4b1; border-radius: 6px; }
button, .download { color: #fff; background: #0f4ba0; border: 0; border-radius: 6px; padding: 9px 16px; cursor: pointer; text-decoration: none; }
nav { display: flex; flex-wrap: wrap; gap: 8px 16px; align-items: center; margin: 12px 0; }
.case { display: block; color: inherit; text-decoration: none; background: #fff; border: 1px solid #d9dee5; border-radius: 8px; margin: 8px 0; padding: 10px 16px; }
.case:hover { border-color: #0f4ba0; } .case > b { display: inline-block; margin: 0 10px; color: #0f4ba0; } .verdict { white-space: nowrap; }
pre { background: #fff; border: 1px solid #d9dee5; border-radius: 8px; padding: 10px 16px; white-space: pre-wrap; }
</style>
)html";

struct FilterLabel {
  std::string_view name;  // As in the metrics, so that the dashboard can link to a row's cases.
  std::string_view title;
  bool is_always_shown = false;
};

constexpr std::array<FilterLabel, 10> kFilterLabels = {{
    {"device", "Device", true},
    {"os_version", "OS version"},
    {"runtime", "Runtime", true},
    {"runtime_version", "Runtime version"},
    {"backend", "Backend"},
    {"dialect", "Dialect"},
    {"op", "Operator", true},
    {"kind", "Finding", true},
    {"verdict", "Verdict"},
    {"purpose", "Purpose"},
}};

struct ListQuery {
  Labels filter;
  size_t page_number = 1;
};

absl::StatusOr<ListQuery> ParseListQuery(const QueryParameters& parameters) {
  ListQuery query;
  for (const auto& [name, value] : parameters) {
    if (parameters.count(name) > 1)
      return InvalidArgumentError("the parameter ", name, " is repeated");
    if (name == "page") {
      if (!absl::SimpleAtoi(value, &query.page_number) || query.page_number == 0)
        return InvalidArgumentError("page is ", value, "; expected a positive integer");
    } else if (!std::ranges::contains(kFilterLabels, name, &FilterLabel::name)) {
      const auto append_name = [](std::string* text, const FilterLabel& label) {
        *text += label.name;
      };
      return InvalidArgumentError("the parameter ", name, " is unknown; expected page, ",
                                  absl::StrJoin(kFilterLabels, ", ", append_name));
    } else if (!value.empty() && value != LabelLimiter::kOverflowValue) {
      query.filter[name] = NormalizeLabelValue(value);
    }
  }
  return query;
}

std::string_view GetLabelValue(const Labels& labels, std::string_view name) {
  const auto found = labels.find(std::string(name));
  return found == labels.end() ? std::string_view() : found->second;
}

bool MatchesFilter(const StoreEntry& entry, const Labels& filter,
                   std::string_view ignored_name = {}) {
  return std::ranges::all_of(filter, [&](const auto& label) {
    return label.first == ignored_name ||
           GetLabelValue(entry.manifest->labels, label.first) == label.second;
  });
}

// Each option has the number of entries that choosing it would list.
std::string FormatFilterMenu(const FilterLabel& label, std::span<const StoreEntry> entries,
                             const Labels& filter) {
  std::map<std::string_view, int> counts;
  for (const StoreEntry& entry : entries) {
    if (MatchesFilter(entry, filter, label.name))
      ++counts[GetLabelValue(entry.manifest->labels, label.name)];
  }
  const std::string_view selected_value = GetLabelValue(filter, label.name);
  if (!selected_value.empty()) {
    counts.try_emplace(selected_value, 0);
  } else if (!label.is_always_shown && counts.size() <= 1) {
    return "";
  }
  std::string html = absl::StrFormat(R"(<label>%s<select name="%s"><option value="">All)",
                                     label.title, label.name);
  for (const auto& [value, count] : counts) {
    if (value.empty()) continue;
    absl::StrAppendFormat(&html, R"(<option value="%1$s"%2$s>%1$s (%3$d))", EscapeMarkup(value),
                          value == selected_value ? " selected" : "", count);
  }
  return html + "</select></label>\n";
}

std::string FormatTimeAndSize(const StoreEntry& entry) {
  const auto kibibytes = static_cast<double>(entry.disk_bytes) / 1024;
  return absl::StrCat(
      "Last seen ",
      absl::FormatTime("%Y-%m-%d %H:%M:%S UTC", entry.last_added_time, absl::UTCTimeZone()), ", ",
      kibibytes < 1024 ? absl::StrFormat("%.0f KiB", kibibytes)
                       : absl::StrFormat("%.1f MiB", kibibytes / 1024));
}

std::string FormatEntryLink(const StoreEntry& entry) {
  const EntryManifest& manifest = *entry.manifest;
  const auto escape_label = [&](std::string_view name) {
    return EscapeMarkup(GetLabelValue(manifest.labels, name));
  };
  return absl::StrFormat(
      R"(<a class="case" href=".%s/%s"><span class="verdict %s">%s</span><b>%s %s</b> )"
      R"(<span class="subject">%s</span><p><b>%s</b> %s</p><small>%s</small></a>)"
      "\n",
      kFailureListPath, manifest.id, escape_label("verdict"), escape_label("verdict"),
      escape_label("dialect"), escape_label("op"),
      EscapeMarkup(ToString(GetDeviceFromLabels(manifest.labels))), escape_label("kind"),
      EscapeMarkup(manifest.summary), FormatTimeAndSize(entry));
}

std::string FormatPagination(size_t page_number, size_t page_count) {
  if (page_count == 1) return "";
  const auto format_button = [](size_t number, std::string_view text) {
    return absl::StrFormat(R"(<button form="filter" name="page" value="%d">%s</button>)", number,
                           text);
  };
  return absl::StrCat("<nav>", page_number > 1 ? format_button(page_number - 1, "Newer") : "",
                      "Page ", page_number, " of ", page_count,
                      page_number < page_count ? format_button(page_number + 1, "Older") : "",
                      "</nav>\n");
}

}  // namespace

absl::StatusOr<std::string> FormatFailureListPage(std::span<const StoreEntry> entries,
                                                  const QueryParameters& query) {
  ABSL_ASSIGN_OR_RETURN(const ListQuery list_query, ParseListQuery(query));
  std::string body = absl::StrCat(kStorePageStyle, "<form id=\"filter\">\n");
  for (const FilterLabel& label : kFilterLabels)
    body += FormatFilterMenu(label, entries, list_query.filter);
  body += "<button>Filter</button></form>\n";

  std::vector<const StoreEntry*> matches;
  for (const StoreEntry& entry : entries) {
    if (MatchesFilter(entry, list_query.filter)) matches.push_back(&entry);
  }
  const size_t page_count =
      std::max<size_t>((matches.size() + kEntriesPerPage - 1) / kEntriesPerPage, 1);
  const size_t page_number = std::min(list_query.page_number, page_count);
  const size_t end_index = std::min(page_number * kEntriesPerPage, matches.size());
  for (size_t i = (page_number - 1) * kEntriesPerPage; i < end_index; ++i)
    body += FormatEntryLink(*matches[i]);
  body += FormatPagination(page_number, page_count);

  std::string subject =
      absl::StrCat(entries.size(), entries.size() == 1 ? " stored failure" : " stored failures");
  if (list_query.filter.empty()) return FormatHtmlPage(subject, body);
  if (matches.empty()) body += "<p>No stored case matches. It may have been evicted.</p>\n";
  absl::StrAppend(&body, "<nav><a href=\".", kFailureListPath,
                  "\">All stored failures</a></nav>\n");
  return FormatHtmlPage(absl::StrCat(matches.size(), " of ", subject), body);
}

absl::StatusOr<std::string> FormatFailurePage(const FailureStore& store, const StoreEntry& entry) {
  const std::string& id = entry.manifest->id;
  CaseOutcome outcome;
  ABSL_ASSIGN_OR_RETURN(outcome.result, store.LoadResult(entry));
  const std::string navigation =
      absl::StrFormat(R"(<nav><a class="download" href="%s.zip">Download the case</a>)"
                      R"(<a href="..%s">All stored failures</a><small>%s</small></nav>)"
                      "\n",
                      id, kFailureListPath, FormatTimeAndSize(entry));
  const std::string replay_commands =
      absl::StrFormat("<p>To replay it:</p>\n<pre>unzip %1$s.zip\nverifyop check %1$s</pre>\n", id);
  return FormatHtmlPage(
      id, absl::StrCat(kStorePageStyle, navigation, FormatHtmlSection(outcome, /*open=*/true),
                       replay_commands));
}

std::string FormatErrorPage(std::string_view title, std::string_view message) {
  return FormatHtmlPage(title, absl::StrCat("<p>", EscapeMarkup(message), "</p>\n"));
}

}  // namespace verifyop::server
