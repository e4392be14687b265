//! Why a job fails.

use std::io;
use std::path::{Path, PathBuf};

use crate::transfer::session::SqlError;
use crate::transfer::split::SplitError;

#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    #[error(transparent)]
    Sql(#[from] SqlError),
    #[error(transparent)]
    Split(#[from] SplitError),
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("cannot keep the job's progress in {}: {cause}; name another folder with --state-dir", path.display())]
    StateFolder { path: PathBuf, cause: io::Error },
    #[error("this job is already running: {} is locked", .0.display())]
    AlreadyRunning(PathBuf),
    #[error("{input} gives {read} columns, but the writer names {written} of {table}")]
    ColumnCount { input: String, read: usize, table: String, written: usize },
    #[error("{table} has no column {column}")]
    NoSuchColumn { table: String, column: String },
    #[error(
        "{table} uses {engine}, which cannot roll back, so a retry could duplicate rows: \
         run ALTER TABLE {table} ENGINE=InnoDB"
    )]
    NoTransactions { table: String, engine: String },
    #[error("{} exists, and writeMode is nonConflict", .0.display())]
    FileConflict(PathBuf),
    #[error(
        "a commit to {0} was cut off, and there is no way to learn its outcome: the table has no unique key \
         among the copied columns, and no marker table could be created beside it. Remove the copied rows, \
         then run with --restart"
    )]
    UnknownOutcome(String),
    #[error(
        "{0} holds fewer rows than an earlier run of this job wrote: run with --restart to copy all again"
    )]
    TargetShrank(String),
    #[error("the reader failed after some rows were printed, and a retry would print them twice: {0}")]
    PrintedPart(Box<CopyError>),
    #[error("{rejected} rejected, {verdict}")]
    TooManyRejected { rejected: String, verdict: String },
    #[error("cannot verify: {0}")]
    CannotVerify(String),
    #[error("the copy differs from its source:\n  {}", .0.join("\n  "))]
    Differs(Vec<String>),
    /// The sink has changed to a slower way of writing that can reject a row, and wants the part again.
    #[error("the part holds a row that may have to be rejected")]
    NeedsCare,
}

impl CopyError {
    /// For `map_err` on the result of an operation on `path`.
    pub(super) fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::File { path: path.to_owned(), cause }
    }
}
