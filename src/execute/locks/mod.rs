//! The locks that clients take by name: `LOCK TABLES`, within this proxy and between proxies, and `GET_LOCK`.

mod board;
mod named;
mod peers;
mod session;

pub(super) use board::{LockSeat, TableLocks};
pub(super) use named::NamedLocks;
pub use peers::heed_other_proxies;
pub(super) use session::HeldLocks;
pub use session::LockedTable;
