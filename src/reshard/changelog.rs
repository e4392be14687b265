//! The keys of the rows that clients change in a large table while it is copied. Triggers on the copy in
//! force list them in a table beside it, so that the new copies can catch up without another comparison.

use super::Progress;
use super::job::{Job, Speller};
use super::picker::{Handle, Picker};
use crate::catalog::INTERNAL_PREFIX;
use crate::layout::{Cluster, read_rows};
use crate::sql::literal::quote_name;
use crate::wire::{Cells, Result};

const CHANGES_PER_ROUND: usize = 999;
/// Each with the versions of the row whose keys are listed.
const EVENTS: [(&str, &[&str]); 3] =
    [("INSERT", &["NEW"]), ("UPDATE", &["OLD", "NEW"]), ("DELETE", &["OLD"])];

pub struct Changelog<'a> {
    cluster: &'a Cluster,
    job: &'a Job,
    key: &'a [usize],
    name: String,
}

impl<'a> Changelog<'a> {
    /// `None` unless the table is copied, and has a key that tells its rows apart. It may not exist yet.
    pub fn of(cluster: &'a Cluster, job: &'a Job) -> Option<Self> {
        let hash = crc32fast::hash(job.table(job.subject.model).name.as_bytes());
        let key = job.subject.identity().filter(|_| job.is_whole())?;
        Some(Self { cluster, job, key, name: format!("{INTERNAL_PREFIX}changes_{hash:08x}") })
    }

    /// No transaction may be open on the table.
    pub async fn create(&self) -> Result<()> {
        self.remove().await?;
        let (name, table) = (&self.name, self.job.table(self.job.subject.model));
        let columns = || self.key.iter().map(|&column| &self.job.subject.definition.columns[column]);
        let declared = columns().map(|column| {
            let collation = column.collation.as_ref().map(|name| format!(" COLLATE {name}"));
            format!(
                ", {} {}{} NULL",
                quote_name(&column.name),
                column.declared,
                collation.unwrap_or_default()
            )
        });
        let (mut connection, declared) = (self.cluster.connect(table).await?, declared.collect::<String>());
        // An account that could not remove the table is refused here, before there is one.
        connection.execute(format!("DROP TABLE IF EXISTS {name}")).await?;
        let number = format!("{INTERNAL_PREFIX}number BIGINT AUTO_INCREMENT PRIMARY KEY");
        connection.execute(format!("CREATE TABLE {name} ({number}{declared}) ENGINE=InnoDB")).await?;
        for (event, versions) in EVENTS {
            let row = |version: &&str| {
                let cells = columns().map(|column| format!(", {version}.{}", quote_name(&column.name)));
                format!("(NULL{})", cells.collect::<String>())
            };
            let (rows, table) = (versions.iter().map(row).collect::<Vec<_>>().join(", "), &table.qualified);
            let body = format!("FOR EACH ROW INSERT INTO {name} VALUES {rows}");
            connection
                .execute(format!("CREATE TRIGGER {name}_{event} AFTER {event} ON {table} {body}"))
                .await?;
        }
        Ok(())
    }

    /// The same holds. It needs no privilege if there is nothing to remove.
    pub async fn remove(&self) -> Result<()> {
        let (name, table) = (&self.name, self.job.table(self.job.subject.model));
        let listing = format!(
            "SELECT CONCAT('TRIGGER ', trigger_name) FROM information_schema.triggers \
             WHERE trigger_schema = DATABASE() AND trigger_name LIKE '{name}%'"
        );
        let mut objects: Vec<_> = self.cluster.texts(table, &listing).await?.concat();
        let listing = format!("SHOW TABLES LIKE '{name}'");
        objects.extend(self.cluster.text(table, &listing).await?.map(|name| Some(format!("TABLE {name}"))));
        for object in objects.into_iter().flatten() {
            self.cluster.connect(table).await?.execute(format!("DROP {object}")).await?;
        }
        Ok(())
    }

    /// Copies again the rows that had been changed when this began.
    pub async fn catch_up(&self) -> Result<()> {
        let Self { cluster, job, name, .. } = self;
        let (table, picker) = (job.table(job.subject.model), Picker::of_rows(&job.subject));
        let number = format!("{INTERNAL_PREFIX}number");
        let Some(last) = cluster.text(table, &format!("SELECT MAX({number}) FROM {name}")).await? else {
            return Ok(());
        };
        let (values, unlimited) = (picker.values_sql(), Progress::new(None));
        let oldest = format!("WHERE {number} <= {last} ORDER BY {number} LIMIT {CHANGES_PER_ROUND}");
        loop {
            let mut connection = cluster.connect(table).await?;
            connection.send(format!("SELECT {number},{values} FROM {name} {oldest}"));
            connection.reply().await?;
            let speller = Speller::of(&connection, cluster, table).await?;
            let (mut numbers, mut handles) = (Vec::new(), Vec::<Handle>::new());
            let visit = |cells: Cells<'_>| {
                let mut literals = cells.enumerate().map(|(position, cell)| speller.literal(position, cell));
                numbers.extend(literals.next());
                handles.push(literals.collect());
                Ok(true)
            };
            read_rows(&mut connection, visit).await?;
            if numbers.is_empty() {
                return Ok(());
            }
            for filter in picker.filters(&handles, usize::MAX) {
                for site in job.new_copies() {
                    job.copy(cluster, site, &filter, &unlimited).await?;
                }
            }
            // One by one, since a scan would wait for the lines of open transactions.
            connection.send("START TRANSACTION");
            for done in &numbers {
                connection.send([format!("DELETE FROM {name} WHERE {number} = ").as_bytes(), done].concat());
            }
            connection.send("COMMIT");
            connection.drain().await.pop().map_or(Ok(()), Err)?;
        }
    }
}
