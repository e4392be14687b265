//! What the proxy needs of a server and of its account there, and how to get what is missing.

use mysql_async::Conn;
use mysql_async::prelude::Queryable;

use super::{Host, ServerInfo};
use crate::sql::literal::quote_name;
use crate::wire::{ErrorKind, Result, SqlError};

/// The first releases that keep a prepared branch through a disconnect and a crash.
const DURABLE_XA_MYSQL: u32 = 50707;
const DURABLE_XA_MARIADB: u32 = 100502;

#[derive(Clone, Copy, Debug)]
pub enum Requirement<'a> {
    DurableXa,
    ListPrepared,
    /// To see whether a prepared branch still has its connection.
    SeeOwners,
    SeeTransactions,
    SeeLockWaits,
    /// In this database.
    CreateTables(&'a str),
    CreateTemporaryTables(&'a str),
}

/// InnoDB's lock waits, as the transaction ids `waiter` and `blocker`.
pub fn lock_waits_table(info: &ServerInfo) -> &'static str {
    if info.release().is_mysql_8() {
        "(SELECT requesting_engine_transaction_id AS waiter, blocking_engine_transaction_id AS blocker \
         FROM performance_schema.data_lock_waits)"
    } else {
        "(SELECT requesting_trx_id AS waiter, blocking_trx_id AS blocker FROM information_schema.innodb_lock_waits)"
    }
}

impl Requirement<'_> {
    /// What a host needs before a branch may be prepared on it.
    pub const FOR_PREPARING: [Self; 3] = [Self::DurableXa, Self::ListPrepared, Self::SeeOwners];
    pub const FOR_DEADLOCKS: [Self; 2] = [Self::SeeTransactions, Self::SeeLockWaits];

    pub fn is_refusal(error: &SqlError) -> bool {
        const REFUSALS: [ErrorKind; 4] = [
            ErrorKind::ER_SPECIFIC_ACCESS_DENIED_ERROR,
            ErrorKind::ER_TABLEACCESS_DENIED_ERROR,
            ErrorKind::ER_DBACCESS_DENIED_ERROR,
            // How MySQL refuses XA RECOVER.
            ErrorKind::ER_XAER_RMERR,
        ];
        REFUSALS.into_iter().any(|refusal| error.is(refusal))
    }

    /// If it is not met: what suffers, and the remedy. Nothing changes on the server.
    pub async fn advice(self, connection: &mut Conn, info: &ServerInfo) -> Result<Option<String>> {
        const TRANSACTIONS: &str = "SELECT 1 FROM information_schema.innodb_trx LIMIT 1";
        // Preparing a statement checks its privileges without running it.
        let creating = |kind: &str, database: &str| {
            let create =
                format!("CREATE {kind} {}._mycat_rs_probe (id INT PRIMARY KEY)", quote_name(database));
            format!("SET @probe = _utf8mb4 x'{}'; PREPARE probe FROM @probe", hex::encode(create))
        };
        let (probe, grant, purpose): (String, String, _) = match self {
            Self::DurableXa if let Some(name) = info.obstacle_to_xa => {
                return Ok(Some(format!(
                    "writes across hosts will fail: the server has no durable XA under {name}"
                )));
            }
            Self::DurableXa => {
                let is_old =
                    info.version_id < if info.is_mariadb { DURABLE_XA_MARIADB } else { DURABLE_XA_MYSQL };
                let advice = "writes across hosts need MySQL 5.7.7 or MariaDB 10.5.2; upgrade the server";
                return Ok(is_old.then(|| format!("{advice} from {}", info.version)));
            }
            Self::SeeOwners if info.detaches_prepared => return Ok(None),
            Self::SeeLockWaits if !info.release().is_mysql_8() => return Ok(None),
            Self::ListPrepared => {
                ("XA RECOVER".into(), "XA_RECOVER_ADMIN ON *.*".into(), "writes across hosts")
            }
            Self::SeeOwners => (TRANSACTIONS.into(), "PROCESS ON *.*".into(), "writes across hosts"),
            Self::SeeTransactions => {
                (TRANSACTIONS.into(), "PROCESS ON *.*".into(), "finding deadlocks across hosts")
            }
            Self::SeeLockWaits => (
                "SELECT 1 FROM performance_schema.data_lock_waits LIMIT 0".into(),
                "SELECT ON performance_schema.data_lock_waits".into(),
                "finding deadlocks across hosts",
            ),
            Self::CreateTables(database) => (
                creating("TABLE", database),
                format!("CREATE ON {}.*", quote_name(database)),
                "writes across hosts and AUTO_INCREMENT",
            ),
            Self::CreateTemporaryTables(database) => (
                creating("TEMPORARY TABLE", database),
                format!("CREATE TEMPORARY TABLES ON {}.*", quote_name(database)),
                "joins and subqueries across nodes",
            ),
        };
        match connection.query_drop(probe).await.map_err(SqlError::from) {
            Err(error) if Self::is_refusal(&error) => {
                Ok(Some(format!("{purpose} will fail; run GRANT {grant} TO {}", grantee(connection).await?)))
            }
            outcome => outcome.map(|()| None),
        }
    }
}

impl Host {
    /// The advice for each of `requirements` that the writer does not meet.
    pub async fn shortfalls(&self, requirements: &[Requirement<'_>]) -> Result<Vec<String>> {
        let info = self.info().await?;
        let (mut connection, mut shortfalls) = (self.control().await?, Vec::new());
        for requirement in requirements {
            shortfalls.extend(requirement.advice(&mut connection, &info).await?);
        }
        if !shortfalls.is_empty() {
            // A grant reaches new connections only.
            connection.disconnect().await?;
        }
        Ok(shortfalls)
    }

    pub async fn require(&self, requirements: &[Requirement<'_>]) -> Result<()> {
        self.shortfalls(requirements).await?.first().map_or(Ok(()), |advice| {
            let message = format!("On backend '{}', {advice}", self.name());
            Err(SqlError::new(ErrorKind::ER_SPECIFIC_ACCESS_DENIED_ERROR, message))
        })
    }
}

/// The connection's own account, as GRANT names it.
pub async fn grantee(connection: &mut Conn) -> mysql_async::Result<String> {
    let account: String = connection.query_first("SELECT CURRENT_USER()").await?.unwrap_or_default();
    let (user, client) = account.rsplit_once('@').unwrap_or_default();
    Ok(format!("'{user}'@'{client}'"))
}
