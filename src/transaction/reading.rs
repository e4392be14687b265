//! Reads on replicas, which are part of no transaction, and what keeps a session's own writes in its sight.

use std::sync::Arc;
use std::time::Instant;

use super::links::{LinkId, Links};
use crate::backend::{Reads, Settings, Setup};
use crate::config::HostId;
use crate::wire::{ErrorKind, SqlError};

/// After these, a read that a replica was given is worth a try on the writer.
const REPLICA_FAULTS: [ErrorKind; 6] = [
    ErrorKind::ER_CONNECT_TO_FOREIGN_DATA_SOURCE,
    ErrorKind::ER_NO_SUCH_TABLE,
    ErrorKind::ER_BAD_DB_ERROR,
    ErrorKind::ER_BAD_FIELD_ERROR,
    ErrorKind::ER_OPTION_PREVENTS_STATEMENT,
    ErrorKind::ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION,
];

#[derive(Default)]
pub struct Reading {
    /// Where the running statement's reads may go.
    pub reads: Reads,
    has_used_replica: bool,
    /// Whether a write has been sent whose transaction has not been seen to end.
    pub(super) is_writing: bool,
    wrote: Option<Instant>,
    /// The settings last asked for, and their read-only form.
    read_only: Option<(Arc<Settings>, Arc<Settings>)>,
}

impl Links {
    /// Sets where the next statement's reads may go.
    #[inline]
    pub fn read_from(&mut self, reads: Reads) {
        let is_tied = self.links.iter().any(|link| !link.pins.is_empty());
        self.reading.reads = if is_tied { Reads::Writer } else { reads };
        self.reading.has_used_replica = false;
    }

    /// Whether a failed read should be run again. It then goes to the writer.
    pub fn retries_on_writer(&mut self, error: &SqlError) -> bool {
        if !self.reading.has_used_replica || !REPLICA_FAULTS.iter().any(|&kind| error.is(kind)) {
            return false;
        }
        self.links.retain(|link| link.is_kept());
        // It may call a stored function that writes.
        self.reading.is_writing |= !error.is(ErrorKind::ER_CONNECT_TO_FOREIGN_DATA_SOURCE);
        self.read_from(Reads::Writer);
        true
    }

    /// Notes the moment by which the session's writes had been committed.
    #[inline]
    pub(super) fn note_end_of_writes(&mut self) {
        if self.reading.is_writing && self.transaction.is_none() {
            (self.reading.is_writing, self.reading.wrote) = (false, Some(Instant::now()));
        }
    }

    /// `None` if the read should go to the writer.
    pub(super) async fn open_replica(
        &mut self,
        id: HostId,
        setup: &Setup<'_>,
        reads: Reads,
    ) -> Option<LinkId> {
        let Reading { is_writing, wrote, .. } = self.reading;
        let host = self.coordinator.backends.host(id).clone();
        // Only a hint gets here from inside a transaction, whose uncommitted writes no replica can have.
        let server = host.reader(
            reads,
            if is_writing && self.transaction.is_none() { Some(Instant::now()) } else { wrote },
        )?;
        // Read-only, so that nothing a query calls can change a replica.
        let settings = match &self.reading.read_only {
            Some((asked, settings)) if Arc::ptr_eq(asked, setup.settings) => settings.clone(),
            _ => {
                let variable = server.known_info()?.transaction_variable("read_only");
                let settings = Arc::new(setup.settings.with([(variable, Some("1".to_owned()))]));
                self.reading.read_only.insert((setup.settings.clone(), settings)).1.clone()
            }
        };
        let setup = Setup { settings: &settings, ..*setup };
        let lease = server.pool.lend_arranged(&setup).await.ok()?;
        server.pool.count(false);
        self.reading.has_used_replica = true;
        Some(self.add(id, lease, true))
    }

    /// A further connection to the server of `first`, in the same state, if one can be spared.
    pub(super) async fn open_beside(&mut self, first: LinkId, setup: &Setup<'_>) -> Option<LinkId> {
        let link = &self.links[first.0];
        let (host, is_replica, pool, settings) =
            (link.host, link.is_replica, link.lease.pool().clone(), link.lease.settings().clone());
        let setup = Setup { settings: &settings, ..*setup };
        let lease = pool.lend_spare(&setup).await?;
        pool.count(false);
        Some(self.add(host, lease, is_replica))
    }
}
