//! The libFuzzer binary of every target. `scripts/fuzz` names the target and its corpus in the environment.

#![no_main]

mod targets;

use std::cell::RefCell;
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs, panic};

use mycat_rs::config::Config;
use mycat_rs::sandbox::{DatabaseServer, Flavour, Installation, Options, Port};
use mycat_rs::server::Server;
use mysql_async::prelude::Queryable;
use rand::prelude::*;
use targets::{backend, client, files, records, sql};

/// The `client` target's tables are made anew after so many inputs.
const SETUP_PERIOD: usize = 2000;

type Target = Box<dyn FnMut(&[u8])>;

static SEEDS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(seeds);
thread_local!(static TARGET: RefCell<Target> = RefCell::new(target(&target_name())));

libfuzzer_sys::fuzz_target!(init: prepare(), |input: &[u8]| TARGET.with_borrow_mut(|target| target(input)));

// Changed bytes seldom leave valid SQL or XML, so half of the changes swap words for those of a seed.
libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], length: usize, most: usize, seed: u32| {
    let mut random = SmallRng::seed_from_u64(seed.into());
    if random.random() {
        return libfuzzer_sys::fuzzer_mutate(buffer, length, most);
    }
    let donor = SEEDS.choose(&mut random).unwrap();
    let (old, new) = (some_words(&buffer[..length], &mut random), some_words(donor, &mut random));
    let changed = [&buffer[..old.start], &donor[new], &buffer[old.end..length]].concat();
    let length = changed.len().min(most);
    buffer[..length].copy_from_slice(&changed[..length]);
    length
});

/// Up to three, with the character that follows each.
fn some_words(text: &[u8], random: &mut SmallRng) -> Range<usize> {
    let mut words = text.split_inclusive(|byte| b" (,<>\"".contains(byte)).map(<[u8]>::len);
    let skipped = random.random_range(0..=words.clone().count());
    let start = words.by_ref().take(skipped).sum();
    start..start + words.take(random.random_range(0..4)).sum::<usize>()
}

fn target_name() -> String {
    env::var("MYCAT_FUZZ_TARGET").expect("run scripts/fuzz")
}

fn seeds() -> Vec<Vec<u8>> {
    let cases = match &*target_name() {
        "sql" | "client" => statements(),
        "config" => rules(),
        _ => Vec::new(),
    };
    [targets::inputs(&target_name()), cases].concat()
}

fn prepare() {
    let corpus = env::var("MYCAT_FUZZ_CORPUS").expect("run scripts/fuzz");
    for (number, input) in SEEDS.iter().enumerate() {
        fs::write(format!("{corpus}/seed-{number}"), input).unwrap();
    }
    // The library panics on a bad public key, which `wire::dial` catches.
    let abort = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !info.location().is_some_and(|place| place.file().contains("/src/crypto/")) {
            abort(info);
        }
    }));
    TARGET.with(|_| ());
}

/// The SQL cases of the test suite.
fn statements() -> Vec<Vec<u8>> {
    let read = |file: std::io::Result<fs::DirEntry>| fs::read_to_string(file.unwrap().path()).unwrap();
    let text: String = fs::read_dir("tests/sql/cases").unwrap().map(read).collect();
    let without_title = |case: &str| case.lines().filter(|line| !line.starts_with("--")).collect::<String>();
    text.split("\n\n").map(|case| without_title(case).into_bytes()).collect()
}

/// The routing cases of the test suite.
fn rules() -> Vec<Vec<u8>> {
    let case = |dir: std::io::Result<fs::DirEntry>| {
        let read = |name| fs::read(dir.as_ref().unwrap().path().join(name)).unwrap_or_default();
        [b"7,-1,abc,2020-01-15,2020-01-15 10:00:00".to_vec(), read("rule.xml"), read("map.txt")]
            .join(&b"|#|"[..])
    };
    fs::read_dir("tests/routing").unwrap().map(case).collect()
}

fn target(name: &str) -> Target {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    match name {
        "config" => Box::new(files::config),
        "job" => Box::new(files::job),
        "records" => Box::new(records::check),
        "sql" => {
            let shop = sql::Shop::new();
            Box::new(move |input| sql::check(&shop, input))
        }
        "backend" => {
            let mock = runtime.block_on(backend::Mock::new());
            Box::new(move |input| runtime.block_on(mock.answer_with(input)))
        }
        "login" | "client" => {
            let (database, port, server) = runtime.block_on(start_proxy());
            runtime.spawn(server.run(std::future::pending()));
            let (setup, mut count) = (fs::read("tests/sql/setup.sql").unwrap(), 0);
            let is_login = name == "login";
            Box::new(move |input| {
                let _running = &database;
                if is_login {
                    return drop(runtime.block_on(client::log_in(port.number(), input)));
                }
                if count % SETUP_PERIOD == 0 {
                    runtime.block_on(client::command(port.number(), &setup));
                }
                count += 1;
                runtime.block_on(client::command(port.number(), input));
            })
        }
        _ => panic!("no such target: {name}"),
    }
}

/// The shop of the SQL cases, in this process, so that the fuzzer sees its coverage.
async fn start_proxy() -> (DatabaseServer, Port, Server) {
    let arguments = ["--max-statement-time=0.5", "--lock-wait-timeout=1", "--innodb-lock-wait-timeout=1"];
    let arguments = arguments.map(String::from).into();
    let options = Options { parent_dir: "/dev/shm".into(), arguments, ..Options::default() };
    let database =
        DatabaseServer::start(Installation::find(Flavour::MariaDb).unwrap(), options).await.unwrap();
    let (user, password) = (DatabaseServer::USER, database.password());
    let url = format!("mysql://{user}:{password}@127.0.0.1:{}", database.port());
    let databases: String = (1..=4).map(|number| format!("CREATE DATABASE db{number};")).collect();
    mysql_async::Conn::from_url(url).await.unwrap().query_drop(databases).await.unwrap();

    let (port, mut config) = (Port::reserve().unwrap(), Config::load(Path::new(sql::SHOP)).unwrap().config);
    let writer = &mut config.hosts[0].writers[0].endpoint;
    (writer.port, writer.password.0) = (database.port(), password.to_owned());
    (config.system.server_port, config.system.manager_port) = (port.number(), 0);
    config.system.passwordless_user = Some(config.users[0].clone());
    config.system.execute_timeout = std::time::Duration::from_secs(2);
    config.dir = "target/fuzz/conf".into();
    let server = Server::bind(config).await.unwrap();
    (database, port, server)
}
