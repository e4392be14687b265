//! One table whose rows are to be moved, and the SQL that picks and carries them.

use std::sync::Arc;

use parking_lot::Mutex;

use super::picker::Picker;
use crate::backend::Connection;
use crate::catalog::PhysicalTable;
use crate::config::NodeId;
use crate::execute::Spelling;
use crate::layout::{Cluster, Homes, Layout, Rule, Subject};
use crate::sql::Dialect;
use crate::sql::literal::quote_name;
use crate::wire::Result;

pub struct Job {
    /// Index into the layout's cases.
    pub case: usize,
    pub subject: Subject,
    pub homes: Homes,
    /// The jobs whose rows go along with this one's.
    pub followers: Vec<Follower>,
    /// What a batch picks its rows by.
    pub picker: Picker,
    /// Whether its rows move one by one, and not with the others of their key or with their parent.
    pub is_scattered: bool,
    /// The last `SHOW CREATE TABLE` that was seen to have the subject's columns.
    pub checked_definition: Mutex<Vec<u8>>,
}

pub struct Follower {
    pub job: usize,
    pub join_key: usize,
    pub parent_key: usize,
}

impl Job {
    pub fn new(case: usize, subject: Subject) -> Result<Self> {
        let (homes, picker) = (subject.homes()?, Picker::of_rows(&subject));
        Ok(Self {
            case,
            homes,
            subject,
            followers: Vec::new(),
            picker,
            is_scattered: false,
            checked_definition: Mutex::default(),
        })
    }

    /// Whether every arrangement has all its rows in each shard, so that it is copied and not split.
    pub fn is_whole(&self) -> bool {
        self.subject.earlier.iter().chain([&self.subject.target]).all(|each| each.rule.is_whole())
    }

    /// Whether its rows are placed by finding their parents.
    pub fn follows(&self) -> bool {
        matches!(self.subject.target.rule, Rule::Follows { .. })
    }

    /// The column that places its rows, under the target if that has one.
    pub fn key_column(&self) -> Option<usize> {
        let mut rules =
            [&self.subject.target].into_iter().chain(&self.subject.earlier).map(|each| &each.rule);
        rules.find_map(|rule| match rule {
            Rule::Key { column, .. } | Rule::Follows { join_key: column, .. } => {
                self.subject.column(column).ok()
            }
            Rule::Single | Rule::Global => None,
        })
    }

    pub fn table(&self, site: usize) -> &PhysicalTable {
        &self.subject.sites[site].table
    }

    pub fn site_on(&self, node: NodeId) -> Option<usize> {
        self.subject.sites.iter().position(|site| site.shard.node == node && site.exists)
    }

    pub fn values_sql(&self, columns: &[usize]) -> String {
        columns.iter().map(|&column| self.subject.value_sql(column)).collect::<Vec<_>>().join(",")
    }

    pub fn names_sql(&self, columns: &[usize]) -> String {
        columns
            .iter()
            .map(|&column| quote_name(&self.subject.definition.columns[column].name))
            .collect::<Vec<_>>()
            .join(",")
    }
}

/// Puts parents before their children, and tells each parent its followers.
pub fn arrange_families(jobs: &mut [Job], layout: &Layout) {
    let relation = |job: &Job| {
        let earlier = job.subject.earlier.iter().filter(|_| job.subject.target.rule == Rule::Single);
        [&job.subject.target].into_iter().chain(earlier).find_map(|each| match &each.rule {
            Rule::Follows { parent, join_key, parent_key } => {
                Some((parent.clone(), join_key.clone(), parent_key.clone()))
            }
            _ => None,
        })
    };
    let depth = |job: &Job| std::iter::successors(Some(&job.subject), |each| each.parent.as_deref()).count();
    jobs.sort_by_key(|job| depth(job) + usize::from(relation(job).is_some()));
    for child in 0..jobs.len() {
        let Some((parent, join_key, parent_key)) = relation(&jobs[child]) else { continue };
        let schema = &layout.cases[jobs[child].case].schema;
        let is_parent = |job: &Job| {
            Arc::ptr_eq(&layout.cases[job.case].schema, schema)
                && job.subject.table.name.to_lowercase() == parent
        };
        if let Some(parent) = jobs.iter().position(is_parent)
            && let Ok(join_key) = jobs[child].subject.column(&join_key)
            && let Ok(parent_key) = jobs[parent].subject.column(&parent_key)
        {
            jobs[parent].followers.push(Follower { job: child, join_key, parent_key });
        }
    }
}

/// Turns the cells of one result into literals that store the same values.
pub struct Speller(Vec<Spelling>);

impl Speller {
    /// For the result that `connection` has begun to read.
    pub async fn of(connection: &Connection, cluster: &Cluster, table: &PhysicalTable) -> Result<Self> {
        let info = cluster.backends.host(table.host).info().await?;
        connection
            .columns()
            .iter()
            .map(|column| Spelling::of(&column, &info))
            .collect::<Result<_>>()
            .map(Self)
    }

    /// Those of the result's last columns.
    pub fn last(&self, count: usize) -> &[Spelling] {
        &self.0[self.0.len() - count..]
    }

    pub fn put(&self, position: usize, cell: Option<&[u8]>, sql: &mut Vec<u8>) {
        self.0[position].put(cell, &Dialect::default(), sql);
    }

    pub fn literal(&self, position: usize, cell: Option<&[u8]>) -> Vec<u8> {
        let mut literal = Vec::new();
        self.put(position, cell, &mut literal);
        literal
    }
}
