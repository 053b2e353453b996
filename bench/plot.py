"""Draws docs/boosting.svg from the first table of docs/benchmarks.md. It needs no server."""

from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).parent.parent / "docs"
PEERS = {"XGBoost": (6, "#b8860b"), "Falcata": (7, "#2f6f9f")}  # its column of boosting times, and its colour
OWN_COLUMN = 5
TICKS = (1, 2, 5, 10, 20, 50, 100)


def main() -> None:
    table = next(part for part in (DOCS / "benchmarks.md").read_text().split("\n\n") if part.startswith("| Shape"))
    rows = [[cell.strip(" `") for cell in line.strip("|").split("|")] for line in table.splitlines()[2:]]
    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "pg_gbm"}
    figure, axes = pyplot.subplots(figsize=(7, 4.5), layout="constrained")
    for name, (column, colour) in PEERS.items():
        points = [(float(row[column]) / float(row[OWN_COLUMN]), y) for y, row in enumerate(rows) if row[column]]
        axes.scatter(*zip(*points, strict=True), color=colour, label=name, zorder=2)
    axes.set_xscale("log")
    axes.set_xticks(TICKS, [f"{tick}x" for tick in TICKS])
    axes.set_yticks(range(len(rows)), [row[0] for row in rows])
    axes.invert_yaxis()
    axes.grid(color="#e4e4e4")
    axes.axvline(1, color="black")
    axes.set_xlabel("The peer's time to boost on the GPU, over pg_gbm's")
    axes.legend()
    figure.savefig(DOCS / "boosting.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
