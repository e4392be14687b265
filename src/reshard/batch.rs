//! One atomic move: some rows of one shard, with the child rows that follow them.
//!
//! The source is the transaction's first branch, and so commits first. After a crash a row is therefore
//! either still at its source, or locked at its destination until recovery commits it there.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::job::{Job, Load, Speller};
use super::picker::{Handle, Picker};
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
#[derive(Clone)]
pub struct Parcel {
    pub job: usize,
    pub from: usize,
    /// The rows of one are stored at their destinations while the source finds those of the next.
    pub filters: Vec<Vec<u8>>,
    /// `None` sends each row where its key belongs.
    pub to: Option<usize>,
}

/// What goes to one site.
struct Delivery {
    load: Load,
    /// By follower, the values that its rows refer to.
    parent_keys: Vec<Vec<Handle>>,
}

struct Batch<'a> {
    links: &'a mut Links,
    cluster: &'a Cluster,
    jobs: &'a [Job],
    opened: BTreeMap<HostId, LinkId>,
    pending: Vec<Parcel>,
    moved: u64,
}

pub struct Carried {
    /// Those that changed their shard.
    pub rows: u64,
    /// The time before the commit.
    pub work: Duration,
}

/// After an error no row has moved, nor after `None`, which says that the batch gave way to a transaction.
pub async fn carry(
    links: &mut Links,
    cluster: &Cluster,
    jobs: &[Job],
    parcel: Parcel,
    turn: &mut BatchTurn<'_>,
) -> Result<Option<Carried>> {
    let began = Instant::now();
    links.begin(Characteristics {
        isolation: Isolation::RepeatableRead,
        is_read_only: false,
        are_special: true,
    });
    let mut batch = Batch { links, cluster, jobs, opened: BTreeMap::new(), pending: vec![parcel], moved: 0 };
    let outcome = async {
        while let Some(parcel) = batch.pending.pop() {
            batch.carry(&parcel).await?;
        }
        let carried = Carried { rows: batch.moved, work: began.elapsed() };
        match turn.may_commit().await {
            true => batch.links.commit().await.map(|()| Some(carried)),
            false => Ok(None),
        }
    };
    let outcome = outcome.await;
    links.rollback().await;
    links.release().await;
    outcome
}

impl Batch<'_> {
    async fn carry(&mut self, parcel: &Parcel) -> Result<()> {
        let job = &self.jobs[parcel.job];
        let (source, mut inserts) = (self.take_out(parcel).await?, Vec::new());
        for _ in &parcel.filters {
            let deliveries = self.read(source, parcel).await?;
            for (&to, delivery) in &deliveries {
                // Rows that the filter takes along, and that stay, are stored again.
                let link = self.open(job, to).await?;
                delivery.load.statements.iter().for_each(|sql| self.links.connection(link).send(sql));
                self.links.connection(link).start();
                inserts.push((link, delivery.load.statements.len(), delivery.load.rows));
                if to != parcel.from {
                    self.moved += delivery.load.rows;
                    self.send_followers(parcel, to, delivery);
                }
            }
            if !self.is_mariadb(parcel).await? {
                self.expect(source, 1, deliveries.values().map(|delivery| delivery.load.rows).sum()).await?;
            }
        }
        // The lock on the rows also keeps the definition as it is now.
        let current = self.links.connection(source).rows().await?;
        let names = job.subject.definition.columns.iter().map(|column| Some(column.name.as_bytes()));
        if !current.iter().map(|row| row[0].as_deref()).eq(names) {
            let label = &job.subject.label;
            return Err(failure(format!("the columns of {label} have changed; run the command again")));
        }
        for (link, statements, rows) in inserts {
            self.expect(link, statements, rows).await?;
        }
        Ok(())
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

    /// Whether the source can return the rows that it deletes.
    async fn is_mariadb(&self, parcel: &Parcel) -> Result<bool> {
        let host = self.jobs[parcel.job].table(parcel.from).host;
        Ok(self.cluster.backends.host(host).info().await?.is_mariadb)
    }

    /// Has the source lock, return and delete the rows of each filter, and then list its columns.
    async fn take_out(&mut self, parcel: &Parcel) -> Result<LinkId> {
        let job = &self.jobs[parcel.job];
        let (subject, table) = (&job.subject, &job.table(parcel.from).qualified);
        let key = match parcel.to {
            Some(_) => "''".to_owned(),
            None => subject.key_sql(&subject.target.rule, parcel.from)?,
        };
        let mut columns: Vec<usize> = job.followers.iter().map(|follower| follower.parent_key).collect();
        columns.extend(subject.stored_columns());
        let (list, is_mariadb) =
            (format!("{key},{}", job.values_sql(&columns)), self.is_mariadb(parcel).await?);
        let link = self.open(job, parcel.from).await?;
        let connection = self.links.connection(link);
        for filter in &parcel.filters {
            let rows = [format!(" FROM {table} WHERE ").as_bytes(), filter].concat();
            if is_mariadb {
                connection
                    .send([AT_ONCE.as_bytes(), b"DELETE", &rows, b" RETURNING ", list.as_bytes()].concat());
            } else {
                connection.send([b"SELECT ", list.as_bytes(), &rows, LOCKING.as_bytes()].concat());
                connection.send([&b"DELETE"[..], &rows].concat());
            }
        }
        connection.send(format!("SHOW COLUMNS FROM {table}"));
        Ok(link)
    }

    /// The rows of the next filter, by the site that they go to.
    async fn read(&mut self, source: LinkId, parcel: &Parcel) -> Result<BTreeMap<usize, Delivery>> {
        let (job, connection) = (&self.jobs[parcel.job], self.links.connection(source));
        connection.reply().await?;
        let speller = Speller::of(connection, self.cluster, job.table(parcel.from)).await?;
        let mut deliveries = BTreeMap::new();
        let visit = |cells: Cells<'_>| {
            let mut cells = cells.enumerate();
            let key = cells.next().and_then(|(_, key)| key).unwrap_or_default();
            // A row that has no home stays; the mover reports it.
            let to = parcel.to.unwrap_or_else(|| job.homes.of(key, parcel.from).unwrap_or(parcel.from));
            let delivery = deliveries.entry(to).or_insert_with(|| Delivery {
                load: Load::new("INSERT", job, to),
                parent_keys: vec![Vec::new(); job.followers.len()],
            });
            for (keys, (position, cell)) in delivery.parent_keys.iter_mut().zip(cells.by_ref()) {
                keys.extend(cell.map(|_| vec![speller.literal(position, cell)]));
            }
            delivery.load.add(cells, &speller);
            Ok(true)
        };
        read_rows(connection, visit).await?;
        Ok(deliveries)
    }

    async fn expect(&mut self, link: LinkId, statements: usize, rows: u64) -> Result<()> {
        let mut affected = 0;
        for _ in 0..statements {
            affected += self.links.connection(link).completion().await?.affected;
        }
        (affected == rows)
            .then_some(())
            .ok_or_else(|| SqlError::deadlock("Rows changed while they were being moved"))
    }

    fn send_followers(&mut self, parcel: &Parcel, to: usize, delivery: &Delivery) {
        let job = &self.jobs[parcel.job];
        for (follower, keys) in job.followers.iter().zip(&delivery.parent_keys) {
            let child = &self.jobs[follower.job];
            let sites = [parcel.from, to].map(|site| child.site_on(job.table(site).node));
            if let [Some(from), Some(to)] = sites
                && from != to
                && !keys.is_empty()
            {
                let filters = Picker::of_key(&child.subject, follower.join_key).filters(keys);
                self.pending.push(Parcel { job: follower.job, from, filters, to: Some(to) });
            }
        }
    }
}
