"""Times reading and binning for each column type, per value and against `real`."""

import argparse
from concurrent.futures import ThreadPoolExecutor

import database

COLUMNS = 20
LEVEL = "(random() * 99)::int"
NUMBERS = "ARRAY[" + ", ".join(["random()"] * COLUMNS) + "]"

# Types that hold one value, in COLUMNS columns.
SCALARS = {
    "real": "random()",
    "float8": "random()",
    "smallint": "random() * 30000",
    "integer": "random() * 1e9",
    "bigint": "random() * 1e18",
    "numeric(12, 2)": "random() * 1e6",
    "numeric": "random() * 1e3",
    "boolean": "random() < 0.5",
    "date": "date '2000-01-01' + (random() * 9999)::int",
    "time": "time '00:00' + random() * interval '1 day'",
    "timestamptz": "now() - random() * interval '9999 days'",
    "interval": "random() * interval '99 days'",
    "money": "(random() * 1e6)::numeric",
    "text": f"'level ' || {LEVEL}",
    "char(12)": f"'level ' || {LEVEL}",
    "citext": f"'Level ' || {LEVEL}",
    "level": f"'level ' || {LEVEL}",
    "uuid": f"lpad({LEVEL}::text, 32, '0')",
}

# Types that hold COLUMNS values in one column.
COLLECTIONS = {
    "real[]": NUMBERS,
    "float8[]": NUMBERS,
    "vector": NUMBERS,
    "halfvec": NUMBERS,
    "sparsevec": f"{NUMBERS}::vector",
    "text[]": "ARRAY[" + ", ".join(f"'tag {c}.' || (random() * 4)::int" for c in range(COLUMNS)) + "]",
    "jsonb": "jsonb_build_object(" + ", ".join(f"'key {c}', (random() * 1e6)::int" for c in range(COLUMNS)) + ")",
}


def fill(values: list[str], rows: int) -> None:
    select = f"SELECT {', '.join(values)}, random()::real AS y FROM generate_series"
    database.psql("DROP TABLE IF EXISTS typed", f"CREATE UNLOGGED TABLE typed AS {select}(1, 0)")
    with ThreadPoolExecutor(database.CPUS) as pool:
        list(pool.map(database.psql, [f"INSERT INTO typed {select}(1, {rows // database.CPUS})"] * database.CPUS))
    database.psql("VACUUM FREEZE typed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: the GPU if there is one")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--jobs", type=int, default=1, help="one process keeps start-up costs from hiding the types'")
    arguments = parser.parse_args()
    options = {"device": database.start(arguments.device), "n_estimators": 1, "max_depth": 1, "n_jobs": arguments.jobs}
    levels = ", ".join(f"'level {n}'" for n in range(100))
    database.psql("DROP TYPE IF EXISTS level CASCADE", f"CREATE TYPE level AS ENUM ({levels})")
    database.psql("CREATE EXTENSION IF NOT EXISTS citext")
    has_pgvector = database.psql("SELECT name FROM pg_available_extensions WHERE name = 'vector'")
    if has_pgvector:
        database.psql("CREATE EXTENSION IF NOT EXISTS vector")

    print(f"{'type':16}{'ns a value':>11}{'of real':>9}")
    baseline = None
    for name, value in (SCALARS | COLLECTIONS).items():
        if "vec" in name and not has_pgvector:
            print(f"{name:16}skipped: pgvector is not installed")
            continue
        fill([f"({value})::{name} AS x{c}" for c in range(COLUMNS if name in SCALARS else 1)], arguments.rows)
        best = min(database.train("typed", "y", options)["read_seconds"] for _ in range(2))
        baseline = baseline or best
        print(f"{name:16}{best / arguments.rows / COLUMNS * 1e9:11.1f}{best / baseline:9.2f}", flush=True)


if __name__ == "__main__":
    main()
