//! An upsert that assigns the sharding column. Its rows go one by one, and each that was updated then moves.

use std::borrow::Cow;
use std::collections::HashSet;

use super::super::{Collected, Executor, Flavour};
use super::parts::{Part, Tally};
use crate::catalog::TableInfo;
use crate::plan::NEW_KEY_VARIABLE;
use crate::transaction::Use;
use crate::wire::{Result, SqlError};

/// What a server reports for a row that an upsert changed.
const UPDATED: u64 = 2;

impl Executor {
    /// `rows` has a part for each row, with its shard.
    pub(super) async fn upsert_and_move(
        &mut self,
        table: &TableInfo,
        rows: impl Iterator<Item = (Part, usize)>,
        tally: &mut Tally<'_>,
    ) -> Result<()> {
        let (column, mut movable) = (table.placing_column().expect("it is assigned"), HashSet::new());
        for (part, shard) in rows {
            let before = tally.affected;
            let outcome = self.write_parts(vec![part], tally).await;
            if outcome.is_ok() && tally.affected != before + UPDATED {
                continue;
            }
            let key = self.take_new_key(table, shard).await;
            let key = outcome.and(key)?;
            let destination = self.destinations(table, &mut [Cow::Borrowed(&key)]).await?[0].shard;
            if destination != shard {
                let condition = self.same_value(&table.columns[column], &key, true);
                self.relocate(table, &condition, true, &[shard], destination, &mut movable, tally).await?;
            }
        }
        Ok(())
    }

    /// The key as the row stored it. The variable is cleared, since the connection will serve other sessions.
    async fn take_new_key(&mut self, table: &TableInfo, shard: usize) -> Result<Vec<u8>> {
        let (Self { engine, state, links }, host) = (&mut *self, table.shards[shard].host);
        let setup = state.setup(engine, host, Flavour::RAW);
        let link = links.open(host, &setup, Use::Write).await?;
        let connection = links.connection(link);
        connection.send(format!("SELECT {NEW_KEY_VARIABLE}"));
        let (key, _) = Collected::read(connection).await?;
        connection.execute(&format!("SET {NEW_KEY_VARIABLE} = NULL")).await?;
        let row = key.rows.first().ok_or_else(SqlError::malformed)?;
        Ok(self.literals(&self.spellings(&key.columns)?, row).remove(0))
    }
}
