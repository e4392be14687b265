//! What a statement needs to be allowed: privileges on its tables, and the blacklist's consent.

use super::SourceId;
use super::bound::{Bound, Reference};
use crate::config::{Dml, Forbidden};
use crate::sql::tree::{Comparison, Expr, ExprKind, Statement};
use crate::sql::{Scanned, Span};

#[derive(Debug, Default)]
pub struct Needs {
    /// For each base table.
    pub privileges: Vec<(SourceId, Dml)>,
    pub traits: Vec<Forbidden>,
    /// Traits that it has if the two literals, which stand alone after an OR, are the same.
    tautologies: Vec<(Forbidden, Span, Span)>,
}

impl Needs {
    pub fn of(bound: &Bound<'_>, statement: &Statement, targets: &[SourceId]) -> Self {
        let mut needs = Self::default();
        let (on_targets, verb) = match statement {
            Statement::Query(_) => (Dml::NONE, Forbidden::Select),
            Statement::Insert(insert) => {
                let (update, delete) = (!insert.on_duplicate.is_empty(), insert.is_replace);
                let verb = if delete { Forbidden::Replace } else { Forbidden::Insert };
                (Dml { insert: true, update, delete, select: !insert.returning.is_empty() }, verb)
            }
            Statement::Change(change) => {
                let (verb, without_where, always_true) = match change.is_delete {
                    true => {
                        (Forbidden::Delete, Forbidden::DeleteWithoutWhere, Forbidden::DeleteWhereAlwaysTrue)
                    }
                    false => {
                        (Forbidden::Update, Forbidden::UpdateWithoutWhere, Forbidden::UpdateWhereAlwaysTrue)
                    }
                };
                needs.traits.extend(change.filter.is_none().then_some(without_where));
                needs.note_tautologies(always_true, change.filter.as_ref());
                (
                    Dml {
                        update: !change.is_delete,
                        delete: change.is_delete,
                        select: !change.returning.is_empty(),
                        ..Dml::NONE
                    },
                    verb,
                )
            }
        };
        needs.traits.push(verb);
        for query in bound.blocks.iter().filter_map(|block| block.query) {
            needs.traits.extend(query.tail.into.map(|_| Forbidden::SelectInto));
            let Some(select) = query.select() else { continue };
            let has_star = select.items.iter().any(|item| item.expr.kind == ExprKind::Star(None));
            needs.traits.extend(has_star.then_some(Forbidden::SelectAllColumns));
            needs.note_tautologies(Forbidden::SelectWhereAlwaysTrue, select.filter.as_ref());
            needs.note_tautologies(Forbidden::SelectHavingAlwaysTrue, select.having.as_ref());
        }
        for source in bound.tables_in(bound.source.all()) {
            let dml = if targets.contains(&source) { on_targets } else { Dml::READ };
            needs.privileges.push((source, dml));
        }
        needs
    }

    fn note_tautologies(&mut self, name: Forbidden, condition: Option<&Expr>) {
        let Some(Expr { kind: ExprKind::Or, args: alternatives, .. }) = condition.map(Expr::bare) else {
            return;
        };
        for alternative in alternatives.iter().map(Expr::bare) {
            if let (ExprKind::Compare(Comparison::Equal), [left, right]) =
                (&alternative.kind, &alternative.args[..])
                && [left, right].iter().all(|side| side.kind == ExprKind::Literal)
            {
                self.tautologies.push((name, left.span, right.span));
            }
        }
    }

    pub fn has(&self, wanted: Forbidden, source: &Scanned<'_>) -> bool {
        let holds =
            |&(name, left, right): &_| name == wanted && source.span_text(left) == source.span_text(right);
        self.traits.contains(&wanted) || self.tautologies.iter().any(holds)
    }
}

/// Whether some condition mentions the source's placing column, as `ruleRequired` demands.
pub fn has_key_condition(bound: &Bound<'_>, source: SourceId) -> bool {
    let key = bound.at(source).table().and_then(|table| table.placing_column());
    let is_key = |column: super::bound::ColumnId| column.source == source && Some(column.index) == key;
    let block = &bound.blocks[bound.at(source).block];
    let mut references =
        block.conditions.iter().flat_map(|condition| bound.references_in(condition.expr.span));
    references.any(|(_, reference)| matches!(reference, Reference::Column(column) if is_key(column)))
        || block.shared_columns.iter().copied().any(is_key)
}
