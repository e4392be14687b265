//! Which columns of the stages get an index.

use std::collections::HashSet;

use super::Planner;
use crate::catalog::ColumnKind;
use crate::plan::bound::ColumnId;
use crate::sql::Kind;
use crate::sql::tree::{Comparison, Expr, ExprKind};

impl Planner<'_, '_> {
    pub(super) fn index_join_columns(&mut self) {
        let bound = self.bound;
        let blocks = || bound.blocks.iter().filter(|block| !self.is_lifted(block));
        let equalities = || blocks().flat_map(|block| &block.equalities).flat_map(|each| each.both_ways());
        let mut wanted: Vec<ColumnId> = blocks().flat_map(|block| block.shared_columns.clone()).collect();
        wanted.extend(equalities().map(|(column, _)| column));
        let (mut rounding, mut null_safe) = (HashSet::new(), Vec::new());
        for expr in bound.operations.iter().filter(|each| !self.is_pushed(each.span.start)) {
            match (&expr.kind, &expr.args[..]) {
                (
                    ExprKind::Compare(test @ (Comparison::Equal | Comparison::NullSafeEqual)),
                    [left, right],
                ) => {
                    for (side, value) in [(left, right), (right, left)] {
                        let Some(column) = bound.column(side) else { continue };
                        wanted.extend(bound.references_in(value.span).next().map(|_| column));
                        null_safe
                            .extend(self.origin_of(column).filter(|_| *test == Comparison::NullSafeEqual));
                        rounding.extend(self.could_round(column, value).then_some(column));
                    }
                }
                (ExprKind::In { is_negated: false }, [side]) => {
                    let outputs = expr.query.as_ref().and_then(|query| bound.outputs(query.bare()));
                    wanted.extend(
                        outputs.iter().flatten().filter_map(|(_, output)| bound.output_column(*output)),
                    );
                    wanted.extend(bound.column(side));
                }
                _ => {}
            }
        }
        // A constant passes from column to column along equalities.
        while let Some((column, _)) =
            equalities().find(|(own, other)| rounding.contains(other) && !rounding.contains(own))
        {
            rounding.insert(column);
        }
        let unsafe_columns: Vec<_> =
            rounding.into_iter().filter_map(|column| self.origin_of(column)).collect();
        // In a subquery, MySQL's lookup by `<=>` in a NOT NULL column can miss every row.
        for (stage, position) in null_safe {
            self.stages[stage].columns[position].is_lenient = !bound.source.dialect.is_mariadb;
        }
        for column in wanted {
            if let Some((stage, position)) =
                self.origin_of(column).filter(|each| !unsafe_columns.contains(each))
            {
                self.stages[stage].columns[position].is_indexed = true;
            }
        }
    }

    /// To look a constant up in an index, servers round it to the column's type, and so find 8 equal to 7.5.
    fn could_round(&self, column: ColumnId, value: &Expr) -> bool {
        let bound = self.bound;
        let kind_of = |column| bound.base_column(column).map(|(table, index)| table.columns[index].kind);
        let is_whole = |column| matches!(kind_of(column), Some(ColumnKind::Integer { .. }));
        let may_have_fraction = |part: &Expr| match &part.kind {
            ExprKind::Literal => bound.source.kind(part.span.end - 1) != Some(Kind::Integer),
            ExprKind::Column { .. } => !bound.column(part).is_some_and(is_whole),
            kind => !matches!(kind, ExprKind::Other | ExprKind::Parentheses) || part.query.is_some(),
        };
        bound.column(value).is_none()
            && !matches!(kind_of(column), Some(ColumnKind::Text { .. } | ColumnKind::Binary))
            && (!is_whole(column) || value.has(&may_have_fraction))
    }
}
