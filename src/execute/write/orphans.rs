//! A child row that is placed by lookup outlives its parent, or its parent's `parentKey`. When another row
//! takes that value, the child must move to it, or a join on the shards would miss it.

use std::collections::HashSet;
use std::sync::Arc;

use super::super::{Collected, Executor, Flavour, Job};
use super::VALUES_PER_QUERY;
use super::parts::Tally;
use crate::backend::{Connection, Setup};
use crate::catalog::{ColumnInfo, TableInfo};
use crate::config::{HostId, Isolation};
use crate::plan::{Hole, as_stored};
use crate::sql::literal::quote_name;
use crate::transaction::Use;
use crate::wire::{ErrorKind, Result};

/// What a statement has written to a column that children refer to.
pub struct ParentKeys {
    pub column: usize,
    /// As literals; `None` if only the server knows them.
    pub values: Option<Vec<Vec<u8>>>,
}

/// A child table, with its own column and its parent's.
pub(super) struct Follower {
    pub table: Arc<TableInfo>,
    pub join_key: String,
    pub parent_key: String,
}

impl Executor {
    /// Those that have been created.
    pub(super) async fn followers(&self, parent: &TableInfo) -> Result<Vec<Follower>> {
        let mut followers = Vec::new();
        for (child, join_key, parent_key) in parent.followers() {
            match self.engine.catalog.table(&parent.schema, &child.name, &self.engine.backends).await {
                Err(error) if error.is(ErrorKind::ER_NO_SUCH_TABLE) => {}
                table => followers.push(Follower {
                    table: table?,
                    join_key: join_key.to_owned(),
                    parent_key: parent_key.to_owned(),
                }),
            }
        }
        Ok(followers)
    }

    pub(super) async fn adopt_orphans(
        &mut self,
        job: Job<'_>,
        parent: &TableInfo,
        keys: ParentKeys,
        tally: &mut Tally<'_>,
    ) -> Result<()> {
        let column = &parent.columns[keys.column];
        let lists: Vec<Option<Vec<u8>>> = match keys.values {
            _ if job.mode.explains => Vec::new(),
            Some(values) => {
                values.chunks(VALUES_PER_QUERY).map(|chunk| Some(stored_list(job, column, chunk))).collect()
            }
            None => vec![None],
        };
        for child in self.followers(parent).await? {
            // Columns of different types are never joined on the shards.
            let is_joined = parent.column(&child.parent_key) == Some(keys.column)
                && (child.table.column(&child.join_key))
                    .is_some_and(|own| child.table.columns[own].compares_like(column));
            for list in lists.iter().filter(|_| is_joined) {
                for (shard, orphans) in self.find_orphans(parent, &child, list.as_deref()).await? {
                    self.move_to_parents(parent, &child, shard, &orphans, tally).await?;
                }
            }
        }
        Ok(())
    }

    /// By shard, the values of `list` that its children have and its parents lack.
    async fn find_orphans(
        &mut self,
        parent: &TableInfo,
        child: &Follower,
        list: Option<&[u8]>,
    ) -> Result<Vec<(usize, Vec<Vec<u8>>)>> {
        let charset = self.state.variables.dialect.charset;
        let (join_key, parent_key) = (quote_name(&child.join_key), quote_name(&child.parent_key));
        let query = |shard: usize| {
            let head = format!(
                "SELECT DISTINCT c.{join_key} FROM {} c LEFT JOIN {} p ON p.{parent_key} = c.{join_key} \
                WHERE p.{parent_key} IS NULL AND c.{join_key} ",
                child.table.shards[shard].qualified, parent.shards[shard].qualified
            );
            let test = list.map_or_else(|| b"IS NOT NULL".to_vec(), |list| [b"IN (", list, b")"].concat());
            [&charset.encode(&head)[..], &test].concat()
        };
        let mut shards: Vec<usize> = (0..parent.shards.len()).collect();
        shards.sort_by_key(|&shard| parent.shards[shard].host);
        let mut found = Vec::new();
        for shards in shards.chunk_by(|&a, &b| parent.shards[a].host == parent.shards[b].host) {
            let queries: Vec<Vec<u8>> = shards.iter().copied().map(query).collect();
            let results = self.read_latest(parent.shards[shards[0]].host, &queries).await?;
            for (&shard, result) in shards.iter().zip(results).filter(|(_, it)| !it.rows.is_empty()) {
                let spellings = self.spellings(&result.columns)?;
                found.push((
                    shard,
                    result.rows.iter().flat_map(|row| self.literals(&spellings, row)).collect(),
                ));
            }
        }
        Ok(found)
    }

    /// Reads the newest rows, this transaction's too. A locking read would, but its gap locks would have
    /// transactions that each add a parent and its children deadlock. So it is a dirty read on another connection.
    async fn read_latest(&mut self, host: HostId, queries: &[Vec<u8>]) -> Result<Vec<Collected>> {
        let Self { engine, state, links } = self;
        let setup = state.setup(engine, host, Flavour::RAW);
        let settings = Arc::new(setup.settings.with([
            state.variables.info.isolation_setting(Isolation::ReadUncommitted),
            ("lock_wait_timeout".to_owned(), Some("1".to_owned())),
        ]));
        let (dirty, pool) =
            (Setup { settings: &settings, ..setup }, &engine.backends.host(host).writer().staging);
        if let Ok(mut lease) = pool.lend_arranged(&dirty).await
            && let Ok(results) = read_all(&mut lease, queries, "").await
        {
            return Ok(results);
        }
        // That connection can queue behind an ALTER TABLE that waits for this very transaction.
        let link = links.open(host, &setup, Use::Lock).await?;
        read_all(links.connection(link), queries, " LOCK IN SHARE MODE").await
    }

    async fn move_to_parents(
        &mut self,
        parent: &TableInfo,
        child: &Follower,
        from: usize,
        orphans: &[Vec<u8>],
        tally: &mut Tally<'_>,
    ) -> Result<()> {
        let values: Vec<&[u8]> = orphans.iter().map(Vec::as_slice).collect();
        let (homes, mut movable) =
            (self.shards_holding(parent, &child.parent_key, &values).await?, HashSet::new());
        for (value, home) in values.into_iter().zip(homes) {
            if let Some(home) = home.filter(|&home| home != from) {
                let filter = self.children_filter(child, value);
                self.move_rows(&child.table, &filter, [from, home], &mut movable, tally).await?;
            }
        }
        Ok(())
    }

    /// The WHERE clause for the children of these values.
    pub(super) fn children_filter(&self, child: &Follower, list: &[u8]) -> Vec<u8> {
        let head = format!(" WHERE {} IN (", quote_name(&child.join_key));
        [&self.state.variables.dialect.charset.encode(&head)[..], list, b")"].concat()
    }
}

async fn read_all(connection: &mut Connection, queries: &[Vec<u8>], lock: &str) -> Result<Vec<Collected>> {
    queries.iter().for_each(|query| connection.send([query, lock.as_bytes()].concat()));
    let mut results = Vec::new();
    for _ in queries {
        results.push(Collected::read(connection).await?.0);
    }
    Ok(results)
}

/// The values as the column has stored them, which may have rounded or cut them.
fn stored_list(job: Job<'_>, column: &ColumnInfo, values: &[Vec<u8>]) -> Vec<u8> {
    let (stored, mut list) = (as_stored(Hole::Slot(0).into(), column), Vec::new());
    for value in values {
        list.extend((!list.is_empty()).then_some(b','));
        let digits = value.strip_prefix(b"'").and_then(|rest| rest.strip_suffix(b"'")).unwrap_or(value);
        let is_whole = column.kind.is_number() && !digits.is_empty() && digits.iter().all(u8::is_ascii_digit);
        match &stored {
            _ if is_whole => list.extend_from_slice(digits),
            Some(stored) => stored.render(job.source, &mut list, |_, sql| sql.extend_from_slice(value)),
            None => list.extend_from_slice(value),
        }
    }
    list
}
