"""The pytest plugin, which sums up a run's checks. pytest loads it through an entry point."""

from collections import Counter
from collections.abc import Generator

import pytest

from verifyop import _client
from verifyop._result import Result

_PROPERTY_NAME = "verifyop"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    def record_result(result: Result) -> None:
        # Properties reach the JUnit report, and the main process under pytest-xdist.
        kinds = (finding.kind for finding in result.findings[:1])
        summary = "  ".join([result.verdict.value, *kinds, result.subject])
        item.user_properties.append((_PROPERTY_NAME, "MATCH" if result else summary))

    _client.result_observers.append(record_result)
    try:
        return (yield)
    finally:
        _client.result_observers.remove(record_result)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    results = [
        (report.nodeid, str(value))
        for reports in terminalreporter.stats.values()
        for report in reports
        if getattr(report, "when", None) == "teardown"  # It has the properties of every phase.
        for name, value in report.user_properties
        if name == _PROPERTY_NAME
    ]
    if not results:
        return
    terminalreporter.section("verifyop")
    for (test_id, summary), count in Counter(results).items():
        if summary != "MATCH":
            repeats = f", {count} times" if count > 1 else ""
            terminalreporter.line(f"{summary}  in {test_id}{repeats}")
    verdicts = Counter(summary.split()[0] for _, summary in results)
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    terminalreporter.line(f"Checks: {counts}")
