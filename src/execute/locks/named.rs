//! `GET_LOCK` and its kin. All sessions take their locks on one host, in a connection that each keeps while it holds any.

use crate::config::NodeId;
use crate::execute::{Binding, Executor, Flavour, Job};
use crate::sql::Cursor;
use crate::sql::literal::Literal;
use crate::transaction::Pin;
use crate::wire::{Result, SqlError};

const LOCK_NODE: NodeId = NodeId(0);

/// The locks that a session may hold.
#[derive(Default)]
pub struct NamedLocks {
    /// As literals.
    names: Vec<Vec<u8>>,
    /// Some name was an expression, so only `RELEASE_ALL_LOCKS()` is known to free it.
    has_unknown: bool,
}

impl Executor {
    /// Notes the locks that a query may take, and gives the place where it must run.
    pub(in crate::execute) fn expect_named_locks(&mut self, job: Job<'_>) -> Result<Binding> {
        let home = self.beside(job.plan, LOCK_NODE, None);
        let binding = match job.plan.tables().next() {
            Some(_) => self.single_binding(job).filter(|binding| binding.host == home.host),
            None => Some(home),
        };
        let binding =
            binding.ok_or_else(|| SqlError::unsupported("named locks in a query on these tables"))?;
        let (locks, source) = (&mut self.state.named_locks, job.source);
        for token in source.all().range().filter(|&token| source.is_symbol(token + 1, "(")) {
            if source.name(token).eq_ignore_ascii_case("get_lock") {
                let name = source.span_text(Cursor { source, at: token + 2 }.skip_until(&[","]));
                match Literal::read(name, source.dialect) {
                    Some(_) if locks.names.iter().any(|known| known == name) => {}
                    Some(_) => locks.names.push(name.to_vec()),
                    None => locks.has_unknown = true,
                }
            }
        }
        Ok(binding)
    }

    /// After a query that succeeded, lets the connection go if it holds no lock.
    pub(in crate::execute) async fn review_named_locks(
        &mut self,
        job: Job<'_>,
        binding: &Binding,
    ) -> Result<()> {
        let Self { engine, state, links } = self;
        let Some(&link) = links.pinned(Pin::NamedLocks).first() else { return Ok(()) };
        if job.source.tokens.len() == 4 && job.source.is_word(1, "release_all_locks") {
            state.named_locks = NamedLocks::default();
        }
        let connection = links.connection(link);
        connection.arrange(&state.setup(engine, binding.host, Flavour::default()));
        while let Some(name) = state.named_locks.names.last() {
            connection.send(
                [b"SELECT 1 FROM DUAL WHERE IS_USED_LOCK(", &name[..], b") = CONNECTION_ID()"].concat(),
            );
            match connection.rows().await {
                Ok(rows) if !rows.is_empty() => return Ok(()),
                Err(error) if connection.is_broken() => return Err(error),
                _ => state.named_locks.names.pop(),
            };
        }
        if !state.named_locks.has_unknown {
            links.unpin(link, Pin::NamedLocks);
        }
        Ok(())
    }
}
