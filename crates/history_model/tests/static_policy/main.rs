//! The static policy on invented histories whose truth is known.

mod hindsight;
mod invented;
mod planted;
