//! Moving rows to where the files put them, and finding those that are somewhere else.
//!
//! A `Plan` surveys the tables and says what stands in the way. Rows then move in small atomic
//! batches, so the rows themselves are the only state: a run that was killed is simply run again.

mod batch;
mod carrier;
mod changelog;
mod collisions;
mod copies;
mod governor;
mod job;
mod load;
mod mover;
mod obstacles;
mod outlook;
mod pace;
mod picker;
mod plan;
mod progress;
mod strays;
mod survey;
mod sweep;
mod verify;

pub use mover::Mover;
pub use plan::Plan;
pub use progress::{Progress, Snapshot};
pub use verify::Audit;
