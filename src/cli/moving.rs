//! What `reshard` and `verify` share.

use std::path::Path;
use std::time::Duration;

use anyhow::anyhow;
use mysql_async::prelude::Queryable;

use crate::config::Config;
use crate::layout::failure;
use crate::layout::presence::proxies;
use crate::reshard::Snapshot;
use crate::service::{self, Home};
use crate::wire::{Result, SqlError};

pub const REFRESH: Duration = Duration::from_millis(20);

pub fn load(conf: &Path) -> anyhow::Result<Config> {
    service::raise_descriptor_limit();
    Ok(super::console::load(conf)?.config)
}

/// Without the error's code.
pub fn plain(error: SqlError) -> anyhow::Error {
    anyhow!("{}", error.text())
}

/// Gives the running proxy a command, and watches the run until `is_over` says so.
pub async fn in_proxy(
    home: &Home,
    start: &str,
    mut is_over: impl FnMut(Snapshot) -> anyhow::Result<bool>,
) -> anyhow::Result<()> {
    let mut manager = super::reload::manager(home).await?;
    let lost = |error| match error {
        mysql_async::Error::Server(error) => anyhow!(error.message),
        _ => {
            anyhow!("the proxy has stopped; no row is lost, and running the command again goes on from here")
        }
    };
    let number: u64 = manager.query_first(start).await.map_err(lost)?.unwrap_or_default();
    loop {
        let state: Option<String> =
            manager.query_first(format!("reshard @@watch {number}")).await.map_err(lost)?;
        if is_over(serde_json::from_str(&state.unwrap_or_default())?)? {
            return Ok(());
        }
        tokio::time::sleep(REFRESH).await;
    }
}

pub async fn refuse_proxies(config: &Config) -> Result<()> {
    match proxies(config).await? {
        0 => Ok(()),
        _ => Err(failure(
            "a proxy serves these databases from another folder or machine; stop it, or run the command there",
        )),
    }
}
