"""Timing helpers and Markdown table output."""

import statistics
import time
from collections.abc import Callable

Measurements = dict[str, float]
Columns = dict[str, Callable[[Measurements], float]]

ROUND_COUNT = 5


def measure_once_ms(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - start)


def measure_median_ms(call: Callable[[], object], seconds: float) -> float:
    call()
    times: list[float] = []
    while sum(times) < 1000 * seconds or len(times) < 3:
        times.append(measure_once_ms(call))
    return statistics.median(times)


def measure_interleaved(measure_round: Callable[[], Measurements]) -> Measurements:
    """Returns medians over rounds of `measure_round`. Interleaving cancels CPU speed drift."""
    rounds = [measure_round() for _ in range(ROUND_COUNT)]
    return {name: statistics.median(timings[name] for timings in rounds) for name in rounds[0]}


def print_table(title: str, columns: Columns, rows: dict[str, Measurements]) -> None:
    def print_row(name: str, values: list[float]) -> None:
        print(f"| {name} |", " | ".join(f"{float(f'{value:.3g}'):g}" for value in values), "|")

    print(f"\n| {title} |", " | ".join(columns), "|\n|---|" + "---:|" * len(columns))
    for name, measurements in rows.items():
        print_row(name, [get_value(measurements) for get_value in columns.values()])
    means = [
        statistics.geometric_mean(map(get_value, rows.values())) for get_value in columns.values()
    ]
    print_row("Geometric mean", means)
