//! Where the running proxy meets the layout guard.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::Proxy;
use crate::execute::Engine;
use crate::layout::presence::Presence;
use crate::layout::{Refusal, Round};

/// How long clients wait while edited tables are looked at once more.
const LAST_LOOK: Duration = Duration::from_millis(400);
const RETRY_PERIOD: Duration = Duration::from_secs(2);

impl Proxy {
    /// Checks the first configuration against the stored rows, before any client is served.
    pub async fn admit(&self) -> Result<Presence, Refusal> {
        let first = self.engine();
        // A reshard takes its locks before it counts proxies, so one of the two always sees the other.
        let mut presence = Presence::announce(&first.config).await;
        let round = Round::before_serving(&first.config, &first.backends, None).await?;
        if presence.sees_reshard().await {
            let cause = "a reshard is moving rows, or `verify --fix` is; start when it has ended";
            return Err(Refusal(vec![cause.to_owned()]));
        }
        if let Some(config) = round.layout.transit_config() {
            tracing::warn!("a reshard is unfinished; run `mycat-rs reshard` to finish it");
            first.hand_over(first.successor(Arc::new(config)));
        }
        self.engine().guard.adopt(round).await;
        Ok(presence)
    }

    /// Clears and records the tables that the engine began without. It never completes.
    pub async fn settle_layout(&self, engine: &Engine) {
        while !engine.guard.is_settled() && !engine.is_replaced() {
            // Not during a reload or a reshard, whose record this one would overwrite.
            if let Ok(_changes) = self.previous.try_lock()
                && !engine.is_replaced()
            {
                engine.guard.look_again(&engine.config, &engine.backends).await;
            }
            tokio::time::sleep(RETRY_PERIOD).await;
        }
        std::future::pending().await
    }

    /// Puts `next` in force, unless that would hide rows.
    pub(super) async fn succeed(&self, current: &Engine, mut next: Engine) -> Result<(), Refusal> {
        let round = Round::before_serving(&next.config, &next.backends, Some(&current.guard)).await?;
        // A table that was empty, or had no key past some point, may have got one since.
        let edited = round.edited_tables().await;
        let pause = if edited.is_empty() { None } else { current.traffic.pause(&self.activities).await };
        if !edited.is_empty() {
            current.guard.withhold(&edited);
            current.catalog.forget();
            if let Ok(Err(refusal)) = timeout(LAST_LOOK, round.confirm()).await {
                current.guard.release(&edited);
                return Err(refusal);
            }
        }
        if let Some(config) = round.layout.transit_config() {
            next = current.successor(Arc::new(config));
        }
        next.guard.adopt(round).await;
        current.hand_over(next);
        drop(pause);
        Ok(())
    }
}
