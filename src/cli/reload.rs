use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, bail};
use mysql_async::prelude::Queryable;

use crate::service::{self, ControlSocket, Home, PidFile};
use crate::wire::SqlError;

pub fn run(conf: &Path) -> anyhow::Result<ExitCode> {
    let home = Home::of(conf)?;
    if PidFile::holder(&home)?.is_none() {
        bail!("not running for {}", conf.display());
    }
    service::runtime()?.block_on(async {
        let mut manager = manager(&home).await?;
        if let Err(error) = manager.query_drop("reload @@config_all").await {
            bail!("{}", SqlError::from(error).text());
        }
        manager.query_map("show warnings", |(_, _, line): (String, u16, String)| eprintln!("{line}")).await?;
        eprintln!("mycat-rs reloaded");
        Ok(ExitCode::SUCCESS)
    })
}

pub async fn manager(home: &Home) -> anyhow::Result<mysql_async::Conn> {
    ControlSocket::connect(home)
        .await
        .with_context(|| format!("cannot reach {}", home.file("sock").display()))
}
