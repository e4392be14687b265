//! Which shards can hold the rows that a statement needs from one table.

use smallvec::{SmallVec, smallvec};

use super::bound::{Bound, ColumnId};
use super::{Edits, Hole, SourceId};
use crate::catalog::{self, ShardKey, Sought};
use crate::sql::literal::Literal;
use crate::sql::tree::{Comparison, Expr, ExprKind};
use crate::sql::{Dialect, Kind, RowCells, Scanned, Span};

/// Conditions on the shard key, with their literals left as spans. Every one rejects NULL.
#[derive(Clone, Debug)]
pub enum Route {
    Anywhere,
    Equal(Span),
    /// A token that holds a list of literals.
    Among(usize),
    Bound {
        literal: Span,
        is_low: bool,
        is_strict: bool,
    },
    All(Vec<Route>),
    Any(Vec<Route>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shards {
    All,
    /// Ascending; empty if no row can match.
    Only(SmallVec<[usize; 4]>),
    /// All, but there is at most one row, and it is probably here.
    Likely(usize),
}

impl Shards {
    pub fn of(shards: impl IntoIterator<Item = usize>) -> Self {
        let mut shards: SmallVec<[usize; 4]> = shards.into_iter().collect();
        shards.sort_unstable();
        shards.dedup();
        Self::Only(shards)
    }

    /// The shards that hold keys equal to any of `literals`.
    pub fn seeking<'a>(
        key: &ShardKey,
        count: usize,
        literals: impl Iterator<Item = Option<Literal<'a>>>,
    ) -> Self {
        let (mut is_needed, mut needed) = (vec![false; count], 0);
        for literal in literals {
            match literal.map_or(Sought::Anywhere, |literal| key.seek(&literal)) {
                Sought::Nowhere => {}
                Sought::At(shard) => needed += usize::from(!std::mem::replace(&mut is_needed[shard], true)),
                Sought::Either { new, former } => (is_needed[new], is_needed[former]) = (true, true),
                Sought::Likely(_) | Sought::Anywhere => return Self::All,
            }
            if needed == count {
                return Self::All;
            }
        }
        Self::Only((0..count).filter(|&shard| is_needed[shard]).collect())
    }

    pub fn intersect(self, other: Self) -> Self {
        match (self, other) {
            (Self::Only(mut own), Self::Only(theirs)) => {
                own.retain(|shard| theirs.binary_search(shard).is_ok());
                Self::Only(own)
            }
            (only @ Self::Only(_), _) | (_, only @ Self::Only(_)) => only,
            (likely @ Self::Likely(_), _) | (_, likely) => likely,
        }
    }

    /// The indexes, out of `count`. Some shard must answer even if no row matches, so it is never empty.
    pub fn to_ask(&self, count: usize) -> Vec<usize> {
        match self {
            Self::Only(shards) if shards.is_empty() => vec![0],
            Self::Only(shards) => shards.to_vec(),
            Self::All | Self::Likely(_) => (0..count).collect(),
        }
    }
}

/// A list of literals, divided by the shard on which each can equal a key.
#[derive(Debug, Default)]
pub struct KeysByShard {
    /// In all three, each literal follows a comma.
    placed: foldhash::HashMap<usize, Vec<u8>>,
    anywhere: Vec<u8>,
    first: Vec<u8>,
}

impl KeysByShard {
    pub fn of(list: &[u8], key: &ShardKey, dialect: &Dialect) -> Self {
        let mut keys = Self::default();
        for cell in RowCells::of(list, dialect) {
            let part = match Literal::read(cell, dialect).map(|literal| key.seek(&literal)) {
                Some(Sought::At(shard)) => keys.placed.entry(shard).or_default(),
                _ => &mut keys.anywhere,
            };
            part.push(b',');
            part.extend_from_slice(cell);
            if keys.first.is_empty() {
                keys.first = [b",", cell].concat();
            }
        }
        keys
    }

    /// Appends a shard's literals. If it has none, the list's first stays.
    pub fn put(&self, shard: usize, sql: &mut Vec<u8>) {
        let (lead, rest) = match self.placed.get(&shard) {
            Some(own) => (own, &self.anywhere[..]),
            None if self.anywhere.is_empty() => (&self.first, &[][..]),
            None => (&self.anywhere, &[][..]),
        };
        sql.extend_from_slice(lead.get(1..).unwrap_or_default());
        sql.extend_from_slice(rest);
    }
}

/// Has each shard get only its own part of a list of keys.
pub(super) fn split_key_lists(bound: &Bound<'_>, edits: &mut Edits) {
    for condition in bound.blocks.iter().flat_map(|block| &block.conditions) {
        if let (ExprKind::In { is_negated: false }, [value, _]) =
            (&condition.expr.kind, &condition.expr.args[..])
            && let Some(column) = bound.column(value)
            && let Some(table) = bound.at(column.source).table().filter(|table| table.is_spread())
            && table.key.as_ref().is_some_and(|key| key.column == column.index && !key.kind().is_timestamp())
            && let Route::Among(list) = Route::of_condition(bound, condition.expr, column, false)
        {
            edits.replace(Span::token(list), Hole::Keys { source: column.source, list });
        }
    }
}

impl Route {
    /// From every condition of the statement that restricts the source's key.
    pub fn of(bound: &Bound<'_>, source: SourceId) -> Self {
        match bound.at(source).table().and_then(|table| table.key.as_ref()) {
            Some(key) => {
                Self::of_column(bound, ColumnId { source, index: key.column }, &|_| false, &mut Vec::new())
            }
            None => Self::Anywhere,
        }
    }

    /// The values of any column that the statement needs, leaving out the column's own conditions that `skips`.
    pub(super) fn of_column(
        bound: &Bound<'_>,
        column: ColumnId,
        skips: &dyn Fn(&Expr) -> bool,
        visited: &mut Vec<ColumnId>,
    ) -> Self {
        visited.push(column);
        let block = &bound.blocks[bound.at(column.source).block];
        let conditions =
            block.conditions.iter().filter(|each| each.prunes.contains(&column.source) && !skips(each.expr));
        let mut routes: Vec<Self> =
            conditions.map(|each| Self::of_condition(bound, each.expr, column, false)).collect();
        let declared = |column| bound.base_column(column).map(|(table, index)| &table.columns[index]);
        let equalities = block.equalities.iter().filter(|equality| equality.prunes.contains(&column.source));
        let equals = equalities.flat_map(|each| each.both_ways()).filter(|(own, _)| *own == column);
        for other in equals.map(|(_, other)| other).chain(bound.outer_columns(column)) {
            let is_alike = declared(column).zip(declared(other)).is_some_and(|(a, b)| a.compares_like(b));
            if is_alike && !visited.contains(&other) {
                routes.push(Self::of_column(bound, other, &|_| false, visited));
            }
        }
        Self::all(routes)
    }

    /// The keys for which `expr` can be true, or, if `is_negated`, false.
    pub fn of_condition(bound: &Bound<'_>, expr: &Expr, column: ColumnId, is_negated: bool) -> Self {
        let expr = expr.bare();
        let compare = |comparison, left: &Expr, right: &Expr| {
            Self::of_comparison(bound, comparison, left, right, column)
        };
        match (&expr.kind, &expr.args[..]) {
            (ExprKind::Not, [inner]) => Self::of_condition(bound, inner, column, !is_negated),
            (ExprKind::And | ExprKind::Or, parts) => {
                let parts = parts.iter().map(|part| Self::of_condition(bound, part, column, is_negated));
                if (expr.kind == ExprKind::And) != is_negated { Self::all(parts) } else { Self::any(parts) }
            }
            (ExprKind::Compare(comparison), [left, right]) => {
                let comparison = if is_negated { comparison.negated() } else { Some(*comparison) };
                comparison.map_or(Self::Anywhere, |comparison| compare(comparison, left, right))
            }
            (ExprKind::Between { is_negated: own }, [value, low, high]) if *own == is_negated => Self::all([
                compare(Comparison::GreaterOrEqual, value, low),
                compare(Comparison::LessOrEqual, value, high),
            ]),
            (ExprKind::Between { .. }, [value, low, high]) => {
                Self::any([compare(Comparison::Less, value, low), compare(Comparison::Greater, value, high)])
            }
            (ExprKind::In { is_negated: own }, [value, list @ ..])
                if *own == is_negated && expr.query.is_none() =>
            {
                Self::any(list.iter().map(|candidate| compare(Comparison::Equal, value, candidate)))
            }
            _ => Self::Anywhere,
        }
    }

    fn of_comparison(
        bound: &Bound<'_>,
        comparison: Comparison,
        left: &Expr,
        right: &Expr,
        column: ColumnId,
    ) -> Self {
        let (left, right) = (left.bare(), right.bare());
        if bound.column(right) == Some(column) && left.kind == ExprKind::Literal {
            return Self::of_comparison(bound, comparison.mirrored(), right, left, column);
        }
        if [left, right].iter().all(|side| side.kind == ExprKind::Parentheses)
            && comparison == Comparison::Equal
        {
            let pairs = left.args.iter().zip(&right.args);
            return Self::all(
                pairs.map(|(left, right)| Self::of_comparison(bound, comparison, left, right, column)),
            );
        }
        if bound.column(left) != Some(column) || right.kind != ExprKind::Literal {
            return Self::Anywhere;
        }
        let literal = right.span;
        let limit = |is_low, is_strict| Self::Bound { literal, is_low, is_strict };
        match comparison {
            Comparison::Equal if bound.source.kind(literal.start) == Some(Kind::List) => {
                Self::Among(literal.start)
            }
            Comparison::NullSafeEqual if bound.source.is_word(literal.start, "null") => Self::Anywhere,
            Comparison::Equal | Comparison::NullSafeEqual => Self::Equal(literal),
            Comparison::Less => limit(false, true),
            Comparison::LessOrEqual => limit(false, false),
            Comparison::Greater => limit(true, true),
            Comparison::GreaterOrEqual => limit(true, false),
            Comparison::NotEqual => Self::Anywhere,
        }
    }

    fn all(routes: impl IntoIterator<Item = Self>) -> Self {
        let flatten = |route| match route {
            Self::All(parts) => parts,
            Self::Anywhere => Vec::new(),
            other => vec![other],
        };
        let mut parts: Vec<Self> = routes.into_iter().flat_map(flatten).collect();
        if parts.len() > 1 { Self::All(parts) } else { parts.pop().unwrap_or(Self::Anywhere) }
    }

    fn any(routes: impl IntoIterator<Item = Self>) -> Self {
        let mut parts: Vec<Self> = routes.into_iter().collect();
        if parts.len() > 1 && !parts.iter().any(Self::is_anywhere) {
            return Self::Any(parts);
        }
        parts.pop().filter(|_| parts.is_empty()).unwrap_or(Self::Anywhere)
    }

    pub fn is_anywhere(&self) -> bool {
        matches!(self, Self::Anywhere)
    }

    /// Whether it allows one value at most.
    pub fn is_point(&self) -> bool {
        match self {
            Self::Equal(_) => true,
            Self::All(parts) => parts.iter().any(Self::is_point),
            _ => false,
        }
    }

    /// The shards, out of `count`, for the literals of one statement.
    pub fn shards(&self, key: &ShardKey, count: usize, source: &Scanned<'_>) -> Shards {
        let read = |text| Literal::read(text, source.dialect);
        match self {
            Self::Anywhere => Shards::All,
            Self::Equal(literal) => {
                match read(source.span_text(*literal)).map(|literal| key.seek(&literal)) {
                    Some(Sought::Nowhere) => Shards::Only(SmallVec::new()),
                    Some(Sought::At(shard)) => Shards::Only(smallvec![shard]),
                    Some(Sought::Likely(shard)) => Shards::Likely(shard),
                    Some(Sought::Either { new, former }) => Shards::of([new, former]),
                    Some(Sought::Anywhere) | None => Shards::All,
                }
            }
            Self::Among(list) => {
                Shards::seeking(key, count, RowCells::of(source.text(*list), source.dialect).map(read))
            }
            Self::Bound { .. } => Self::within_bounds(std::slice::from_ref(self), key, source),
            Self::All(parts) => {
                let others = parts.iter().filter(|part| !matches!(part, Self::Bound { .. }));
                let within = Self::within_bounds(parts, key, source);
                others.fold(within, |shards, part| shards.intersect(part.shards(key, count, source)))
            }
            Self::Any(parts) => {
                let mut union = Vec::new();
                for part in parts {
                    let Shards::Only(shards) = part.shards(key, count, source) else { return Shards::All };
                    union.extend(shards);
                }
                Shards::of(union)
            }
        }
    }

    /// Bounds are taken together, since each alone may reach every shard of a function that wraps.
    fn within_bounds(parts: &[Self], key: &ShardKey, source: &Scanned<'_>) -> Shards {
        let side = |wanted: bool| {
            parts.iter().filter_map(move |part| -> Option<catalog::Bound> {
                let Self::Bound { literal, is_low, is_strict } = *part else { return None };
                let literal =
                    Literal::read(source.span_text(literal), source.dialect).filter(|_| is_low == wanted)?;
                key.bound(&literal, is_low, is_strict)
            })
        };
        key.shards_between(side(true).max(), side(false).min()).map_or(Shards::All, Shards::of)
    }
}
