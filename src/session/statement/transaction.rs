//! BEGIN, COMMIT, ROLLBACK and savepoints.

use super::Interpreter;
use crate::config::NodeId;
use crate::execute::{Executor, Flavour, schema_for};
use crate::sql::Cursor;
use crate::wire::Result;

impl Interpreter {
    pub(super) async fn control_transaction(&mut self, mut cursor: Cursor<'_>) -> Result<()> {
        if cursor.eat_any(&["begin work", "begin", "start transaction"]).is_some() {
            return self.begin(cursor).await;
        }
        let phrases =
            ["commit work", "commit", "rollback work", "rollback", "savepoint", "release savepoint"];
        let verb = cursor.eat_any(&phrases).ok_or_else(|| cursor.error())?;
        let is_partial = verb.starts_with("rollback") && cursor.eat_any(&["to savepoint", "to"]).is_some();
        if is_partial || verb.ends_with("savepoint") {
            let name = cursor.name()?;
            cursor.expect_end()?;
            self.executor.join_transaction();
            let links = &mut self.executor.links;
            return match verb {
                "savepoint" => links.savepoint(&name).await,
                "release savepoint" => links.release_savepoint(&name),
                _ => links.rollback_to(&name).await,
            };
        }
        let chains = cursor.eat_any(&["and chain", "and no chain"]) == Some("and chain");
        cursor.eat("no release");
        cursor.expect_end()?;
        let Executor { state, links, .. } = &mut self.executor;
        let ended = links.characteristics().unwrap_or_else(|| state.take_characteristics());
        if verb.starts_with("commit") {
            links.commit().await?
        } else {
            links.rollback().await
        }
        if chains {
            links.begin(ended);
        }
        Ok(())
    }

    async fn begin(&mut self, mut cursor: Cursor<'_>) -> Result<()> {
        let options = ["with consistent snapshot", "read only", "read write"];
        let options = if cursor.is_done() {
            Vec::new()
        } else {
            cursor.list(|each| each.eat_any(&options).ok_or_else(|| each.error()))?
        };
        cursor.expect_end()?;
        self.unlock().await?;
        if options.contains(&"with consistent snapshot") {
            self.executor.keep_snapshots_whole(cursor.source).await;
        }
        let Executor { engine, state, links } = &mut self.executor;
        let mut characteristics = state.take_characteristics();
        if let Some(access) = options.iter().find(|option| option.starts_with("read")) {
            (characteristics.is_read_only, characteristics.are_special) = (*access == "read only", true);
        }
        links.begin(characteristics);
        if options.contains(&"with consistent snapshot") {
            let schemas =
                state.user.schemas.iter().filter_map(|name| schema_for(engine, &state.user, name).ok());
            let mut nodes: Vec<NodeId> = schemas.flat_map(|schema| schema.nodes.clone()).collect();
            nodes.sort_unstable();
            nodes.dedup();
            if let Err(error) =
                links.pin_all(&nodes, |host| state.setup(engine, host, Flavour::default())).await
            {
                links.rollback().await;
                return Err(error);
            }
        }
        Ok(())
    }
}
