"""Times one job on a table, and on ten times its rows. They are made in SQL, since no client loads so many as fast."""

import argparse
from concurrent.futures import ThreadPoolExecutor

import database

FEATURES = 13


def add_rows(begin: int, end: int) -> None:
    """Small integers, with 2 to 50 values each, and a noisy class that four of them decide."""
    features = ", ".join(f"(random() * {1 + 4 * f})::smallint AS x{f}" for f in range(FEATURES))
    rows = f"SELECT {features} FROM (SELECT generate_series(1, {(end - begin) // database.CPUS})) numbers"
    statement = f"INSERT INTO grown SELECT *, (x3 - 6) * (x5 - 10) + x8 - x12 > random() * 40 - 28 FROM ({rows}) r"
    with ThreadPoolExecutor(database.CPUS) as pool:
        list(pool.map(database.psql, [statement] * database.CPUS))
    database.psql("VACUUM (FREEZE, ANALYZE) grown")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: the GPU if there is one")
    parser.add_argument("--rows", type=int, default=10_000_000, help="of the smaller table")
    arguments = parser.parse_args()
    options = {"device": database.start(arguments.device), "n_estimators": 100, "max_depth": 8, "learning_rate": 0.1}
    database.psql(f"CREATE UNLOGGED TABLE grown ({', '.join(f'x{f} smallint' for f in range(FEATURES))}, y boolean)")
    print(f"{'rows':>12}{'read s':>8}{'boost s':>9}")
    for begin, end in (0, arguments.rows), (arguments.rows, 10 * arguments.rows):
        add_rows(begin, end)
        database.train("grown", "y", options | {"n_estimators": 1})  # warms the context and the table
        summary = database.train("grown", "y", options)
        print(f"{summary['rows']:12}{summary['read_seconds']:8.3f}{summary['boost_seconds']:9.3f}", flush=True)


if __name__ == "__main__":
    main()
