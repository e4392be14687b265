//! Ids for the rows of an INSERT that leave them to the server.

use std::borrow::Cow;

use super::super::Executor;
use crate::catalog::TableInfo;
use crate::sequence::AutoColumn;
use crate::sql::Scanned;
use crate::sql::literal::Literal;
use crate::wire::{Result, SqlError};

/// A sequence hands over the ids between the steps too, and they must fit in memory.
const MAX_SKIPPED_IDS: usize = 1 << 25;

pub fn unexplainable_ids() -> SqlError {
    SqlError::unsupported("EXPLAIN of an INSERT that needs generated ids")
}

/// The column for which the proxy makes ids: because Mycat would, or because the shards' own counters would collide.
pub fn generated_column(table: &TableInfo) -> Option<usize> {
    let own = table.auto_increment_column();
    match table.config.auto_increment {
        true => table.config.primary_key.as_ref().and_then(|name| table.column(name)).or(own),
        false => own.filter(|_| table.shards.len() > 1),
    }
}

/// The proxy's own counter for a table, if it has one.
pub fn auto_column(table: &TableInfo) -> Option<AutoColumn> {
    let column = generated_column(table).filter(|_| !table.config.auto_increment)?;
    Some(AutoColumn {
        schema: table.schema.name.clone(),
        table: table.config.name.clone(),
        column: table.columns[column].name.clone(),
        shards: table.shards.iter().map(|shard| (shard.node, shard.name.clone())).collect(),
    })
}

/// What a row says about its id.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Given {
    Nothing,
    Id(u64),
    /// Something that is no positive integer literal.
    Other,
}

fn rounded_id(text: &str) -> Option<u64> {
    text.parse::<f64>().ok().map(f64::round).filter(|id| (0.0..1e15).contains(id)).map(|id| id as u64)
}

impl Executor {
    /// Outside strict mode, or with IGNORE, text that starts with no number is stored as 0. A shard
    /// would then make an id of its own, for a row that was placed as 0.
    pub(super) fn spell_out_zero(&self, source: &Scanned<'_>, value: &mut Cow<'_, [u8]>) {
        let variables = &self.state.variables;
        let Some(Literal::String { bytes, .. }) = Literal::read(value, &variables.dialect) else { return };
        let first = bytes.trim_ascii_start().iter().find(|byte| !b"+-0".contains(byte));
        let is_strict =
            variables.sql_mode().contains("STRICT_") && !(1..3).any(|token| source.is_word(token, "ignore"));
        if !is_strict && first.is_none_or(|byte| !byte.is_ascii_digit() && *byte != b'.') {
            *value = b"0".to_vec().into();
        }
    }

    /// `value` is empty if the row has none for the column.
    pub(super) fn given_id(&self, table: &TableInfo, column: usize, value: &[u8]) -> Given {
        let number = |digits: &[u8]| {
            let text = str::from_utf8(digits).ok()?;
            text.parse().ok().or_else(|| rounded_id(text.trim()))
        };
        let id = match Literal::read(value, &self.state.variables.dialect) {
            _ if value.is_empty() => return Given::Nothing,
            Some(Literal::Null | Literal::Default) => return Given::Nothing,
            Some(Literal::Number { negative: false, digits, .. }) => number(digits),
            Some(Literal::String { bytes, .. }) => number(&bytes),
            _ => None,
        };
        match id {
            Some(0)
                if table.columns[column].is_auto_increment
                    && !self.state.variables.has_mode("NO_AUTO_VALUE_ON_ZERO") =>
            {
                Given::Nothing
            }
            Some(id) => Given::Id(id),
            None => Given::Other,
        }
    }

    /// An id for each row that gives none, in order. As in MySQL, they stay above the ids given before them.
    pub(super) async fn generate_ids(&self, table: &TableInfo, given: &[Given]) -> Result<Vec<u64>> {
        let (sequences, backends) = (&self.engine.sequences, &self.engine.backends);
        // Drivers work out a batch's ids from the first and `auto_increment_increment`.
        let variables = &self.state.variables;
        let own = |name: &str| variables.get(name).and_then(|value| value.parse::<u64>().ok());
        let step = own("auto_increment_increment").unwrap_or(variables.info.id_spacing.0).max(1);
        let offset = own("auto_increment_offset").unwrap_or(variables.info.id_spacing.1);
        let is_in_step = |id: &u64| id % step == offset % step;
        let Some(counter) = auto_column(table) else {
            let count = given.iter().filter(|each| **each == Given::Nothing).count();
            if count * (step as usize - 1) > MAX_SKIPPED_IDS {
                return Err(SqlError::unsupported("so many sequence ids at this auto_increment_increment"));
            }
            let ids = if count == 0 {
                Vec::new()
            } else {
                sequences.take(&table.config.name.to_uppercase(), count * step as usize, backends).await?
            };
            return Ok(ids.into_iter().map(|id| id as u64).step_by(step as usize).collect());
        };
        let mut ids = Vec::new();
        for run in given.chunk_by(|a, b| (*a == Given::Nothing) == (*b == Given::Nothing)) {
            if run[0] == Given::Nothing {
                let count = run.len() * step as usize;
                let first = sequences.take_for_column(&counter, count, backends).await?;
                ids.extend((first..first + count as u64).filter(is_in_step));
            } else if let Some(greatest) =
                run.iter().filter_map(|each| if let Given::Id(id) = each { Some(*id) } else { None }).max()
            {
                sequences.observe(&counter, greatest);
            }
        }
        Ok(ids)
    }
}
