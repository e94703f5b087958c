//! Undoes what compilers do to branches, and gives them the form that a programmer would.

pub mod defaults;
pub mod guards;
pub mod threading;
mod tidy;
pub mod unswitch;
pub mod updates;

pub use tidy::{finish, tidy};
