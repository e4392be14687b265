//! `_mycat_rs_sequences`, where proxies agree on who has which ids of an AUTO_INCREMENT column.
//!
//! A reset deletes the row, and its successor has another `generation`. `holder` is NULL before the first
//! reservation, then the one proxy that has reserved, or 0 once several have.

use std::ops::Range;
use std::time::Duration;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, TxOpts, Value};

use super::failure;
use crate::backend::{Backends, grantee};
use crate::config::NodeId;
use crate::wire::{ErrorKind, Result, SqlError};

/// How long a proxy uses its block before it checks that the counter has not been reset.
pub(super) const TRUST: Duration = Duration::from_millis(500);

const FORMAT: u32 = 1;

const CREATE: &str = "CREATE TABLE IF NOT EXISTS _mycat_rs_sequences (name VARBINARY(255) PRIMARY KEY, \
    format INT UNSIGNED NOT NULL, generation BIGINT UNSIGNED NOT NULL, holder BIGINT UNSIGNED, \
    next_id BIGINT UNSIGNED NOT NULL) ENGINE=InnoDB";

/// The row of one table.
pub(super) struct Row<'a> {
    backends: &'a Backends,
    node: NodeId,
    /// As an SQL literal.
    name: String,
    holder: u64,
}

impl<'a> Row<'a> {
    pub fn new(backends: &'a Backends, node: NodeId, table: &str, holder: u64) -> Self {
        Self { backends, node, name: Value::from(table.to_lowercase()).as_sql(false), holder }
    }

    /// Creates the row if need be. It waits for a reset that is under way.
    pub async fn generation(&self) -> Result<u64> {
        let name = &self.name;
        let read =
            format!("SELECT format, generation FROM _mycat_rs_sequences WHERE name = {name} FOR UPDATE");
        let mut connection = self.backends.control(self.node).await?;
        loop {
            match connection.query_first::<(u32, u64), _>(&read).await.map_err(SqlError::from) {
                Ok(Some((FORMAT, generation))) => return Ok(generation),
                Ok(Some((format, _))) => {
                    let cause =
                        format!("_mycat_rs_sequences has format {format}, and this mycat-rs knows {FORMAT}");
                    return Err(failure(format!("{cause}; upgrade it")));
                }
                Ok(None) => {
                    let generation = rand::random::<u64>() | 1;
                    let insert = format!(
                        "INSERT INTO _mycat_rs_sequences VALUES ({name}, {FORMAT}, {generation}, NULL, 1) \
                         ON DUPLICATE KEY UPDATE name = name"
                    );
                    match connection.query_drop(insert).await.map_err(SqlError::from) {
                        Err(error) if !error.is(ErrorKind::ER_LOCK_DEADLOCK) => return Err(error),
                        _ => {}
                    }
                }
                Err(error) if error.is(ErrorKind::ER_NO_SUCH_TABLE) => create(&mut connection).await?,
                Err(error) => return Err(error),
            }
        }
    }

    /// `size` ids from `floor` or higher; `None` if the row is no longer of this generation.
    pub async fn reserve(&self, generation: u64, floor: u64, size: u64) -> Result<Option<Range<u64>>> {
        let Self { name, holder, .. } = self;
        let update = format!(
            "UPDATE _mycat_rs_sequences SET holder = IF(holder <> {holder}, 0, {holder}), \
             next_id = LAST_INSERT_ID(CAST(GREATEST(next_id, {floor}) + {size} AS UNSIGNED)) \
             WHERE name = {name} AND generation = {generation}"
        );
        let mut connection = self.backends.control(self.node).await?;
        connection.query_drop(update).await?;
        let end = connection.last_insert_id().filter(|_| connection.affected_rows() == 1);
        Ok(end.map(|end| end - size..end))
    }

    /// If another proxy may hold a block, or ids are `in_flight`, the row stays locked until those
    /// blocks are no longer trusted and their ids have reached the shards.
    pub async fn delete(&self, in_flight: bool) -> Result<()> {
        let Self { name, holder, .. } = self;
        let row = format!("FROM _mycat_rs_sequences WHERE name = {name} AND format = {FORMAT}");
        let mut connection = self.backends.control(self.node).await?;
        let mut transaction = connection.start_transaction(TxOpts::new()).await?;
        let read = transaction.query_first(format!("SELECT holder <> {holder} {row} FOR UPDATE")).await;
        let is_shared: Option<Option<bool>> = match read.map_err(SqlError::from) {
            Err(error) if error.is(ErrorKind::ER_NO_SUCH_TABLE) => None,
            other => other?,
        };
        if let Some(is_shared) = is_shared {
            if in_flight || is_shared == Some(true) {
                tokio::time::sleep(2 * TRUST).await;
            }
            transaction.query_drop(format!("DELETE {row}")).await?;
        }
        Ok(transaction.commit().await?)
    }
}

async fn create(connection: &mut Conn) -> Result<()> {
    match connection.query_drop(CREATE).await.map_err(SqlError::from) {
        Err(error) if error.is(ErrorKind::ER_TABLEACCESS_DENIED_ERROR) => {
            let database: String = connection.query_first("SELECT DATABASE()").await?.unwrap_or_default();
            let account = grantee(connection).await?;
            Err(failure(format!(
                "AUTO_INCREMENT across shards needs the table _mycat_rs_sequences; on the backend, \
                 run GRANT CREATE ON `{database}`.* TO {account}"
            )))
        }
        other => other,
    }
}
