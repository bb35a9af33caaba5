"""Klamm's ratio to Kafka for each kind of work, as an SVG chart."""

from pathlib import Path

from .report import ANY, NO_SYNC, SYNC, Result

_MARKS = {
    ANY: ("No writes", "s", "#444444"),
    NO_SYNC: ("Neither syncs", "o", "#0072b2"),
    SYNC: ("Both sync", "D", "#d55e00"),
}
_TICKS = (0.5, 1, 2, 5, 10, 20, 50)


def draw(results: list[Result], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    labels = list(dict.fromkeys(each.label for each in results))
    figure = Figure(figsize=(10, 1.2 + 0.21 * len(labels)), layout="constrained")
    axes = figure.subplots()
    for durability, (name, marker, colour) in _MARKS.items():
        rows = [each for each in results if each.durability == durability]
        places = [labels.index(each.label) for each in rows]
        axes.scatter(
            [each.ratio() for each in rows], places, 22, colour, marker=marker, label=name, zorder=3
        )
    axes.axvline(1, color="black", linewidth=1)
    axes.axvline(2, color="black", linewidth=1, linestyle="--")
    axes.set_xscale("log")
    axes.set_xticks(_TICKS, [f"{tick}x" for tick in _TICKS])
    axes.minorticks_off()
    axes.set_yticks(range(len(labels)), labels, fontsize=8)
    axes.set_ylim(len(labels), -1)
    axes.grid(color="#e4e4e4")
    axes.set_xlabel("Klamm against Apache Kafka: right of 1x, Klamm is better")
    figure.legend(loc="outside upper right", ncols=len(_MARKS), frameon=False)
    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "klamm"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
