//! Finding the shard of a row from the value of its placing column.

use std::borrow::Cow;

use super::super::{Binding, Executor, Flavour};
use super::VALUES_PER_QUERY;
use crate::catalog::{ShardKey, TableInfo};
use crate::config::Placement;
use crate::sql::literal::{Literal, quote_name};
use crate::transaction::Use;
use crate::wire::{ErrorKind, Result, SqlError};

/// Where a row goes.
#[derive(Clone, Copy, Default)]
pub struct Destination {
    pub shard: usize,
    /// The value for its `_slot` column.
    pub slot: Option<u32>,
}

impl Executor {
    /// The destination of a row for each value, which is SQL. A value that had to be evaluated is
    /// replaced by a literal, so that the row stores what it was placed by.
    pub(super) async fn destinations(
        &mut self,
        table: &TableInfo,
        values: &mut [Cow<'_, [u8]>],
    ) -> Result<Vec<Destination>> {
        let dialect = self.state.variables.dialect;
        self.make_literal(values).await?;
        let Some(key) = &table.key else { return Box::pin(self.find_parents(table, values)).await };
        let is_in_other_zone = key.kind().is_timestamp() && self.state.variables.get("time_zone").is_some();
        let (mut destinations, mut unread) = (Vec::with_capacity(values.len()), Vec::new());
        for (index, value) in values.iter().enumerate() {
            let literal = Literal::read(value, &dialect).filter(|_| !is_in_other_zone);
            match literal.as_ref().and_then(|literal| key.stored(literal)) {
                Some(text) => destinations.push(destination(table, key, &text)?),
                None => {
                    destinations.push(Destination::default());
                    unread.push(index);
                }
            }
        }
        for chunk in unread.chunks(VALUES_PER_QUERY) {
            let cast = |&index: &usize| match is_in_other_zone {
                true => key.cast(
                    &[b"CONVERT_TZ(", &values[index][..], b", @@session.time_zone, @@global.time_zone)"]
                        .concat(),
                ),
                false => key.cast(&values[index]),
            };
            let result = self.select_values(&chunk.iter().map(cast).collect::<Vec<_>>()).await?;
            for (&index, (_, cell)) in chunk.iter().zip(result.first_row()) {
                let is_null =
                    values[index].eq_ignore_ascii_case(b"null") && table.columns[key.column].is_nullable;
                let text = if is_null {
                    "NULL".to_owned()
                } else {
                    key.of_printed(&String::from_utf8_lossy(cell.unwrap_or_default()))
                };
                destinations[index] = destination(table, key, &text)?;
            }
        }
        if table.config.is_in_transit && !table.config.is_scattered {
            let mut shards: Vec<usize> = destinations.iter().map(|each| each.shard).collect();
            Box::pin(self.stay_with_keys(table, key, values, &mut shards)).await?;
            destinations.iter_mut().zip(shards).for_each(|(each, shard)| each.shard = shard);
        }
        Ok(destinations)
    }

    /// Replaces each value that is an expression by the literal it evaluates to.
    pub(super) async fn make_literal(&mut self, values: &mut [Cow<'_, [u8]>]) -> Result<()> {
        let dialect = self.state.variables.dialect;
        let is_expression = |value: &[u8]| !value.is_empty() && Literal::read(value, &dialect).is_none();
        let mut expressions: Vec<&mut Cow<'_, [u8]>> =
            values.iter_mut().filter(|value| is_expression(value)).collect();
        let texts: Vec<Vec<u8>> = expressions.iter().map(|value| value.to_vec()).collect();
        let literals = self.evaluate(&texts).await?;
        expressions.iter_mut().zip(literals).for_each(|(value, literal)| **value = literal.into());
        Ok(())
    }

    /// Looks for a row with each value on every shard, and keeps it from moving until the transaction ends.
    pub(super) async fn shards_holding(
        &mut self,
        table: &TableInfo,
        column: &str,
        values: &[&[u8]],
    ) -> Result<Vec<Option<usize>>> {
        let (mut found, column) = (vec![None; values.len()], quote_name(column));
        for (start, chunk) in (0..).step_by(VALUES_PER_QUERY).zip(values.chunks(VALUES_PER_QUERY)) {
            let Self { engine, state, links } = self;
            let charset = state.variables.dialect.charset;
            let tests: Vec<Vec<u8>> = chunk
                .iter()
                .map(|value| [&charset.encode(&format!("MAX({column} = "))[..], value, b")"].concat())
                .collect();
            for (index, shard) in table.shards.iter().enumerate() {
                let link = links
                    .open(shard.host, &state.setup(engine, shard.host, Flavour::default()), Use::Lock)
                    .await?;
                let from = format!(" FROM {} WHERE {column} IN (", shard.qualified);
                let sql = [
                    b"SELECT ",
                    &tests.join(&b","[..])[..],
                    &charset.encode(&from),
                    &chunk.join(&b","[..]),
                    b") LOCK IN SHARE MODE",
                ];
                links.connection(link).send(sql.concat());
                let row = links.connection(link).rows().await?.pop().unwrap_or_default();
                for (place, _) in
                    found[start..].iter_mut().zip(row).filter(|(_, cell)| cell.as_deref() == Some(b"1"))
                {
                    place.get_or_insert(index);
                }
                if found[start..start + chunk.len()].iter().all(Option::is_some) {
                    break;
                }
            }
        }
        Ok(found)
    }

    async fn find_parents(
        &mut self,
        table: &TableInfo,
        values: &[Cow<'_, [u8]>],
    ) -> Result<Vec<Destination>> {
        let Placement::Child { parent, parent_key, .. } = &table.config.placement else {
            return Err(SqlError::new(
                ErrorKind::ER_BAD_FIELD_ERROR,
                format!("Table '{}' lacks its sharding column", table.name),
            ));
        };
        let parent = self.engine.catalog.table(&table.schema, &parent.name, &self.engine.backends).await?;
        let mut distinct: Vec<&[u8]> = values.iter().map(|value| &value[..]).collect();
        distinct.sort_unstable();
        distinct.dedup();
        let found = self.shards_holding(&parent, parent_key, &distinct).await?;
        let of_value = |value: &Cow<'_, [u8]>| {
            let shard = distinct
                .binary_search(&&value[..])
                .ok()
                .and_then(|position| found[position])
                .ok_or_else(|| {
                    let (parent, value) = (&parent.name, String::from_utf8_lossy(value));
                    let message = format!(
                        "Cannot add or update a child row: '{parent}' has no row with {parent_key} = {value}"
                    );
                    SqlError::new(ErrorKind::ER_NO_REFERENCED_ROW_2, message)
                })?;
            Ok(Destination { shard, slot: None })
        };
        values.iter().map(of_value).collect()
    }

    /// The binding of a statement's tables beside one shard of `table`.
    pub(super) fn at_shard(&self, plan: &crate::plan::Plan, table: &TableInfo, shard: usize) -> Binding {
        self.beside(plan, table.shards[shard].node, Some(shard).filter(|_| table.is_spread()))
    }
}

fn destination(table: &TableInfo, key: &ShardKey, text: &str) -> Result<Destination> {
    let shard = key.place(text).map_err(|reason| {
        let message = format!(
            "Table '{}' has no shard for {} = {text}: {reason}",
            table.name, table.columns[key.column].name
        );
        SqlError::new(ErrorKind::ER_NO_PARTITION_FOR_GIVEN_VALUE, message)
    })?;
    Ok(Destination { shard, slot: key.slot(text) })
}
