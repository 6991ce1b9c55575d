"""Prints minepy's MIC for the series in src/forecast/tests/mic.rs, as that test's table."""

from collections.abc import Callable

from minepy import MINE  # type: ignore[import-not-found]

SHAPES: list[Callable[[int, int], tuple[int, int]]] = [
    lambda a, b: (a, b),
    lambda a, b: (a, a + b // 2),
    lambda a, b: (a, abs(a - 500) + b // 10),
    lambda a, b: (a // 200, (a + b) // 400),
    lambda a, b: (max(a, 700), a % 250 + b // 20),
]

for points in (2, 3, 5, 8, 16, 30, 64, 228, 1000):
    row = []
    for shape in SHAPES:
        state, draws = points, []
        for _ in range(2 * points):
            state = state * 48271 % 2147483647
            draws.append(state // 7 % 1000)
        x, y = zip(*map(shape, draws[::2], draws[1::2]))
        mine = MINE(alpha=0.6, c=15)
        mine.compute_score(x, y)
        row.append(f"{mine.mic():.9f}")
    print(f"    ({points}, [{', '.join(row)}]),")
