"""The medians as an SVG: a panel of bars for each figure that a target names."""

from benchmarks.table import short
from benchmarks.targets import CONTENDERS, FIGURES, TARGETS, WORKLOADS

WIDTH, MARGIN, LINE = 720, 20, 22
BAR_LEFT, LONGEST_BAR = 220, 350
OURS, PEER = "#2563eb", "#a8b0bd"


def draw(medians, dates):
    shapes, y = [], MARGIN
    for target in {(target.workload, target.figure): target for target in TARGETS}.values():
        if ran := medians.get(target.workload):
            values = {name: figures[target.figure] for name, figures in ran.items()}
            shapes += _panel(target, values, dates[target.workload], y)
            y += (len(ran) + 2) * LINE
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y}" width="{WIDTH}"',
            ' font-family="system-ui, sans-serif" font-size="13" fill="#1f2937">',
            "<title>agent-workers and its peers</title>",
            '<rect width="100%" height="100%" fill="white"/>',  # legible on a dark page too
            *shapes,
            "</svg>",
        ]
    )


def _panel(target, values, dates, y):
    """A bar that was measured on an earlier day than the others carries its date."""
    more_is_better = target.relation == ">="
    heading = f"{WORKLOADS[target.workload]}: {FIGURES[target.figure]}"
    hint = f"{target.workload}, {'higher' if more_is_better else 'lower'} is better"
    yield f'<text x="{MARGIN}" y="{y + 13}" font-weight="600">{heading}</text>'
    yield f'<text x="{WIDTH - MARGIN}" y="{y + 13}" text-anchor="end" fill="#6b7280">{hint}</text>'
    for name in sorted(values, key=values.get, reverse=more_is_better):
        y += LINE
        length = round(LONGEST_BAR * values[name] / max(values.values()))
        colour = OURS if name.startswith("ours") else PEER
        label = short(values[name]) + (f" ({dates[name]})" if dates[name] < max(dates.values()) else "")
        yield f'<text x="{BAR_LEFT - 8}" y="{y + 13}" text-anchor="end">{CONTENDERS[name]}</text>'
        yield f'<rect x="{BAR_LEFT}" y="{y}" width="{length}" height="17" rx="2" fill="{colour}"/>'
        yield f'<text x="{BAR_LEFT + length + 6}" y="{y + 13}">{label}</text>'
