//! Whether a table may be served as the files have it.

use super::{Case, Entry, Layout, Rule};
use crate::wire::{Result, SqlError};

#[derive(Clone, Debug)]
pub enum Verdict {
    Fits {
        is_sampled: bool,
    },
    /// A few rows are misplaced, which is no reason to withhold the others.
    HasStrays(String),
    /// The rows were stored under some other rule, which nothing records.
    Misfit(String),
    /// The files would hide rows; with an example.
    Moves(String),
    /// A reshard has begun and not ended.
    Unfinished,
    /// The same, and the proxy serves the rows wherever they are.
    InTransit,
    /// The rows could not be looked at.
    Unknown(SqlError),
}

impl Verdict {
    /// Why the table must not be served, if it must not.
    pub fn objection(&self, case: &Case) -> Option<String> {
        let cause = match self {
            Self::Misfit(finding) => finding.clone(),
            Self::Moves(example) => format!(
                "the files change where stored rows belong ({example}). Run `mycat-rs reshard` to move them, or undo the edit"
            ),
            Self::Unfinished => "a reshard is unfinished. Run `mycat-rs reshard` to finish it".to_owned(),
            Self::Unknown(error) if case.is_edited() => {
                format!("the files change its layout, and its rows cannot be checked: {}", error.text())
            }
            Self::Fits { .. } | Self::HasStrays(_) | Self::InTransit | Self::Unknown(_) => return None,
        };
        Some(format!("Table {}: {cause}", case.label()))
    }
}

impl Case {
    /// Whether the record vouches for it, or nothing about it could be wrong.
    pub fn needs_no_look(&self) -> bool {
        let is_spread = matches!(self.target.rule, Rule::Key { .. }) && self.target.shards.len() > 1;
        !self.is_edited() && (!is_spread || self.entry.as_ref().is_some_and(|entry| entry.is_sampled))
    }

    /// Whether the copies that the files name are still being filled.
    pub fn is_filling(&self) -> bool {
        self.entry.as_ref().is_some_and(|entry| entry.filling.as_ref() == Some(&self.placing))
    }
}

impl Layout {
    /// It changes nothing.
    pub async fn judge(&self, case: &Case) -> Verdict {
        match case {
            _ if case.is_unfinished() => Verdict::Unfinished,
            _ if case.needs_no_look() => Verdict::Fits { is_sampled: true },
            _ => self.look(case).await.unwrap_or_else(Verdict::Unknown),
        }
    }

    async fn look(&self, case: &Case) -> Result<Verdict> {
        let Some(subject) = self.subject(case).await? else { return Ok(Verdict::Fits { is_sampled: false }) };
        match subject.harm(&self.cluster).await? {
            Some(example) => Ok(Verdict::Moves(example)),
            None => subject.sample(&self.cluster, case).await,
        }
    }

    /// Puts the files' placing of a table in force, in memory, and gives any new shard its table.
    pub async fn accept(&mut self, index: usize, is_sampled: bool) {
        let case = &self.cases[index];
        if case.is_edited()
            && let Ok(Some(mut subject)) = self.subject(case).await
            && let Err(error) = subject.create_missing(&self.cluster).await
        {
            tracing::warn!("table {} cannot be created on its new shards: {}", case.label(), error.text());
        }
        let filling = case.entry.as_ref().and_then(|entry| entry.filling.clone());
        self.enter(index, Entry { filling, ..Entry::settled(case.placing.clone(), is_sampled) });
    }
}
