//! The layout in force: which physical table each row is stored in.
//!
//! It is recorded in the backends (`record`, `store`). Where the files say something else, the rows
//! themselves decide whether that is safe (`edit`); where nothing is recorded, a sample does
//! (`sample`). `review` draws the conclusions, and `guard` holds a running proxy to them.

mod cases;
mod cluster;
mod detour;
mod edit;
mod guard;
pub mod presence;
mod record;
mod review;
mod round;
mod sample;
mod store;
mod subject;
mod suggest;
mod transit;

pub use cases::{Case, Layout};
pub use cluster::{Cluster, concurrently, read_rows};
pub use guard::Guard;
pub use record::{Arrangement, Entry, Rule};
pub use review::Verdict;
pub use round::{Refusal, Round};
pub use subject::{Homes, Site, Subject};

use crate::wire::{ErrorKind, SqlError};

pub fn failure(message: impl Into<String>) -> SqlError {
    SqlError::new(ErrorKind::ER_UNKNOWN_ERROR, message)
}
