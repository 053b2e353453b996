"""Seconds of gbm_train on each device as tables grow, and which of them `auto` takes, once the GPU has a context."""

import database
from shapes import SHAPES
from training import load_shape, options_for


def main() -> None:
    database.start("cuda")
    print(f"{'rows':>8}{'rounds':>7}{'cpu':>8}{'cuda':>8}{'auto':>8}  takes")
    for rows in (100, 1000, 10_000, 100_000):
        shape = SHAPES["small"]._replace(rows=rows)
        load_shape(shape)
        for rounds in (10, 100):
            line = f"{rows:8}{rounds:7}"
            for device in ("cpu", "cuda", "auto"):
                options = options_for(shape._replace(rounds=rounds), device)
                summaries = [database.train("train", "y", options) for _ in range(3)]
                line += f"{min(summary['seconds'] for summary in summaries):8.3f}"
            print(f"{line}  {summaries[-1]['device']}", flush=True)


if __name__ == "__main__":
    main()
