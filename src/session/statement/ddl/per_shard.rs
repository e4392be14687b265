//! A table's DDL as each of its shards runs it.

use super::Interpreter;
use super::shards::Subject;
use super::syntax::{Definition, Head, Verb};
use crate::catalog::PhysicalTable;
use crate::config::{Dml, Placement, Table};
use crate::plan::Edits;
use crate::sql::literal::quote_name;
use crate::sql::{Kind, Scanned, Span};
use crate::wire::{Result, SqlError};

const RENAME: &str = "RENAME TABLE ";

impl Interpreter {
    /// The statement for each shard of the subject.
    pub(super) async fn statements(
        &self,
        head: &Head,
        source: &Scanned<'_>,
        definition: &Definition,
        subject: &Subject,
    ) -> Result<Vec<Vec<u8>>> {
        let mut others = Vec::new();
        for name in &definition.mentioned {
            let other = match self.temporary_named(name) {
                Some(table) => Subject::of(&table),
                None => self.subject(name, Dml::READ).await?,
            };
            others.push((name.span, other));
        }
        if let Some(name) = &definition.new_name {
            let renamed = self.subject(name, Dml::ALL).await?;
            if !is_same_layout(&subject.config, &renamed.config) {
                return Err(SqlError::unsupported(
                    "renaming a table to a name that schema.xml places differently",
                ));
            }
            others.push((name.span, renamed));
        }
        let list = Span::new(
            definition.targets[0].span.start,
            definition.targets[definition.targets.len() - 1].span.end,
        );
        let statement = |(index, shard): (usize, &PhysicalTable)| {
            let mut edits = Edits::default();
            edits.replace(list, shard.qualified.clone());
            for (span, other) in &others {
                edits.replace(*span, neighbour(other, index, shard)?.qualified.clone());
            }
            for &token in &definition.constraints {
                edits.replace(Span::token(token), quote_name(&subject.member_on(shard, &source.name(token))));
            }
            if let Some(end) = definition.columns_end.filter(|_| needs_slot_column(source, &subject.config)) {
                edits.replace(Span::token(end), ", _slot INT)");
            }
            let (mut sql, span) = match &definition.new_name {
                Some(new_name) if head.verb == Verb::Rename => {
                    (RENAME.as_bytes().to_vec(), Span::new(list.start, new_name.span.end))
                }
                _ => (Vec::new(), source.all()),
            };
            edits.splice(span).render(source, &mut sql, |_, _| {});
            Ok(sql)
        };
        subject.shards.iter().enumerate().map(statement).collect()
    }
}

/// The shard of another table that goes with this one.
fn neighbour<'a>(other: &'a Subject, index: usize, shard: &PhysicalTable) -> Result<&'a PhysicalTable> {
    let beside = other.shards.get(index).filter(|each| each.node == shard.node);
    let on_node = || other.shards.iter().find(|each| each.node == shard.node);
    let on_host = || other.shards.iter().find(|each| each.host == shard.host);
    beside.or_else(on_node).or_else(on_host).ok_or_else(|| {
        SqlError::unsupported(format_args!(
            "referring to '{}', which is not on every host of this table",
            other.name
        ))
    })
}

/// Makes one statement for each shard of the renames of tables that lie alike, since applications swap tables so.
pub fn join_renames(work: &mut Vec<(Subject, Vec<Vec<u8>>)>) {
    let hosts = |subject: &Subject| subject.shards.iter().map(|shard| shard.host).collect::<Vec<_>>();
    if work.is_empty() || work.iter().any(|(subject, _)| hosts(subject) != hosts(&work[0].0)) {
        return;
    }
    for (_, statements) in work.split_off(1) {
        for (joined, more) in work[0].1.iter_mut().zip(statements) {
            joined.extend_from_slice(&[b", ", &more[RENAME.len()..]].concat());
        }
    }
}

fn is_same_layout(old: &Table, new: &Table) -> bool {
    let same_nodes = old.shards.iter().map(|shard| shard.node).eq(new.shards.iter().map(|shard| shard.node));
    same_nodes
        && match (&old.placement, &new.placement) {
            (Placement::Single, Placement::Single) | (Placement::Global, Placement::Global) => true,
            (
                Placement::Rule { column, function },
                Placement::Rule { column: new_column, function: new_function },
            ) => column.eq_ignore_ascii_case(new_column) && function == new_function,
            _ => false,
        }
}

/// Mycat writes `_slot` in every INSERT under its CRC32 rule, so a table without it could not go back.
fn needs_slot_column(source: &Scanned<'_>, table: &Table) -> bool {
    let is_named = |token: usize| {
        matches!(source.kind(token), Some(Kind::Word | Kind::QuotedName))
            && source.name(token).eq_ignore_ascii_case("_slot")
    };
    matches!(&table.placement, Placement::Rule { function, .. } if function.slot("0").is_some())
        && !source.all().range().any(is_named)
}
