use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, bail};

use crate::catalog::unlisted_table;
use crate::config::{Config, Schema, Shard, Table};

#[derive(clap::Args)]
pub struct Args {
    /// A logical table, as TABLE or SCHEMA.TABLE
    table: String,

    /// Values of its sharding column [default: the lines of standard input]
    #[arg(allow_negative_numbers = true)]
    keys: Vec<String>,
}

pub fn run(conf: &Path, args: Args) -> anyhow::Result<ExitCode> {
    let config = Config::load(conf)?.config;
    let router = Router::new(&config, &args.table)?;
    match router.print(&args.keys) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

struct Router<'c> {
    config: &'c Config,
    table: Arc<Table>,
}

impl<'c> Router<'c> {
    fn new(config: &'c Config, name: &str) -> anyhow::Result<Self> {
        let (schemas, name): (Vec<&Schema>, _) = match name.split_once('.') {
            Some((schema, table)) => (
                vec![config.schema(schema).with_context(|| format!("there is no schema `{schema}`"))?],
                table,
            ),
            None => (config.schemas.iter().map(|schema| &**schema).collect(), name),
        };
        let listed = |schema: &'c Schema| schema.tables.get(&name.to_lowercase());
        let owners: Vec<_> =
            schemas.iter().filter_map(|schema| Some((&schema.name, listed(schema)?))).collect();
        match (&owners[..], &schemas[..]) {
            ([(_, table)], _) => Ok(Self { config, table: Arc::clone(table) }),
            ([], [home @ Schema { default_node: Some(node), name: schema, .. }]) => {
                eprintln!(
                    "`{name}` is not listed in schema.xml, so it is on the default dataNode of {schema}"
                );
                Ok(Self { config, table: Arc::new(unlisted_table(home, name, Some(*node))) })
            }
            ([], _) => bail!("there is no table `{name}` in schema.xml"),
            _ => {
                let choices: Vec<_> = owners.iter().map(|(schema, _)| format!("{schema}.{name}")).collect();
                bail!("`{name}` is in several schemas; write {}", choices.join(" or "))
            }
        }
    }

    fn print(&self, keys: &[String]) -> io::Result<()> {
        let mut out = BufWriter::new(io::stdout().lock());
        if !keys.is_empty() {
            keys.iter().try_for_each(|key| self.print_key(key.as_bytes(), &mut out))?;
            return out.flush();
        }
        let (mut input, mut line) = (BufReader::new(io::stdin().lock()), Vec::new());
        let mut byte_order_mark = "\u{feff}".as_bytes();
        while input.read_until(b'\n', &mut line)? > 0 {
            let key = line.strip_prefix(std::mem::take(&mut byte_order_mark)).unwrap_or(&line);
            let key = key.strip_suffix(b"\n").unwrap_or(key);
            self.print_key(key.strip_suffix(b"\r").unwrap_or(key), &mut out)?;
            line.clear();
            // Someone may be waiting for this answer before they send the next key.
            if input.buffer().is_empty() {
                out.flush()?;
            }
        }
        out.flush()
    }

    fn print_key(&self, key: &[u8], out: &mut impl Write) -> io::Result<()> {
        out.write_all(key)?;
        match self.shards_of(key) {
            Ok(shards) => {
                let nodes: Vec<_> =
                    shards.iter().map(|shard| self.config.node(shard.node).name.as_str()).collect();
                writeln!(out, "\t{}\t{}", nodes.join(","), self.table.name_on(&shards[0]))
            }
            Err(reason) => writeln!(out, "\t-\t{reason}"),
        }
    }

    fn shards_of(&self, key: &[u8]) -> Result<&[Shard], String> {
        self.config.locate(&self.table, str::from_utf8(key).map_err(|_| "the key is not UTF-8")?)
    }
}
