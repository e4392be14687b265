use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use anyhow::{bail, ensure};
use indicatif::HumanCount;

use super::moving::{REFRESH, in_proxy, load, plain, refuse_proxies};
use crate::backend::Backends;
use crate::config::Config;
use crate::execute::Engine;
use crate::layout::presence::MoverLocks;
use crate::layout::{Entry, Layout};
use crate::reshard::{Mover, Plan, Progress, Snapshot};
use crate::service::{self, Home, PidFile};
use crate::transfer::copy::Progress as Bar;
use crate::wire::Result;

const NOTHING_TO_MOVE: &str = "no row has to move; `mycat-rs reload` or a start puts the files in force";

#[derive(clap::Args)]
pub struct Args {
    /// Only show what would move, and what stands in the way
    #[arg(long)]
    dry_run: bool,
    /// Do not ask before starting
    #[arg(long, short)]
    yes: bool,
    /// Move at most this many rows a second
    #[arg(long, value_name = "ROWS", value_parser = clap::value_parser!(u64).range(1..))]
    rate: Option<u64>,
    /// Move nothing, and record the files' layout as the one in force: for rows that were moved by other means
    #[arg(long, conflicts_with_all = ["dry_run", "rate"])]
    adopt: bool,
}

pub fn run(conf: &Path, args: Args) -> anyhow::Result<ExitCode> {
    let (config, home) = (Arc::new(load(conf)?), Home::of(conf)?);
    let is_online = PidFile::holder(&home)?.is_some();
    service::runtime()?.block_on(async {
        let backends = Arc::new(Backends::new(&config));
        if args.adopt {
            ensure!(!is_online, "--adopt needs the proxy stopped; run `mycat-rs stop` first");
            ensure!(
                args.yes || agrees("Take the files' word for where every row is?")?,
                "nothing has changed"
            );
            return adopt(&config, &backends).await.map_err(plain);
        }
        if args.dry_run || !args.yes {
            let unhurried = Progress::new(None);
            unhurried.has_clients.store(is_online, Ordering::Relaxed);
            let plan = Plan::make(&config, &backends, &unhurried).await.map_err(plain)?;
            write!(std::io::stdout(), "{}", plan.outlook.text)?;
            plan.refuse_obstacles().map_err(plain)?;
            if plan.is_empty() {
                eprintln!("{NOTHING_TO_MOVE}");
            }
            if args.dry_run || plan.is_empty() {
                return Ok(());
            }
            let question = format!("Move {} rows?", HumanCount(plan.outlook.moving_rows));
            ensure!(agrees(&question)?, "nothing has changed; answer yes, or pass --yes");
        }
        let mut display =
            Display { shows_plan: args.yes, bar: None, notes: 0, moved: 0, began: Instant::now() };
        match is_online {
            true => {
                let start = format!("reshard @@start {}", args.rate.unwrap_or(0));
                in_proxy(&home, &start, |snapshot| display.show(snapshot)).await
            }
            false => here(&config, &backends, args.rate, display).await,
        }
    })?;
    Ok(ExitCode::SUCCESS)
}

fn agrees(question: &str) -> std::io::Result<bool> {
    eprint!("{question} [y/N] ");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

async fn here(
    config: &Arc<Config>,
    backends: &Arc<Backends>,
    rate: Option<u64>,
    mut display: Display,
) -> anyhow::Result<()> {
    let progress = Progress::new(rate);
    let work = async {
        let outcome = without_proxy(config, backends, &progress).await;
        progress
            .update(|snapshot| snapshot.outcome = Some(outcome.map_err(|error| error.text().into_owned())));
    };
    let watch = async {
        while !display.show(progress.snapshot())? {
            tokio::time::sleep(REFRESH).await;
        }
        Ok(())
    };
    tokio::join!(work, watch).1
}

async fn without_proxy(config: &Arc<Config>, backends: &Arc<Backends>, progress: &Progress) -> Result<()> {
    let _locks = MoverLocks::take(config).await?;
    // An earlier run may have left a batch half committed, on a node that only the record names.
    let whole = Layout::open(config, backends).await?.cluster.config;
    refuse_proxies(&whole).await?;
    let engine = Engine::first((*whole).clone()).load_full();
    let carry_out = async |mut plan: Plan| {
        plan.begin().await?;
        refuse_proxies(&whole).await?;
        plan.move_rows(&mut Mover::new(engine.clone(), progress)).await?;
        plan.fill_copies(progress).await?;
        plan.remove_changelogs().await?;
        plan.finish().await?;
        plan.clean_up().await
    };
    engine.coordinator.recovering(Plan::each(config, backends, progress, carry_out)).await
}

async fn adopt(config: &Config, backends: &Arc<Backends>) -> Result<()> {
    let mut layout = Layout::afresh(config, backends).await?;
    layout.require_every_host()?;
    refuse_proxies(config).await?;
    for index in 0..layout.cases.len() {
        layout.enter(index, Entry::settled(layout.cases[index].placing.clone(), false));
    }
    layout.enter_default_nodes();
    layout.save().await?;
    eprintln!("the files' layout is in force; run `mycat-rs verify` to check the rows");
    Ok(())
}

struct Display {
    shows_plan: bool,
    bar: Option<Bar>,
    /// How many notes and rows have been shown.
    notes: usize,
    moved: u64,
    began: Instant,
}

impl Display {
    /// Returns whether the run has succeeded.
    fn show(&mut self, snapshot: Snapshot) -> anyhow::Result<bool> {
        let Snapshot { plan, moved, notes, outcome } = snapshot;
        if let (None, Some((text, rows))) = (&self.bar, &plan) {
            // A closed pipe is no reason to stop moving rows.
            let _ = write!(std::io::stdout(), "{}", if self.shows_plan { text } else { "" });
            self.bar = Some(Bar::start("moving", Some(*rows), 0, true));
        }
        let mut notes = notes[std::mem::replace(&mut self.notes, notes.len())..].iter();
        if let Some(bar) = &self.bar {
            bar.advance(moved - std::mem::replace(&mut self.moved, moved));
            notes.by_ref().for_each(|note| bar.note(note));
        }
        notes.for_each(|note| eprintln!("{note}"));
        let Some(outcome) = outcome else { return Ok(false) };
        self.bar = None;
        match (outcome, plan) {
            (Err(error), _) => bail!("{error}"),
            (Ok(()), Some((text, _))) if text.is_empty() => eprintln!("{NOTHING_TO_MOVE}"),
            (Ok(()), _) => {
                let seconds = self.began.elapsed().as_secs_f64();
                eprintln!("moved {} rows in {seconds:.1} s; the new layout is in force", HumanCount(moved));
            }
        }
        Ok(true)
    }
}
