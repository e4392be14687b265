//! Tables that each shard holds whole. A new copy is made equal to the one in force, and read only then.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::Progress;
use super::job::{Job, Speller};
use super::load::{Load, STATEMENT_BYTES};
use crate::backend::Step;
use crate::catalog::configured_table;
use crate::config::{Config, Schema};
use crate::layout::Cluster;
use crate::wire::{Cells, Result};

/// Rows are compared in this many groups, and only the groups that differ are copied.
const GROUPS: u32 = 4096;
const ROWS_PER_STATEMENT: usize = 2000;

impl Job {
    /// The target's sites that the layout in force does not have.
    pub fn new_copies(&self) -> Vec<usize> {
        let Some(before) = self.subject.earlier.first() else { return Vec::new() };
        let old: Vec<usize> = before.shards.iter().map(|shard| self.subject.site_of(shard)).collect();
        (0..self.subject.target.shards.len()).filter(|site| !old.contains(site)).collect()
    }

    /// The new copies are exact afterwards if nobody wrote to the table meanwhile.
    pub async fn fill_copies(&self, cluster: &Cluster, progress: &Progress) -> Result<()> {
        let (source, group) = (self.subject.model, format!("{} % {GROUPS}", self.subject.row_hash_sql()));
        for site in self.new_copies() {
            let (wanted, found) =
                tokio::try_join!(self.sums(cluster, source, &group), self.sums(cluster, site, &group))?;
            let differing: BTreeSet<&str> =
                wanted.symmetric_difference(&found).filter_map(|row| row[0].as_deref()).collect();
            if differing.is_empty() {
                continue;
            }
            let filter = format!("{group} IN ({})", differing.into_iter().collect::<Vec<_>>().join(","));
            self.copy(cluster, site, filter.as_bytes(), progress).await?;
        }
        Ok(())
    }

    async fn sums(
        &self,
        cluster: &Cluster,
        site: usize,
        group: &str,
    ) -> Result<HashSet<Vec<Option<String>>>> {
        let subject = &self.subject;
        let sql = format!(
            "SELECT {group}, COUNT(*), SUM({}) {} GROUP BY 1",
            subject.row_hash_sql(),
            subject.source_sql(site)
        );
        Ok(cluster.texts(self.table(site), &sql).await?.into_iter().collect())
    }

    /// Makes the rows of a new copy that meet `filter` those of the copy in force.
    pub async fn copy(
        &self,
        cluster: &Cluster,
        site: usize,
        filter: &[u8],
        progress: &Progress,
    ) -> Result<()> {
        let (subject, source) = (&self.subject, self.table(self.subject.model));
        let (mut reader, mut writer) =
            (cluster.connect(source).await?, cluster.connect(self.table(site)).await?);
        let delete = format!("DELETE FROM {} WHERE ", self.table(site).qualified);
        writer.execute([delete.as_bytes(), filter].concat()).await?;
        let (values, from) = (self.values_sql(&subject.stored_columns()), subject.source_sql(subject.model));
        reader.send([format!("SELECT {values} {from} WHERE ").as_bytes(), filter].concat());
        reader.reply().await?;
        let (speller, most) =
            (Speller::of(&reader, cluster, source).await?, ROWS_PER_STATEMENT.min(progress.largest_batch()));
        let mut is_read = false;
        while !is_read {
            // A row that was changed since the comparison may still be there in its old form.
            let mut load = Load::new("REPLACE", self, site, &speller);
            while !is_read && load.bytes() < STATEMENT_BYTES && load.rows() < most {
                match reader.step()? {
                    Step::Row => load.add(Cells::of(reader.row())),
                    Step::End(_) => is_read = true,
                    Step::Wait => reader.receive().await?,
                }
            }
            for portion in load.prepare(&mut writer).await? {
                load.send(&mut writer, &portion);
                writer.completion().await?;
            }
            progress.advance(load.rows() as u64).await?;
        }
        Ok(())
    }

    /// The copies that the target does not have, each with any schema that serves it under `config` even so.
    pub fn old_copies<'c>(&self, config: &'c Config) -> Vec<(usize, Option<&'c str>)> {
        let user = |site: usize| {
            let serves = |schema: &&Arc<Schema>| {
                let namesake = configured_table(schema, &self.table(site).name);
                namesake.is_some_and(|each| each.shards.contains(&self.subject.sites[site].shard))
            };
            (site, config.schemas.iter().find(serves).map(|schema| &schema.name[..]))
        };
        self.subject.existing().into_iter().filter(|&site| !self.subject.is_kept(site)).map(user).collect()
    }

    /// Empties those that nothing serves.
    pub async fn empty_old_copies(&self, cluster: &Cluster, config: &Config) -> Result<()> {
        for (site, _) in self.old_copies(config).into_iter().filter(|(_, user)| user.is_none()) {
            let table = self.table(site);
            let (mut connection, delete) =
                (cluster.connect(table).await?, format!("DELETE FROM {} LIMIT 10000", table.qualified));
            while connection.execute(&delete).await?.affected > 0 {}
        }
        Ok(())
    }
}
