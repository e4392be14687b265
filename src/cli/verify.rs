use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::anyhow;
use indicatif::HumanCount;

use super::moving::{in_proxy, load, plain, refuse_proxies};
use crate::config::Config;
use crate::execute::Engine;
use crate::layout::presence::MoverLocks;
use crate::reshard::{Audit, Progress, Snapshot};
use crate::service::{self, Home, PidFile};
use crate::wire::Result;

#[derive(clap::Args)]
pub struct Args {
    /// Move the misplaced rows to where the rules put them
    #[arg(long)]
    fix: bool,
}

pub fn run(conf: &Path, args: Args) -> anyhow::Result<ExitCode> {
    let (config, home) = (load(conf)?, Home::of(conf)?);
    let is_sound = service::runtime()?.block_on(verify(config, &home, args.fix))?;
    Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn verify(config: Config, home: &Home, fixes: bool) -> anyhow::Result<bool> {
    let engine = Engine::first(config).load_full();
    // A closed pipe only means that nobody reads on.
    let list = |line: String| drop(writeln!(std::io::stdout(), "{line}"));
    let mut audit = Audit::run(&engine.config, &engine.backends, &list).await.map_err(plain)?;
    let (rows, misplaced, others) = (HumanCount(audit.rows), audit.misplaced, audit.other_faults);
    eprintln!(
        "tables: {}, sharded rows: {rows}, misplaced: {}, other faults: {others}",
        audit.tables(),
        HumanCount(misplaced)
    );
    if misplaced == 0 || !fixes {
        return Ok(misplaced + others == 0);
    }
    let (is_online, mut last) = (PidFile::holder(home)?.is_some(), Snapshot::default());
    audit.refuse_obstacles(is_online).await.map_err(plain)?;
    if is_online {
        let is_over = |snapshot| {
            last = snapshot;
            Ok(last.outcome.is_some())
        };
        in_proxy(home, "reshard @@fix", is_over).await?;
    } else {
        let progress = Progress::new(None);
        let outcome =
            fix_here(&engine, &mut audit, &progress).await.map_err(|error| error.text().into_owned());
        last = Snapshot { outcome: Some(outcome), ..progress.snapshot() };
    }
    last.notes.iter().for_each(|note| eprintln!("{note}"));
    eprintln!("rows moved: {}", HumanCount(last.moved));
    last.outcome.transpose().map_err(|error| anyhow!(error))?;
    Ok(others == 0)
}

async fn fix_here(engine: &Engine, audit: &mut Audit, progress: &Progress) -> Result<()> {
    let locks = MoverLocks::take(&engine.config).await?;
    let engine = std::sync::Arc::new(engine.successor(audit.layout.cluster.config.clone()));
    let work = async {
        refuse_proxies(&engine.config).await?;
        audit.fix(engine.clone(), progress).await
    };
    let outcome = engine.coordinator.recovering(work).await;
    locks.release().await;
    outcome
}
