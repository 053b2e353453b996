"""Many clients train, score, promote and cancel at once. Every score is checked, and memory is printed as time goes."""

import argparse
import random
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import database

MODELS, SCALES = 4, 3

# One tree learns y = scale * x exactly, so a right score is one of those multiples, and the same for a whole statement.
SCORE = "SELECT count(DISTINCT r) = 1 AND min(r) BETWEEN 1 AND {scales} AND min(r) % 1 = 0 FROM ({ratios}) s (r)"
RATIOS = [
    "SELECT round((gbm_predict('{name}', t) / x)::numeric, 3) FROM soak t",
    "SELECT round((gbm_predict('{name}', t) / x)::numeric, 3) FROM soak t WHERE id = 7",
    "SELECT round((prediction / x)::numeric, 3) FROM gbm_predict_batch('{name}', 'soak', 'id') JOIN soak ON id = key",
]


def training(name: str, scale: int, rounds: int = 1) -> str:
    options = database.literal({"n_estimators": rounds, "learning_rate": 1, "reg_lambda": 0, "verbosity": 0})
    return f"SELECT rows > 0 FROM gbm_train('{name}', 'SELECT x, c, x * {scale} AS y FROM soak', 'y', {options})"


def next_action(rng: random.Random) -> tuple[str, str]:
    name = f"m{rng.randrange(MODELS)}"
    previous = f"SELECT name, max(version) - 1 AS v FROM gbm_models WHERE name = '{name}' GROUP BY 1"
    return rng.choice(
        [
            ("train", training(name, rng.randint(1, SCALES))),
            ("cancel", f"SET statement_timeout = {rng.randint(20, 300)}; {training(name, 99, 1_000_000)}"),
            ("promote", f"SELECT count(gbm_promote(name, v)) = 1 FROM ({previous}) s"),
            *[("score", SCORE.format(scales=SCALES, ratios=ratios.format(name=name))) for ratios in RATIOS],
        ]
    )


def run_client(seed: int, device: str, end: float) -> Counter[str]:
    """Keeps one connection, so that a leak in a backend shows."""
    rng, outcomes = random.Random(seed), Counter[str]()
    pipe = subprocess.PIPE
    with subprocess.Popen(["psql", "-XqAt"], stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True) as session:
        assert session.stdin and session.stdout
        print(f"SET gbm.device = '{device}';", file=session.stdin)
        while time.monotonic() < end:
            action, statement = next_action(rng)
            # The timeout can hit the RESET too.
            reset = "RESET statement_timeout;" * 3 if action == "cancel" else ""
            print(f"{statement};{reset}\n\\echo done", file=session.stdin, flush=True)
            answer = "".join(iter(session.stdout.readline, "done\n"))
            is_right = "statement timeout" in answer if action == "cancel" else answer == "t\n"
            outcomes[action if is_right else f"WRONG {action}: {answer}"] += 1
    return outcomes


def megabytes() -> str:
    """Anonymous memory of the backends and of the engine's processes, and the GPU's."""
    directory, totals = Path(database.psql("SHOW data_directory")), Counter[bool]()
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "cwd").readlink() == directory:
                status = (process / "status").read_text()
                totals["gbm" in status.split()[1]] += int(status.split("RssAnon:")[1].split()[0])
        except (OSError, IndexError):  # it has ended
            continue
    on_gpu = int(database.psql("SELECT coalesce(sum(used_bytes), 0) FROM gbm_devices()"))
    return f"{totals[False] // 1024:9}{totals[True] // 1024:8}{on_gpu >> 20:6}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: the GPU if there is one")
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--clients", type=int, default=32)
    arguments = parser.parse_args()
    device = database.start(arguments.device)
    rows = "SELECT i AS id, 1 + i % 8 AS x, 'c' || i % 37 AS c FROM generate_series(1, 5000) i"
    database.psql(f"CREATE TABLE soak AS {rows}", *[training(f"m{m}", 1) for m in range(MODELS)] * 2)
    start = time.monotonic()
    with ThreadPoolExecutor(arguments.clients) as pool:
        clients = [
            pool.submit(run_client, seed, device, start + arguments.seconds) for seed in range(arguments.clients)
        ]
        print(f"{'seconds':>7}{'backends':>9}{'engine':>8}{'GPU':>6}  MB")
        for _ in range(10):
            time.sleep(arguments.seconds / 11)
            print(f"{time.monotonic() - start:7.0f}{megabytes()}", flush=True)
    outcomes = sum((client.result() for client in clients), Counter[str]())
    print(dict(outcomes))
    sys.exit(any(outcome.startswith("WRONG") for outcome in outcomes))


if __name__ == "__main__":
    main()
