//! The dynamic policy's commands, run as a user runs them. The ignored tests need PyTorch
//! or ../shared, and `scripts/test` runs them.

mod emmy;
mod idle_rule;
mod past_power;
mod replay;
mod shipped;
mod site;
mod training;
