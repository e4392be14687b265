//! Unique keys while a reshard scatters a table's rows.
//!
//! A row's rivals are those that the new layout would put in its shard, and that equal it in a unique key.
//! Until they have moved, the row must meet them somewhere for a server to notice.

use std::borrow::Cow;
use std::collections::HashSet;

use super::super::transit::Probes;
use super::super::{Executor, Job};
use super::keys::Destination;
use super::parts::Tally;
use crate::catalog::TableInfo;
use crate::wire::Result;

impl Executor {
    /// Sends each new row to the shard of its rivals. `columns` has every row's value in each guarded column.
    pub(super) async fn go_to_rivals(
        &mut self,
        job: Job<'_>,
        table: &TableInfo,
        mut columns: Vec<(usize, &mut [Cow<'_, [u8]>])>,
        destinations: &mut [Destination],
    ) -> Result<()> {
        for (_, values) in &mut columns {
            self.make_literal(values).await?;
        }
        let value = |row: usize, column: usize| {
            &columns.iter().find(|(each, _)| *each == column).expect("it is watched").1[row][..]
        };
        let conditions: Vec<_> =
            (0..destinations.len()).map(|row| self.rivalries(table, |column| value(row, column))).collect();
        let (mut probes, placing) = (Probes::default(), table.placing_column().expect("it has destinations"));
        for (row, own) in conditions.iter().enumerate() {
            let (home, mut shards) =
                (destinations[row].shard, self.former_shards(table, value(row, placing)));
            shards.retain(|&shard| shard != home);
            // Only with several keys can there be a rival at home as well as one elsewhere.
            shards.extend((own.len() > 1 && !shards.is_empty()).then_some(home));
            for shard in shards {
                own.iter().for_each(|condition| probes.ask(shard, condition, row));
            }
        }
        let (mut found, mut tally) =
            (self.held(table, probes, true).await?, self.new_tally(job, true, false));
        found.sort_unstable();
        for rivals in found.chunk_by(|a, b| a.0 == b.0) {
            let (row, shard, _) = rivals[0];
            if rivals.iter().all(|rival| rival.1 == shard) {
                destinations[row].shard = shard;
            } else {
                self.bring(table, rivals, destinations[row].shard, &mut tally).await?;
            }
        }
        Ok(())
    }

    /// Brings home the rivals of a row that an UPDATE is about to give these values.
    pub(super) async fn fetch_rivals<'v>(
        &mut self,
        table: &TableInfo,
        value: impl Fn(usize) -> &'v [u8],
        home: usize,
        tally: &mut Tally<'_>,
    ) -> Result<()> {
        let formers = self.former_shards(table, value(table.placing_column().expect("it has a home")));
        let (conditions, mut probes) = (self.rivalries(table, value), Probes::default());
        for shard in formers.into_iter().filter(|&shard| shard != home) {
            conditions.iter().for_each(|condition| probes.ask(shard, condition, 0));
        }
        let rivals = self.held(table, probes, true).await?;
        self.bring(table, &rivals, home, tally).await
    }

    /// Leaves of `shards` the first that has a row which meets `condition`, if one is known to.
    pub(super) async fn narrow_to_row(
        &mut self,
        table: &TableInfo,
        condition: &[u8],
        shards: &mut Vec<usize>,
    ) -> Result<()> {
        for shard in shards.clone() {
            if !self.locked(table, shard, &[condition], true).await?.0.is_empty() {
                *shards = vec![shard];
                break;
            }
        }
        Ok(())
    }

    async fn bring(
        &mut self,
        table: &TableInfo,
        rivals: &[(usize, usize, &[u8])],
        home: usize,
        tally: &mut Tally<'_>,
    ) -> Result<()> {
        let mut movable = HashSet::new();
        for &(_, shard, condition) in rivals.iter().filter(|rival| rival.1 != home) {
            self.relocate(table, condition, true, &[shard], home, &mut movable, tally).await?;
        }
        Ok(())
    }

    /// A condition on a row's rivals for each unique key in which it has no NULL.
    fn rivalries<'v>(&self, table: &TableInfo, value: impl Fn(usize) -> &'v [u8]) -> Vec<Vec<u8>> {
        let is_null = |&column: &usize| {
            let (info, value) = (&table.columns[column], value(column));
            let is_default = value.eq_ignore_ascii_case(b"default") && info.default.is_none();
            info.is_nullable && (is_default || value.eq_ignore_ascii_case(b"null"))
        };
        let condition = |key: &[usize]| {
            let columns =
                key.iter().copied().chain(table.placing_column().filter(|each| !key.contains(each)));
            columns
                .map(|column| self.stores(table, column, value(column)))
                .collect::<Vec<_>>()
                .join(&b" AND "[..])
        };
        table.guarded_keys().filter(|key| !key.iter().any(is_null)).map(condition).collect()
    }
}
