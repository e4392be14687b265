//! Child rows whose parent is not in their own shard.

use super::job::{Job, Speller};
use crate::layout::{Cluster, Rule};
use crate::sql::literal::quote_name;
use crate::wire::{Cells, Result};

const VALUES_PER_QUERY: usize = 200;

/// The rows of one site that have one value in their join key.
pub struct Stray {
    pub literal: Vec<u8>,
    pub printed: String,
    pub rows: u64,
    pub home: usize,
    /// Its home once the parent is at its own.
    pub last_home: usize,
}

/// Those whose parent is in another shard. A row that has no parent stays, unless its shard is to go.
pub async fn strays(cluster: &Cluster, job: &Job, site: usize) -> Result<Vec<Stray>> {
    let (subject, table) = (&job.subject, job.table(site));
    let Rule::Follows { join_key, parent_key, .. } = &subject.target.rule else { return Ok(Vec::new()) };
    let (join_key, parent_key) = (quote_name(join_key), quote_name(parent_key));
    let lacks_parent = match subject.parent_beside(site).filter(|_| subject.is_kept(site)) {
        Some((parent, beside)) => format!(
            "NOT EXISTS (SELECT 1 FROM {} t1 WHERE t1.{parent_key} = t0.{join_key})",
            parent.sites[beside].table.qualified
        ),
        None => "TRUE".to_owned(),
    };
    let mut connection = cluster.connect(table).await?;
    connection.send(format!(
        "SELECT t0.{join_key}, COUNT(*) {} WHERE {lacks_parent} GROUP BY 1, CAST(t0.{join_key} AS BINARY)",
        subject.source_sql(site)
    ));
    connection.reply().await?;
    let (speller, mut found) = (Speller::of(&connection, cluster, table).await?, Vec::new());
    let home = if subject.is_kept(site) { site } else { 0 };
    let visit = |row: &[u8]| {
        let mut cells = Cells::of(row);
        let (value, rows) = (cells.next().flatten(), cells.next().flatten().unwrap_or_default());
        let printed = String::from_utf8_lossy(value.unwrap_or(b"NULL")).into_owned();
        found.push(Stray {
            literal: speller.literal(0, value),
            printed,
            rows: number(rows) as u64,
            home,
            last_home: home,
        });
        Ok(())
    };
    connection.each_row(visit).await?;
    drop(connection);
    for other in (0..subject.sites.len()).filter(|&other| other != site) {
        let Some((parent, beside)) = subject.parent_beside(other) else { continue };
        let (key, source) = (parent.key_sql(&parent.target.rule, beside)?, parent.source_sql(beside));
        for chunk in found.chunks_mut(VALUES_PER_QUERY) {
            let probe = |(index, stray): (usize, &Stray)| {
                let head = format!("(SELECT {index}, {key} {source} WHERE {parent_key} = ");
                [head.as_bytes(), &stray.literal, b" LIMIT 1)"].concat()
            };
            let sql = chunk.iter().enumerate().map(probe).collect::<Vec<_>>().join(&b" UNION ALL "[..]);
            let visit = |mut cells: Cells<'_>| {
                let stray = &mut chunk[number(cells.next().flatten().unwrap_or_default())];
                stray.home = if subject.is_kept(other) { other } else { stray.home };
                let placed = cells.next().flatten().and_then(|key| job.homes.of(key, other).ok());
                stray.last_home = placed.unwrap_or(stray.home);
                Ok(true)
            };
            cluster.each_row(&parent.sites[beside].table, sql, visit).await?;
        }
    }
    found.retain(|stray| stray.home != site || stray.last_home != site);
    Ok(found)
}

fn number(digits: &[u8]) -> usize {
    String::from_utf8_lossy(digits).parse().unwrap_or(0)
}
