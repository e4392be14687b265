"""The same rows twice on one server: whole for HAProxy, and in shards for mycat-rs."""

from .servers import DATABASE, Server

ROWS = 200_000
LARGE_ROWS = 1_000_000
SHARDS = [f"shard{index}" for index in range(4)]
COPIES = [DATABASE, *SHARDS]


def load(backend: Server) -> None:
    backend.sysbench("oltp_point_select", f"--table-size={ROWS}", "prepare")
    for index, shard in enumerate(SHARDS):
        backend.sql(f"""
            CREATE DATABASE {shard};
            CREATE TABLE {shard}.sbtest1 LIKE sbtest1;
            INSERT INTO {shard}.sbtest1 SELECT * FROM sbtest1 WHERE id % {len(SHARDS)} = {index};
        """)
    columns = "id INT PRIMARY KEY, k INT NOT NULL, c CHAR(120) NOT NULL, pad CHAR(60) NOT NULL"
    backend.sql("".join(f"CREATE TABLE {database}.inserted ({columns});" for database in COPIES))


def load_large(backend: Server) -> None:
    for index, database in enumerate(COPIES):
        share = f"WHERE seq % {len(SHARDS)} = {index - 1}" if index else ""
        backend.sql(f"""
            CREATE TABLE {database}.large (id INT PRIMARY KEY, buyer INT, total DECIMAL(9,2));
            INSERT INTO {database}.large
            SELECT seq, seq * 7 % {LARGE_ROWS}, seq / 7 FROM seq_1_to_{LARGE_ROWS + 10} {share};
            ANALYZE TABLE {database}.large
        """)


def take_inserted(backend: Server) -> int:
    """Empties every copy of the table `inserted`, and says how many rows they held."""
    statements = (f"SELECT COUNT(*) FROM {each}.inserted; TRUNCATE {each}.inserted;" for each in COPIES)
    return sum(map(int, backend.sql("".join(statements)).split()))


WIDE_COLUMNS = ", ".join(f"c{index} INT" for index in range(200))
WIDE_TABLES = {
    "orders": (
        "id INT PRIMARY KEY, buyer INT, total DECIMAL(9,2), KEY (buyer)",
        "seq, seq * 7 % 200000, seq / 7",
        ROWS,
    ),
    "devices": ("uuid CHAR(36) PRIMARY KEY, n INT", "INSERT(MD5(seq), 9, 0, '-ab-'), seq", 20_000),
    "wide": (f"id INT PRIMARY KEY, {WIDE_COLUMNS}", "seq" + ", seq" * 200, 10_000),
    "blobs": ("id INT PRIMARY KEY, body LONGBLOB", "seq, REPEAT(MD5(seq), 524288)", 4),
    "split64": ("id INT PRIMARY KEY, n INT", "seq, seq % 10", 20_000),
    "split1024": ("id INT PRIMARY KEY, n INT", "seq, seq % 10", 20_000),
}


def load_wide(backend: Server, proxy: Server | None) -> None:
    """Fills the tables on the server, and their shards through the proxy."""
    for name, (columns, values, count) in WIDE_TABLES.items():
        create = f"CREATE TABLE {name} ({columns});"
        backend.sql(f"{create} INSERT INTO {name} SELECT {values} FROM seq_1_to_{count}")
        if proxy:
            numbers = f"WITH RECURSIVE n AS (SELECT 1 seq UNION SELECT seq + 1 FROM n WHERE seq < {count})"
            proxy.sql(f"""
                {create}
                SET max_recursive_iterations = {count};
                INSERT INTO {name} {numbers} SELECT {values} FROM n
            """)
