//! One scan of a site, which sets aside the handle of each row that is not at home.

use std::collections::{BTreeMap, HashMap};

use super::job::{Job, Speller};
use super::picker::{Handle, Picker};
use super::strays::strays;
use super::survey::Survey;
use crate::execute::{Sink, Spool, SpoolReader};
use crate::layout::{Cluster, failure};
use crate::wire::{Cells, Result, SqlError, put_cell};

/// How many rows without a home are named.
const MOST_UNPLACED: usize = 1000;

pub struct Sweep {
    pub site: usize,
    pub survey: Survey,
    /// By destination, which is `None` for rows that tell it by their key.
    pub leaving: Vec<(Option<usize>, Handles)>,
    pub unplaced: Vec<SqlError>,
}

/// A handle for each row, in the order of the picker.
pub struct Handles {
    spool: SpoolReader,
    has_row: bool,
}

impl Handles {
    pub fn is_empty(&self) -> bool {
        !self.has_row
    }

    /// The next distinct handles, enough for `rows` rows if so many are left, and how many rows they have.
    pub fn take(&mut self, rows: usize) -> Result<(Vec<Handle>, usize)> {
        let (mut handles, mut taken) = (Vec::<Handle>::new(), 0);
        while self.has_row {
            let cells = || Cells::of(self.spool.row()).flatten();
            if !handles.last().is_some_and(|last| cells().eq(last.iter().map(Vec::as_slice))) {
                if taken >= rows {
                    break;
                }
                handles.push(cells().map(<[u8]>::to_vec).collect());
            }
            taken += 1;
            self.has_row = self.spool.advance()?;
        }
        Ok((handles, taken))
    }
}

pub async fn sweep(cluster: &Cluster, job: &Job, picker: &Picker, site: usize) -> Result<Sweep> {
    let (subject, mut swept) =
        (&job.subject, Sweep { site, survey: Survey::empty(job), leaving: Vec::new(), unplaced: Vec::new() });
    let found = strays(cluster, job, site).await?;
    let parents: HashMap<Vec<u8>, usize> = found
        .into_iter()
        .filter(|stray| stray.home != site)
        .map(|stray| (stray.literal, stray.home))
        .collect();
    let key = match job.key_column().filter(|_| job.follows()) {
        Some(_) if parents.is_empty() => return Ok(swept),
        Some(join_key) => job.names_sql(&[join_key]),
        None => subject.key_sql(&subject.target.rule, site)?,
    };
    let mut connection = cluster.connect(job.table(site)).await?;
    let (values, source, order) = (picker.values_sql(), subject.source_sql(site), picker.order_sql());
    let is_handle = key == values;
    let list = if is_handle { key } else { format!("{key},{values}") };
    connection.send(format!("SELECT {list} {source} ORDER BY {order}"));
    connection.reply().await?;
    let speller = Speller::of(&connection, cluster, job.table(site)).await?;
    let (mut spools, mut handle, mut literal) = (BTreeMap::new(), Vec::new(), Vec::new());
    let visit = |cells: Cells<'_>| {
        let key = cells.clone().next().flatten();
        let home = match job.follows() {
            true => Ok(parents.get(&speller.literal(0, key)).copied().unwrap_or(site)),
            false => job.homes.of(key.unwrap_or_default(), site),
        };
        swept.survey.count(site, home.as_ref().ok().copied());
        match home {
            Ok(home) if home == site => {}
            Ok(home) => {
                handle.clear();
                for (position, cell) in cells.enumerate().skip((!is_handle).into()) {
                    literal.clear();
                    speller.put(position, cell, &mut literal);
                    put_cell(&mut handle, Some(&literal));
                }
                let to = job.follows().then_some(home);
                spools.entry(to).or_insert_with(|| Spool::new(u64::MAX)).row(&handle)?;
            }
            Err(reason) if swept.unplaced.len() < MOST_UNPLACED => {
                let key = String::from_utf8_lossy(key.unwrap_or_default());
                swept
                    .unplaced
                    .push(failure(format!("{}: key {key:?} has no shard: {reason}", subject.label)));
            }
            Err(_) => {}
        }
        Ok(())
    };
    cluster.scan(&mut connection, visit).await?;
    for (to, spool) in spools {
        let mut spool = spool.into_reader()?;
        swept.leaving.push((to, Handles { has_row: spool.advance()?, spool }));
    }
    Ok(swept)
}
