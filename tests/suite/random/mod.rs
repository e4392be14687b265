//! Random statements must get the same answer through the proxy as from one plain database.
//!
//! `MYCAT_RANDOM_ROUNDS` sets how many rounds each test plays, and `MYCAT_RANDOM_SEED` the first one's seed.
//! A run of one round prints the tables, to try its statements by hand.
//! A round is one query, or one write with queries after it. It leaves the tables as it found them.

mod answer;
pub mod dice;
mod expression;
mod query;
pub mod schema;
mod write;

use mysql_async::Conn;
use mysql_async::prelude::Queryable;

use self::answer::Answer;
use self::dice::Dice;
use self::query::{Generator, Statement};
use self::schema::{TABLES, Table};
use crate::on_both_flavours;
use crate::support::{Backend, Database, Flavour, Proxy, run};

const QUICK_ROUNDS: u64 = 400;
const MOST_FAULTS: usize = 60;

on_both_flavours!(on_one_host, on_two_hosts);

async fn on_one_host(flavour: Flavour) {
    play(flavour, false).await;
}

async fn on_two_hosts(flavour: Flavour) {
    play(flavour, true).await;
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// With hashing, MySQL 8.4.2 keeps the rows of a correlated EXCEPT or INTERSECT from one outer row to the next.
fn usual_plans(flavour: Flavour) -> &'static str {
    match flavour {
        Flavour::MariaDb => "SET optimizer_switch = DEFAULT",
        Flavour::MySql => "SET optimizer_switch = 'hash_set_operations=off'",
    }
}

async fn play(flavour: Flavour, has_two_hosts: bool) {
    let rounds = setting("MYCAT_RANDOM_ROUNDS");
    let own_server = if rounds.is_some() { Some(Backend::private(flavour).await) } else { None };
    let server = if let Some(server) = &own_server { server } else { Backend::shared(flavour).await };
    let nodes = server.databases(4).await;
    let mut conf = schema::conf(&nodes);
    if has_two_hosts {
        conf = conf.with_second_host(&nodes[0].login, &["dn2", "dn4"]);
    }
    let (proxy, oracle) = (Proxy::start(conf).await, server.database().await);
    let (sharded, plain, counts) = (proxy.connect().await, oracle.connect().await, Counts::default());
    let mut game = Game { flavour, own_server, proxy, oracle, sharded, plain, seed: 0, write: None, counts };
    game.on_both(usual_plans(flavour)).await;
    for table in &TABLES {
        game.on_both(&table.create()).await;
        game.on_both(&table.fill()).await;
        if rounds == Some(1) {
            println!("{};\n{};", table.create(), table.fill());
        }
    }
    for sql in include_str!("found.sql").lines().filter(|line| !line.starts_with("--")) {
        game.judge(&Statement { sql: sql.to_owned(), is_ordered: false, has_free_spelling: false }).await;
    }
    let own_seeds = 10_000_000 * (2 * flavour as u64 + u64::from(has_two_hosts));
    let first = setting("MYCAT_RANDOM_SEED").unwrap_or(own_seeds);
    for seed in first..first + rounds.unwrap_or(QUICK_ROUNDS) {
        game.round(seed).await;
        assert!(game.counts.faults < MOST_FAULTS, "{:?}", game.counts);
        if seed % 1000 == 999 {
            println!("{flavour}, up to seed {seed}: {:?}", game.counts);
        }
    }
    let counts = game.counts;
    println!("{flavour}, from seed {first}: {counts:?}");
    assert_eq!(counts.faults, 0);
    assert!(counts.with_rows >= counts.statements / 3, "too many answers are empty");
    assert!(counts.errors <= 5 + counts.statements / 10, "too many statements fail on the plain server");
}

#[derive(Debug, Default)]
struct Counts {
    /// The random ones; not those that check a write.
    statements: usize,
    writes: usize,
    /// Those that the plain server answers with rows.
    with_rows: usize,
    /// Those that it refuses.
    errors: usize,
    /// Queries on which the plain server contradicts itself, or the other flavour gives the proxy's answer.
    server_faults: usize,
    /// Statements that crash the plain server by themselves, and so have no answer to compare with.
    server_crashes: usize,
    faults: usize,
}

impl Counts {
    /// Those that end a round.
    fn mishaps(&self) -> usize {
        self.faults + self.server_crashes
    }
}

struct Game {
    flavour: Flavour,
    /// A long run has one, since some statements crash it.
    own_server: Option<Backend>,
    proxy: Proxy,
    oracle: Database,
    sharded: Conn,
    plain: Conn,
    seed: u64,
    /// The write that the round began with.
    write: Option<String>,
    counts: Counts,
}

impl Game {
    async fn on_both(&mut self, sql: &str) {
        run(&mut self.plain, sql).await;
        run(&mut self.sharded, sql).await;
    }

    async fn round(&mut self, seed: u64) {
        (self.seed, self.write) = (seed, None);
        let (dice, flavour) = (Dice::new(seed), self.flavour);
        let generator = || Generator::new(dice.below(usize::MAX) as u64, flavour);
        if dice.percent(85) {
            return self.judge(&generator().read()).await;
        }
        let (is_in_transaction, (write, table)) = (dice.percent(85), generator().write());
        if is_in_transaction {
            self.on_both("BEGIN").await;
        }
        let mishaps = self.counts.mishaps();
        self.counts.writes += 1;
        self.judge(&write).await;
        self.write = Some(write.sql.clone());
        if self.counts.mishaps() == mishaps {
            self.check_table(table, &write, &dice).await;
        }
        for _ in 0..2 {
            if self.counts.mishaps() == mishaps {
                self.judge(&generator().read()).await;
            }
        }
        if self.counts.mishaps() > mishaps {
            println!("    in a round that began with {}", write.sql);
        }
        // Children that are placed by lookup may have followed their parents.
        match is_in_transaction {
            true => self.on_both("ROLLBACK").await,
            false => {
                self.refill(|each| each.name == table.name || (table.name, each.name) == ("heads", "notes"))
                    .await
            }
        }
    }

    async fn refill(&mut self, is_touched: impl Fn(&&Table) -> bool) {
        for table in TABLES.iter().filter(is_touched) {
            self.on_both(&format!("DELETE FROM {}", table.name)).await;
            self.on_both(&table.fill()).await;
        }
    }

    /// The rows are the same, and are found by their keys.
    async fn check_table(&mut self, table: &Table, write: &Statement, dice: &Dice) {
        let (name, key) = (table.name, table.placed_by);
        let check = |sql| Statement { sql, is_ordered: false, has_free_spelling: false };
        let all = check(format!("SELECT * FROM {name}"));
        let expected = Answer::of(&mut self.plain, &all).await;
        if let Some(difference) = Answer::of(&mut self.sharded, &all).await.difference(&expected) {
            return self.fault(write, &format!("afterwards {difference}"));
        }
        let by_key = match (name, dice.any(expected.rows()).and_then(|row| row.split('|').next())) {
            ("heads" | "notes", _) if dice.percent(50) => {
                "SELECT * FROM heads JOIN notes USING (code)".to_owned()
            }
            (_, Some(value)) => format!("SELECT * FROM {name} WHERE {key} = '{value}'"),
            (_, None) => return,
        };
        self.compare(&check(by_key)).await;
    }

    async fn judge(&mut self, statement: &Statement) {
        let expected = self.compare(statement).await;
        self.counts.statements += 1;
        self.counts.with_rows += usize::from(!expected.rows().is_empty());
        self.counts.errors += usize::from(matches!(expected, Answer::Error(..)));
    }

    async fn compare(&mut self, statement: &Statement) -> Answer {
        let (answer, expected) =
            tokio::join!(Answer::of(&mut self.sharded, statement), Answer::of(&mut self.plain, statement));
        let Some(difference) = answer.difference(&expected) else { return expected };
        if matches!(expected, Answer::Lost) || self.plain.ping().await.is_err() {
            self.judge_crash(statement).await;
            return expected;
        }
        // Error 1030 is a storage engine's own failure, which leaves nothing to compare with.
        let has_failed = matches!(expected, Answer::Error(1030, _));
        let is_query = ["SELECT", "WITH", "("].iter().any(|start| statement.sql.starts_with(start));
        if is_query
            && (has_failed
                || self.other_plan_agrees(statement, &answer).await
                || self.other_flavour_agrees(statement, &answer).await
                || self.depends_on_storage(statement, &expected).await)
        {
            println!("seed {}: the plain server is wrong on {}", self.seed, statement.sql);
            self.counts.server_faults += 1;
        } else {
            self.fault(statement, &difference);
        }
        expected
    }

    /// The shards are on the same server, so the statement is tried again without the proxy.
    async fn judge_crash(&mut self, statement: &Statement) {
        self.restart().await;
        run(&mut self.plain, "BEGIN").await;
        if let Some(write) = &self.write {
            // It may fail, as it then did in the round.
            let _ = self.plain.query_drop(write).await;
        }
        if let Answer::Lost = Answer::of(&mut self.plain, statement).await {
            println!("seed {}: the plain server crashes on {}", self.seed, statement.sql);
            self.counts.server_crashes += 1;
        } else {
            self.fault(statement, "what the proxy sends for it crashes the server");
        }
        self.restart().await;
    }

    async fn restart(&mut self) {
        self.own_server.as_mut().expect("no quick round crashes the server").restart().await;
        self.proxy.restart().await;
        (self.sharded, self.plain) = (self.proxy.connect().await, self.oracle.connect().await);
        self.on_both(usual_plans(self.flavour)).await;
        self.refill(|_| true).await;
    }

    /// Optimizers have faults of their own, which show as answers that change with the plan.
    async fn other_plan_agrees(&mut self, statement: &Statement, answer: &Answer) -> bool {
        let own = match self.flavour {
            Flavour::MariaDb => {
                "exists_to_in=off,subquery_cache=off,condition_pushdown_for_derived=off,\
                condition_pushdown_for_subquery=off,split_materialized=off,table_elimination=off"
            }
            Flavour::MySql => "derived_condition_pushdown=off,skip_scan=off",
        };
        let plain = format!("semijoin=off,materialization=off,index_merge=off,{own}");
        let mut agrees = false;
        for switches in [plain.clone(), format!("{plain},derived_merge=off")] {
            run(&mut self.plain, &format!("SET optimizer_switch = '{switches}'")).await;
            agrees |= answer.difference(&Answer::of(&mut self.plain, statement).await).is_none();
        }
        run(&mut self.plain, "SET optimizer_switch = DEFAULT").await;
        run(&mut self.plain, usual_plans(self.flavour)).await;
        agrees
    }

    /// A fault that every plan shares shows against a plain server of the other flavour.
    async fn other_flavour_agrees(&self, statement: &Statement, answer: &Answer) -> bool {
        let flavour = Flavour::ALL.into_iter().find(|&each| each != self.flavour).unwrap();
        let second = Answer::of(&mut self.copy_on(flavour).await, statement).await;
        matches!((answer, &second), (Answer::Done { .. }, Answer::Done { .. }))
            && answer.rows() == second.rows()
    }

    /// Whether the plain server contradicts itself once the same rows are shuffled and have no keys.
    async fn depends_on_storage(&self, statement: &Statement, expected: &Answer) -> bool {
        let mut copy = self.copy_on(self.flavour).await;
        for Table { name, .. } in &TABLES {
            let shuffled = format!("CREATE TABLE shuffled SELECT * FROM {name} ORDER BY RAND(1)");
            run(&mut copy, &format!("{shuffled}; DROP TABLE {name}; RENAME TABLE shuffled TO {name}")).await;
        }
        let second = Answer::of(&mut copy, statement).await;
        matches!((expected, &second), (Answer::Done { .. }, Answer::Done { .. }))
            && expected.rows() != second.rows()
    }

    /// A new database with the rows of this round.
    async fn copy_on(&self, flavour: Flavour) -> Conn {
        let mut other = Backend::shared(flavour).await.database().await.connect().await;
        run(&mut other, usual_plans(flavour)).await;
        for table in &TABLES {
            run(&mut other, &table.create()).await;
            run(&mut other, &table.fill()).await;
        }
        if let Some(write) = &self.write {
            // It may fail, as it then did in the round.
            let _ = other.query_drop(write).await;
        }
        other
    }

    fn fault(&mut self, statement: &Statement, difference: &str) {
        self.counts.faults += 1;
        println!("FAULT on {}, seed {}: {}\n    {difference}", self.flavour, self.seed, statement.sql);
    }
}
