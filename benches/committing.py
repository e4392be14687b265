"""Measure a transfer between two throw-away MariaDB servers, through mycat-rs and by hand-driven XA.

The hand-driven transfer connects straight to both servers and keeps no log of its decisions. The two
take turns; the table has the median of the rounds.
"""

import argparse
import resource
from pathlib import Path
from statistics import median

from proxy.command import BINARY_HELP, launch, program
from proxy.servers import DATABASE, PASSWORD, USER, BenchmarkError, Rig, Server, number_after, run

ACCOUNTS = 100_000
CLIENTS = [1, 4, 16]
# Each thread has accounts of its own, so that no lock is waited for.
SCRIPT = f"""
sysbench.cmdline.options = {{ by_hand = {{ "drive XA on two servers", false }} }}

function thread_init()
  local driver, pool = sysbench.sql.driver(), {{}}
  -- sysbench takes its ports in turn, across all threads.
  repeat
    local connection = driver:connect()
    local id = sysbench.opt.by_hand and tonumber((connection:query_row("SELECT MIN(id) FROM accounts"))) or 0
    if pool[id + 1] then connection:disconnect() else pool[id + 1] = connection end
  until not sysbench.opt.by_hand or (pool[1] and pool[2])
  servers = pool
end

function event()
  local share = math.floor({ACCOUNTS} / 2 / sysbench.opt.threads)
  local function update(side, amount)
    local id = 2 * (sysbench.tid * share + sysbench.rand.uniform(0, share - 1)) + side
    return ("UPDATE accounts SET balance = balance + %d WHERE id = %d"):format(amount, id)
  end
  if not sysbench.opt.by_hand then
    for _, sql in ipairs({{ "BEGIN", update(0, -1), update(1, 1), "COMMIT" }}) do servers[1]:query(sql) end
    return
  end
  local xid = (" 'client%d'"):format(sysbench.tid)
  for side, server in ipairs(servers) do
    server:query("XA START" .. xid)
    server:query(update(side - 1, 2 * side - 3))
  end
  for _, step in ipairs({{ "END", "PREPARE", "COMMIT" }}) do
    for _, server in ipairs(servers) do server:query("XA " .. step .. xid) end
  end
end
"""


def schema(servers: list[Server]) -> str:
    hosts = "".join(
        f"""<dataNode name="dn{index}" dataHost="host{index}" database="{DATABASE}"/>
        <dataHost name="host{index}" maxCon="100" minCon="10" balance="0" dbType="mysql" dbDriver="native">
        <heartbeat>select 1</heartbeat>
        <writeHost host="writer" url="127.0.0.1:{server.port}" user="{USER}" password="{PASSWORD}"/>
        </dataHost>"""
        for index, server in enumerate(servers)
    )
    return f"""<mycat:schema xmlns:mycat="http://io.mycat/"><schema name="{DATABASE}">
        <table name="accounts" primaryKey="id" dataNode="dn0,dn1,dn0,dn1" rule="id-mod"/>
        </schema>{hosts}</mycat:schema>"""


def transfers(script: Path, targets: list[Server], clients: int, seconds: int) -> int:
    ports = ",".join(str(target.port) for target in targets)
    login = ["host=127.0.0.1", f"port={ports}", f"user={USER}", f"password={PASSWORD}", f"db={DATABASE}"]
    options = [f"--threads={clients}", f"--time={seconds}", f"--by_hand={'on' if targets[1:] else 'off'}"]
    report = run(["sysbench", str(script), *[f"--mysql-{option}" for option in login], *options, "run"])
    return number_after("total number of events:", report.decode())


def compare(script: Path, servers: list[Server], proxy: Server, rounds: int, seconds: int) -> None:
    def cpu_nanoseconds() -> int:
        clients = resource.getrusage(resource.RUSAGE_CHILDREN)
        running = sum(process.cpu_nanoseconds() for process in [*servers, proxy])
        return running + int((clients.ru_utime + clients.ru_stime) * 1e9)

    ways = {"Hand-driven XA": servers, "mycat-rs": [proxy]}
    print("| Clients | Way | Transfers a second | Slowest and fastest round | CPU of all processes |")
    print("|---|---|---|---|---|")
    for clients in CLIENTS:
        results: dict[str, list[tuple[float, float]]] = {name: [] for name in ways}
        for _ in range(rounds):
            for name, targets in ways.items():
                before = cpu_nanoseconds()
                count = transfers(script, targets, clients, seconds)
                results[name].append((count / seconds, (cpu_nanoseconds() - before) / count / 1000))
        for name, result in results.items():
            rates, costs = zip(*result, strict=True)
            spread = f"{min(rates):,.0f} to {max(rates):,.0f}"
            print(f"| {clients} | {name} | {median(rates):,.0f} | {spread} | {median(costs):.0f} µs |")
    if (total := int(proxy.sql("SELECT SUM(balance) FROM accounts"))) != 0:
        raise BenchmarkError(f"the balances add up to {total}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/commit", description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=int, default=2, help="of each round")
    parser.add_argument("--binary", type=Path, help=BINARY_HELP)
    arguments = parser.parse_args()
    binary = program(arguments.binary)
    with Rig() as first, Rig() as second:
        servers = [rig.mariadb("--innodb-flush-log-at-trx-commit=1") for rig in (first, second)]
        for side, server in enumerate(servers):
            server.sql(
                "CREATE TABLE accounts (id INT PRIMARY KEY, balance INT NOT NULL); "
                f"INSERT INTO accounts SELECT seq, 0 FROM seq_{side}_to_{ACCOUNTS}_step_2"
            )
        script = first.dir / "transfer.lua"
        script.write_text(SCRIPT)
        proxy = first.mycat(servers[0], binary, schema=schema(servers))
        compare(script, servers, proxy, arguments.rounds, arguments.seconds)


if __name__ == "__main__":
    launch("benches/commit", main)
