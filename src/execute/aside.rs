//! The proxy's own small statements on the session's connections, outside its transaction.

use super::listing::{TextRow, text_row};
use super::{Collected, Executor, Flavour};
use crate::catalog::PhysicalTable;
use crate::config::HostId;
use crate::sql::Charset;
use crate::transaction::Use;
use crate::wire::{ErrorKind, Result, SqlError};

pub fn is_unreachable(error: &SqlError) -> bool {
    error.is(ErrorKind::ER_CONNECT_TO_FOREIGN_DATA_SOURCE)
}

impl Executor {
    /// The character set in which the client gets text.
    pub fn results_charset(&self) -> Charset {
        let name = self.state.variables.get("character_set_results").unwrap_or_default();
        Charset::named(name.trim_matches('\'')).unwrap_or(Charset::UTF8)
    }

    /// The result as the client would get it.
    pub async fn ask(&mut self, host: HostId, sql: &str) -> Result<Collected> {
        let sql = self.state.variables.dialect.charset.encode(sql);
        self.ask_as(host, &sql, Flavour::default()).await
    }

    /// For results that hold only numbers and the server's own text, which is UTF-8.
    pub async fn ask_texts(&mut self, host: HostId, sql: &str) -> Result<Vec<TextRow>> {
        let sql = self.state.variables.dialect.charset.encode(sql);
        let result = self.ask_as(host, &sql, Flavour::RAW).await?;
        Ok(result.rows.iter().map(|row| text_row(row, Charset::UTF8)).collect())
    }

    pub async fn ask_as(&mut self, host: HostId, sql: &[u8], flavour: Flavour) -> Result<Collected> {
        let Self { engine, state, links, .. } = self;
        let link = links.open(host, &state.setup(engine, host, flavour), Use::Aside).await?;
        links.connection(link).send(sql);
        let outcome = Collected::read(links.connection(link)).await;
        links.release().await;
        outcome.map(|(result, _)| result)
    }

    /// Asks the first of these shards that can be reached, and tells which it was.
    pub async fn ask_any<'s>(
        &mut self,
        shards: &'s [PhysicalTable],
        sql: impl Fn(&PhysicalTable) -> String,
    ) -> Result<(Collected, &'s PhysicalTable)> {
        let mut candidates: Vec<&PhysicalTable> = shards.iter().collect();
        candidates.sort_by_key(|shard| !self.engine.backends.host(shard.host).is_up());
        loop {
            let shard = candidates[0];
            candidates.retain(|other| other.host != shard.host);
            match self.ask(shard.host, &sql(shard)).await {
                Err(error) if is_unreachable(&error) && !candidates.is_empty() => {}
                outcome => return outcome.map(|result| (result, shard)),
            }
        }
    }
}
