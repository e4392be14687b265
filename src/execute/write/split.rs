//! Splits the rows of an INSERT among the shards. Each keeps the client's own bytes.

use std::borrow::Cow;

use super::super::{Executor, Job};
use super::STAMP;
use super::ids::{Given, generated_column, unexplainable_ids};
use super::keys::Destination;
use super::orphans::ParentKeys;
use super::parts::{Part, Role};
use crate::catalog::TableInfo;
use crate::plan::{Hole, InsertPlan, STAMP_COLUMN};
use crate::sql::literal::{Literal, quote_name};
use crate::sql::{Dialect, Rows};
use crate::wire::{ErrorKind, Result, SqlError};

/// The column in which tables under PartitionByCRC32PreSlot keep each row's slot.
pub const SLOT_COLUMN: &str = "_slot";

/// The rows of one INSERT, as statements.
pub struct Split {
    pub parts: Vec<Part>,
    /// The shard of each part.
    pub shards: Vec<usize>,
    pub first_generated_id: Option<u64>,
    pub last_given_id: Option<u64>,
    pub has_many_rows: bool,
    pub parent_keys: Vec<ParentKeys>,
}

/// One column's value in every row. Each starts as a slice of its row, or empty if the rows lack the column.
struct Filled<'a> {
    column: usize,
    /// Its position in the rows as the client wrote them.
    position: Option<usize>,
    originals: Vec<&'a [u8]>,
    values: Vec<Cow<'a, [u8]>>,
}

/// The columns that the proxy may have to read or supply.
pub fn watched_columns(table: &TableInfo) -> Vec<usize> {
    let slot =
        table.column(SLOT_COLUMN).filter(|_| table.key.as_ref().is_some_and(|key| key.slot("0").is_some()));
    let stamp = table.column(STAMP_COLUMN).filter(|_| table.is_global());
    let has_copies = table.is_global() && table.shards.len() > 1;
    let random =
        (0..table.columns.len()).filter(|&column| has_copies && table.columns[column].has_random_default());
    let placing = table.placing_column().filter(|_| table.is_spread() || slot.is_some());
    let mut columns: Vec<usize> =
        [generated_column(table), placing, slot, stamp].into_iter().flatten().chain(random).collect();
    columns.extend(table.guarded_keys().flatten());
    columns.sort_unstable();
    columns.dedup();
    columns
}

/// Whether rows for this table must go through [`Executor::split`].
pub fn needs_splitting(table: &TableInfo) -> bool {
    table.shards.len() > 1 || !watched_columns(table).is_empty()
}

/// The columns of rows of this width. Without a list, the ones that Mycat adds to a table may be left out.
pub fn listed_columns(table: &TableInfo, insert: &InsertPlan, width: usize) -> Vec<usize> {
    let mut all: Vec<usize> =
        (0..table.columns.len()).filter(|&column| !table.columns[column].is_invisible && width > 0).collect();
    if all.len() > width {
        all.retain(|&column| ![SLOT_COLUMN, STAMP_COLUMN].contains(&table.columns[column].name.as_str()));
    }
    insert.columns.clone().unwrap_or(all)
}

impl Executor {
    /// `text` is `(...), (...)`; `slots` fill the statement's tail.
    pub(super) async fn split(
        &mut self,
        job: Job<'_>,
        insert: &InsertPlan,
        text: &[u8],
        slots: &[Vec<u8>],
    ) -> Result<Split> {
        let (table, dialect) = (job.plan.table(insert.target), job.source.dialect);
        let width = Rows::of(text, dialect).next_with(|_, _| {}).map_or(0, |row| row.width);
        let listed = listed_columns(table, insert, width);
        let blank = |column| Filled {
            column,
            position: listed.iter().position(|&each| each == column),
            originals: Vec::new(),
            values: Vec::new(),
        };
        let mut watched = watched_columns(table);
        for &column in table.parent_keys.iter().filter(|&&column| !table.columns[column].is_generated) {
            let is_known = listed.contains(&column) || table.columns[column].has_random_default();
            watched.extend((is_known && !watched.contains(&column)).then_some(column));
        }
        let mut filled: Vec<Filled<'_>> = watched.into_iter().map(blank).collect();
        filled.sort_by_key(|each| each.position.unwrap_or(usize::MAX));
        let (mut reader, mut rows) = (Rows::of(text, dialect), Vec::new());
        while let Some(row) = reader.next_with(|position, cell| {
            filled
                .iter_mut()
                .filter(|each| each.position == Some(position))
                .for_each(|each| each.originals.push(cell));
        }) {
            if row.width != listed.len() {
                let message = format!("Column count doesn't match value count at row {}", rows.len() + 1);
                return Err(SqlError::new(ErrorKind::ER_WRONG_VALUE_COUNT_ON_ROW, message));
            }
            rows.push(row.text);
        }
        for each in &mut filled {
            each.originals.resize(rows.len(), b"");
            each.values = each.originals.iter().map(|&cell| cell.into()).collect();
        }
        let mut split = Split {
            parts: Vec::new(),
            shards: Vec::new(),
            first_generated_id: None,
            last_given_id: None,
            has_many_rows: rows.len() > 1,
            parent_keys: Vec::new(),
        };
        let destinations = self.fill(job, table, &mut filled, &mut split).await?;
        split.parent_keys = parent_keys(table, insert, &filled, dialect);
        let added = filled.iter().filter(|each| each.position.is_none()).map(|each| each.column);
        let names: Vec<String> = listed
            .iter()
            .copied()
            .chain(added)
            .map(|column| quote_name(&table.columns[column].name))
            .collect();
        let column_list = dialect.charset.encode(&format!(" ({}) VALUES ", names.join(","))).into_owned();
        let mut shards = Vec::new();
        // By shard; with RETURNING, only neighbouring rows share a part, so that the result keeps their order.
        let mut open: Vec<Option<usize>> = vec![None; table.shards.len()];
        for (index, row) in rows.iter().enumerate() {
            let shard = destinations.get(index).map_or(0, |destination| destination.shard);
            let position = open[shard]
                .filter(|&part| !insert.may_move_rows && (!insert.returns_rows || part + 1 == shards.len()))
                .unwrap_or_else(|| {
                    let sql = Vec::with_capacity(if insert.may_move_rows || insert.returns_rows {
                        0
                    } else {
                        text.len() / table.shards.len().min(rows.len()) * 5 / 4
                    });
                    split.parts.push(Part {
                        node: table.shards[shard].node,
                        sql,
                        role: Role::Shard,
                        rows: 0,
                    });
                    shards.push(shard);
                    shards.len() - 1
                });
            open[shard] = Some(position);
            let part = &mut split.parts[position];
            part.sql.extend_from_slice(if part.rows == 0 { b"(" } else { b",(" });
            put_row(row, index, &filled, &mut part.sql);
            part.rows += 1;
        }
        if let Some(first) = split.parts.pop_if(|_| table.is_global()) {
            shards = (0..table.shards.len()).collect();
            let copy = |shard: usize| Part {
                node: table.shards[shard].node,
                sql: first.sql.clone(),
                role: Role::of_copy(shard),
                rows: first.rows,
            };
            split.parts = shards.iter().copied().map(copy).collect();
        }
        for (part, &shard) in split.parts.iter_mut().zip(&shards) {
            let (binding, mut head) = (self.at_shard(job.plan, table, shard), Vec::new());
            binding.render(&insert.head, job, &self.state, &mut head, |_, _| {});
            part.sql.splice(..0, head.into_iter().chain(column_list.iter().copied()));
            part.sql.extend((!insert.tail.is_empty()).then_some(b' '));
            binding.render(&insert.tail, job, &self.state, &mut part.sql, |hole, sql| {
                if let Hole::Slot(slot) = hole {
                    sql.extend_from_slice(&[b"(", &slots[slot][..], b")"].concat());
                }
            });
        }
        Ok(Split { shards, ..split })
    }

    /// Supplies the values that rows leave to the server, and finds each row's shard.
    async fn fill(
        &mut self,
        job: Job<'_>,
        table: &TableInfo,
        filled: &mut [Filled<'_>],
        split: &mut Split,
    ) -> Result<Vec<Destination>> {
        let is_left_out = |value: &[u8]| value.is_empty() || value.eq_ignore_ascii_case(b"default");
        for each in filled.iter_mut() {
            let column = &table.columns[each.column];
            if Some(each.column) == generated_column(table) {
                self.make_literal(&mut each.values).await?;
                if column.is_auto_increment {
                    each.values.iter_mut().for_each(|value| self.spell_out_zero(job.source, value));
                }
                let given: Vec<Given> =
                    each.values.iter().map(|value| self.given_id(table, each.column, value)).collect();
                if job.mode.explains && given.contains(&Given::Nothing) {
                    return Err(unexplainable_ids());
                }
                let ids = self.generate_ids(table, if job.mode.explains { &[] } else { &given }).await?;
                split.first_generated_id = ids.first().copied();
                split.last_given_id = given
                    .iter()
                    .rev()
                    .find_map(|each| if let Given::Id(id) = each { Some(*id) } else { None });
                let lacking = each.values.iter_mut().zip(given).filter(|(_, given)| *given == Given::Nothing);
                lacking.zip(ids).for_each(|((value, _), id)| *value = id.to_string().into_bytes().into());
            } else if column.is_generated {
                return Err(SqlError::unsupported("a generated column as the sharding column"));
            } else {
                let default = match &column.default {
                    _ if column.name == STAMP_COLUMN => STAMP.to_owned(),
                    Some(expression) if column.has_computed_default => expression.replace("\\'", "'"),
                    _ => "DEFAULT".to_owned(),
                };
                each.values
                    .iter_mut()
                    .filter(|value| is_left_out(value))
                    .for_each(|value| *value = default.clone().into_bytes().into());
                if column.has_random_default() {
                    self.make_literal(&mut each.values).await?;
                }
            }
        }
        let Some(key) = filled.iter_mut().find(|each| Some(each.column) == table.placing_column()) else {
            return Ok(Vec::new());
        };
        let mut destinations = self.destinations(table, &mut key.values).await?;
        if table.config.is_scattered && !job.mode.explains {
            let columns = filled.iter_mut().map(|each| (each.column, &mut each.values[..])).collect();
            Box::pin(self.go_to_rivals(job, table, columns, &mut destinations)).await?;
        }
        if let Some(slots) = filled.iter_mut().find(|each| table.columns[each.column].name == SLOT_COLUMN) {
            slots.values = destinations
                .iter()
                .map(|each| each.slot.unwrap_or(0).to_string().into_bytes().into())
                .collect();
        }
        Ok(destinations)
    }
}

fn parent_keys(
    table: &TableInfo,
    insert: &InsertPlan,
    filled: &[Filled<'_>],
    dialect: &Dialect,
) -> Vec<ParentKeys> {
    let keys = |&column: &usize| {
        let info = &table.columns[column];
        let known = |value: &Cow<'_, [u8]>| {
            Literal::read(value, dialect).filter(|it| *it != Literal::Default).map(|_| value.to_vec())
        };
        let values = match filled.iter().find(|each| each.column == column) {
            _ if insert.recomputed.contains(&column) => None,
            Some(each) => each.values.iter().map(known).collect(),
            None => (info.default.is_none() && !info.is_generated).then(Vec::new),
        };
        ParentKeys { column, values }
    };
    table.parent_keys.iter().map(keys).collect()
}

/// Appends a row, after its `(`, with the values that the proxy changed or added.
#[inline]
fn put_row(row: &[u8], index: usize, filled: &[Filled<'_>], sql: &mut Vec<u8>) {
    let (mut rest, mut is_empty) = (row, row.trim_ascii().is_empty());
    for each in filled {
        if each.position.is_none() {
            sql.extend_from_slice(std::mem::take(&mut rest));
            sql.extend((!std::mem::take(&mut is_empty)).then_some(b','));
            sql.extend_from_slice(&each.values[index]);
        } else if let Cow::Owned(value) = &each.values[index] {
            let original = each.originals[index];
            let start = original.as_ptr().addr() - rest.as_ptr().addr();
            sql.extend_from_slice(&rest[..start]);
            sql.extend_from_slice(value);
            rest = &rest[start + original.len()..];
        }
    }
    sql.extend_from_slice(rest);
    sql.push(b')');
}
