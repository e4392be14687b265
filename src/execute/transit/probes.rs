//! Asks a shard of a moving table which of some conditions its rows meet, without locking any gap.

use std::collections::{BTreeMap, HashSet};

use crate::backend::Connection;
use crate::catalog::{ColumnKind, ShardKey, TableInfo};
use crate::config::Isolation;
use crate::execute::{Executor, Flavour};
use crate::sql::literal::{Literal, quote_name};
use crate::transaction::Use;
use crate::wire::{Result, SqlError};

const PROBES_PER_QUERY: usize = 200;

type Met<'c> = HashSet<&'c [u8]>;

/// By shard, conditions, each with the number of the new row on whose behalf it is asked.
#[derive(Default)]
pub(in crate::execute) struct Probes<'c>(BTreeMap<usize, Vec<(&'c [u8], usize)>>);

impl<'c> Probes<'c> {
    pub fn ask(&mut self, shard: usize, condition: &'c [u8], row: usize) {
        self.0.entry(shard).or_default().push((condition, row));
    }
}

impl Executor {
    /// The condition for the rows whose column holds what it would store for `value`, which is a literal.
    pub(in crate::execute) fn stores(&self, table: &TableInfo, column: usize, value: &[u8]) -> Vec<u8> {
        let (info, dialect) = (&table.columns[column], &self.state.variables.dialect);
        let stored = match (Literal::read(value, dialect), info.kind) {
            (Some(literal), ColumnKind::Integer { .. } | ColumnKind::Decimal { .. }) => {
                ShardKey::stored_digits(info, &literal).map(String::into_bytes)
            }
            (Some(Literal::Number { .. }), ColumnKind::Text { .. } | ColumnKind::Binary) => {
                Some([b"CONCAT(", value, b")"].concat())
            }
            _ => None,
        };
        let default = || match &info.default {
            Some(_) => dialect.charset.encode(&format!("DEFAULT({})", quote_name(&info.name))).into_owned(),
            None if info.is_nullable => b"NULL".to_vec(),
            None => b"''".to_vec(),
        };
        let stored = stored.or_else(|| value.eq_ignore_ascii_case(b"default").then(default));
        self.same_value(info, stored.as_deref().unwrap_or(value), false)
    }

    /// The probes that are met, and stay so until this transaction ends: each as its row, shard and condition.
    pub(in crate::execute) async fn held<'c>(
        &mut self,
        table: &TableInfo,
        probes: Probes<'c>,
        is_exclusive: bool,
    ) -> Result<Vec<(usize, usize, &'c [u8])>> {
        let mut found = Vec::new();
        for (shard, asked) in probes.0 {
            let conditions: Vec<&[u8]> = asked.iter().map(|(condition, _)| *condition).collect();
            let (mut held, vanished) = self.locked(table, shard, &conditions, is_exclusive).await?;
            // A key that others still see was deleted by this very transaction, and they wait for it here.
            if !table.config.is_scattered {
                held.extend(self.committed(table, shard, &vanished).await?);
            }
            let met = asked.into_iter().filter(|(condition, _)| held.contains(condition));
            found.extend(met.map(|(condition, row)| (row, shard, condition)));
        }
        Ok(found)
    }

    /// Locks a row for each condition that a committed one meets. Returns those conditions, and the ones
    /// whose row was gone by then.
    pub(in crate::execute) async fn locked<'c>(
        &mut self,
        table: &TableInfo,
        shard: usize,
        conditions: &[&'c [u8]],
        is_exclusive: bool,
    ) -> Result<(Met<'c>, Vec<&'c [u8]>)> {
        // Locking a row that is absent would lock a gap.
        let committed = self.committed(table, shard, conditions).await?;
        let mut seen: Vec<&[u8]> =
            conditions.iter().copied().filter(|each| committed.contains(each)).collect();
        if seen.is_empty() {
            return Ok((Met::new(), seen));
        }
        let lock = if is_exclusive { " FOR UPDATE" } else { " LOCK IN SHARE MODE" };
        let (queries, host) = (self.probe_queries(table, shard, &seen, lock), table.shards[shard].host);
        let Self { engine, state, links } = self;
        let link = links.open(host, &state.setup(engine, host, Flavour::default()), Use::Lock).await?;
        let locked = met(links.connection(link), queries, &seen).await?;
        seen.retain(|condition| !locked.contains(condition));
        Ok((locked, seen))
    }

    /// The conditions that a row meets now, whatever this session's transaction sees.
    pub(super) async fn committed<'c>(
        &self,
        table: &TableInfo,
        shard: usize,
        conditions: &[&'c [u8]],
    ) -> Result<Met<'c>> {
        if conditions.is_empty() {
            return Ok(Met::new());
        }
        let host = table.shards[shard].host;
        let setup = self.state.setup(&self.engine, host, Flavour::default());
        let mut connection =
            self.engine.backends.host(host).serving().await?.staging.lend_arranged(&setup).await?;
        let mut found = Met::new();
        let queries = self.probe_queries(table, shard, conditions, "");
        for (query, conditions) in queries.into_iter().zip(conditions.chunks(PROBES_PER_QUERY)) {
            if self.state.variables.isolation == Isolation::ReadUncommitted {
                connection.send_quietly("SET TRANSACTION ISOLATION LEVEL READ COMMITTED");
            }
            found.extend(met(&mut connection, vec![query], conditions).await?);
        }
        Ok(found)
    }

    /// Queries whose one row has a cell for each condition, which is NULL if no row meets it.
    fn probe_queries(
        &self,
        table: &TableInfo,
        shard: usize,
        conditions: &[&[u8]],
        lock: &str,
    ) -> Vec<Vec<u8>> {
        let head = format!("(SELECT 1 FROM {} WHERE ", table.shards[shard].qualified);
        let head = self.state.variables.dialect.charset.encode(&head);
        let probe =
            |condition: &&[u8]| [&head[..], condition, b" LIMIT 1", lock.as_bytes(), b") AS k"].concat();
        let query = |conditions: &[&[u8]]| {
            [b"SELECT ", &conditions.iter().map(probe).collect::<Vec<_>>().join(&b","[..])[..], b" LIMIT 1"]
                .concat()
        };
        conditions.chunks(PROBES_PER_QUERY).map(query).collect()
    }
}

async fn met<'c>(
    connection: &mut Connection,
    queries: Vec<Vec<u8>>,
    conditions: &[&'c [u8]],
) -> Result<Met<'c>> {
    let mut cells = Vec::new();
    for query in queries {
        connection.send(query);
        cells.extend(connection.rows().await?.pop().ok_or_else(SqlError::malformed)?);
    }
    Ok(conditions.iter().zip(cells).filter_map(|(condition, cell)| cell.and(Some(*condition))).collect())
}
