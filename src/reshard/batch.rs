//! One atomic move: some rows of one shard, with the child rows that follow them.
//!
//! The source is the transaction's first branch, and so commits first. After a crash a row is therefore
//! either still at its source, or locked at its destination until recovery commits it there.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use memchr::memmem;

use super::job::{Job, Speller};
use super::load::Load;
use super::picker::{Handle, Picker};
use crate::backend::Connection;
use crate::catalog::PhysicalTable;
use crate::config::{HostId, Isolation};
use crate::execute::BatchTurn;
use crate::layout::{Cluster, failure, read_rows};
use crate::transaction::{Characteristics, LinkId, Links, Use};
use crate::wire::{Cells, Result, SqlError};

/// A mover that waited for a row would hold up every statement that waits for the mover.
const LOCKING: &str = " FOR UPDATE /*!80001 NOWAIT */";
/// The same for MariaDB.
const AT_ONCE: &str = "SET STATEMENT innodb_lock_wait_timeout = 0, lock_wait_timeout = 0 FOR ";

/// Rows of one table at one site.
#[derive(Clone, Copy)]
pub struct Parcel<'a> {
    pub job: usize,
    pub from: usize,
    /// `None` sends each row where its key belongs.
    pub to: Option<usize>,
    pub picker: &'a Picker,
    pub handles: &'a [Handle],
    /// How many handles one statement takes.
    pub step: usize,
}

impl Parcel<'_> {
    /// At most so many parcels of about one size.
    pub fn split(self, parts: usize) -> impl Iterator<Item = Self> {
        self.handles.chunks(self.handles.len().div_ceil(parts)).map(move |handles| Self { handles, ..self })
    }
}

/// What goes to one site.
struct Delivery<'a> {
    load: Load<'a>,
    /// By follower, the values that its rows refer to.
    parent_keys: Vec<Vec<Handle>>,
}

/// The child rows that go after some rows that have moved.
struct Followers {
    job: usize,
    from: usize,
    to: usize,
    picker: Picker,
    keys: Vec<Handle>,
}

/// Statements whose replies are yet to be read, and how many rows they must have changed.
struct Due {
    link: LinkId,
    statements: usize,
    rows: usize,
}

struct Batch<'a> {
    links: &'a mut Links,
    cluster: &'a Cluster,
    jobs: &'a [Job],
    opened: BTreeMap<HostId, LinkId>,
    pending: Vec<Followers>,
    moved: u64,
}

pub struct Carried {
    /// Those that changed their shard, children included.
    pub rows: u64,
    /// The time before the commit.
    pub work: Duration,
}

/// After an error no row has moved, nor after `None`, which says that the batch gave way to a transaction.
pub async fn carry(
    links: &mut Links,
    cluster: &Cluster,
    jobs: &[Job],
    parcel: Parcel<'_>,
    turn: &BatchTurn<'_>,
) -> Result<Option<Carried>> {
    let began = Instant::now();
    links.begin(Characteristics {
        isolation: Isolation::RepeatableRead,
        is_read_only: false,
        are_special: true,
    });
    let mut batch = Batch { links, cluster, jobs, opened: BTreeMap::new(), pending: Vec::new(), moved: 0 };
    let outcome = async {
        batch.carry(parcel).await?;
        while let Some(Followers { job, from, to, picker, keys }) = batch.pending.pop() {
            batch
                .carry(Parcel { job, from, to: Some(to), picker: &picker, handles: &keys, ..parcel })
                .await?;
        }
        let carried = Carried { rows: batch.moved, work: began.elapsed() };
        match turn.may_commit().await {
            Some(_turn) => batch.links.commit().await.map(|()| Some(carried)),
            None => Ok(None),
        }
    };
    let outcome = outcome.await;
    links.rollback().await;
    links.release().await;
    outcome
}

impl Batch<'_> {
    /// The rows of one step are stored while the source finds those of the next. No server is given more than
    /// a step at a time, so it frees its core in between.
    async fn carry(&mut self, parcel: Parcel<'_>) -> Result<()> {
        let job = &self.jobs[parcel.job];
        let (source, table) = (self.open(job, parcel.from).await?, job.table(parcel.from));
        // Whether the source can return the rows that it deletes.
        let is_mariadb = self.cluster.backends.host(table.host).info().await?.is_mariadb;
        let (list, mut inserts) = (select_list(job, parcel)?, Vec::new());
        for (step, filter) in parcel.picker.filters(parcel.handles, parcel.step).enumerate() {
            let connection = self.links.connection(source);
            let rows = [format!(" FROM {} WHERE ", table.qualified).as_bytes(), &filter].concat();
            if is_mariadb {
                connection
                    .send([AT_ONCE.as_bytes(), b"DELETE", &rows, b" RETURNING ", list.as_bytes()].concat());
            } else {
                connection.send([b"SELECT ", list.as_bytes(), &rows, LOCKING.as_bytes()].concat());
                connection.send([&b"DELETE"[..], &rows].concat());
            }
            // The lock on the rows keeps the definition as it is now.
            if step == 0 {
                connection.send(format!("SHOW CREATE TABLE {}", table.qualified));
            }
            connection.start();
            self.expect(inserts).await?;
            let connection = self.links.connection(source);
            connection.reply().await?;
            let speller = Speller::of(connection, self.cluster, table).await?;
            let deliveries = self.read(source, parcel, &speller).await?;
            if !is_mariadb {
                let rows = deliveries.values().map(|delivery| delivery.load.rows()).sum();
                self.expect(vec![Due { link: source, statements: 1, rows }]).await?;
            }
            if step == 0 {
                check_columns(self.links.connection(source), job, table).await?;
            }
            inserts = self.store(parcel, deliveries).await?;
        }
        self.expect(inserts).await
    }

    /// It does not wait for the replies that are due on a connection that the batch has already.
    async fn open(&mut self, job: &Job, site: usize) -> Result<LinkId> {
        let table = job.table(site);
        let link = match self.opened.get(&table.host) {
            Some(&link) => link,
            None => self.links.open(table.host, &self.cluster.setup(table), Use::Write).await?,
        };
        self.opened.insert(table.host, link);
        // As for a global table: handleDistributedTransactions is about what applications do.
        self.links.note_write(link, table.node, true);
        Ok(link)
    }

    /// The rows of the result that has begun, by the site that they go to.
    async fn read<'s>(
        &mut self,
        source: LinkId,
        parcel: Parcel<'_>,
        speller: &'s Speller,
    ) -> Result<BTreeMap<usize, Delivery<'s>>> {
        let (job, mut deliveries) = (&self.jobs[parcel.job], BTreeMap::new());
        let visit = |mut cells: Cells<'_>| {
            let key = cells.next().flatten().unwrap_or_default();
            // A row that has no home stays; the mover reports it.
            let to = parcel.to.unwrap_or_else(|| job.homes.of(key, parcel.from).unwrap_or(parcel.from));
            let delivery = deliveries.entry(to).or_insert_with(|| Delivery {
                load: Load::new("INSERT", job, to, speller),
                parent_keys: vec![Vec::new(); job.followers.len()],
            });
            for (keys, (position, cell)) in delivery.parent_keys.iter_mut().zip((1..).zip(cells.by_ref())) {
                keys.extend(cell.map(|_| vec![speller.literal(position, cell)]));
            }
            delivery.load.add(cells);
            Ok(true)
        };
        read_rows(self.links.connection(source), visit).await?;
        Ok(deliveries)
    }

    /// Rows that a filter has taken along, and that stay, are stored again too.
    async fn store(
        &mut self,
        parcel: Parcel<'_>,
        deliveries: BTreeMap<usize, Delivery<'_>>,
    ) -> Result<Vec<Due>> {
        let mut ready = Vec::new();
        for (to, Delivery { load, parent_keys }) in deliveries {
            let link = self.open(&self.jobs[parcel.job], to).await?;
            if to != parcel.from {
                self.moved += load.rows() as u64;
                self.send_followers(parcel, to, parent_keys);
            }
            ready.push((link, load.prepare(self.links.connection(link)).await?, load));
        }
        let mut inserts = Vec::new();
        for (link, portions, load) in ready {
            let connection = self.links.connection(link);
            portions.iter().for_each(|portion| load.send(connection, portion));
            connection.start();
            inserts.push(Due { link, statements: portions.len(), rows: load.rows() });
        }
        Ok(inserts)
    }

    async fn expect(&mut self, dues: Vec<Due>) -> Result<()> {
        for Due { link, statements, rows } in dues {
            let mut affected = 0;
            for _ in 0..statements {
                affected += self.links.connection(link).completion().await?.affected;
            }
            if affected != rows as u64 {
                return Err(SqlError::deadlock("Rows changed while they were being moved"));
            }
        }
        Ok(())
    }

    fn send_followers(&mut self, parcel: Parcel<'_>, to: usize, parent_keys: Vec<Vec<Handle>>) {
        let job = &self.jobs[parcel.job];
        for (follower, keys) in job.followers.iter().zip(parent_keys) {
            let child = &self.jobs[follower.job];
            let sites = [parcel.from, to].map(|site| child.site_on(job.table(site).node));
            if let [Some(from), Some(to)] = sites
                && from != to
                && !keys.is_empty()
            {
                let picker = Picker::of_key(&child.subject, follower.join_key);
                self.pending.push(Followers { job: follower.job, from, to, picker, keys });
            }
        }
    }
}

/// A row's key, the values that its followers refer to, and its stored columns.
fn select_list(job: &Job, parcel: Parcel<'_>) -> Result<String> {
    let subject = &job.subject;
    let key = match parcel.to {
        Some(_) => "''".to_owned(),
        None => subject.key_sql(&subject.target.rule, parcel.from)?,
    };
    let mut columns: Vec<usize> = job.followers.iter().map(|follower| follower.parent_key).collect();
    columns.extend(subject.stored_columns());
    Ok(format!("{key},{}", job.values_sql(&columns)))
}

/// Reads a `SHOW CREATE TABLE`. Listing the columns costs ten times as much, and is done only if that has changed.
async fn check_columns(connection: &mut Connection, job: &Job, table: &PhysicalTable) -> Result<()> {
    let mut shown = connection.rows().await?.concat().pop().flatten().unwrap_or_default();
    // The next AUTO_INCREMENT value is among the options.
    shown.truncate(memmem::find(&shown, b"\n) ENGINE=").unwrap_or(usize::MAX));
    if *job.checked_definition.lock() == shown {
        return Ok(());
    }
    connection.send(format!("SHOW COLUMNS FROM {}", table.qualified));
    let names = job.subject.definition.columns.iter().map(|column| Some(column.name.as_bytes()));
    if !connection.rows().await?.iter().map(|row| row[0].as_deref()).eq(names) {
        let label = &job.subject.label;
        return Err(failure(format!("the columns of {label} have changed; run the command again")));
    }
    *job.checked_definition.lock() = shown;
    Ok(())
}
