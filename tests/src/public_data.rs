//! The public data that is kept beside the checkout.

use std::path::PathBuf;

use crate::repository;

/// One of its files. Mark the test `#[ignore = "needs ../shared"]`: `scripts/test` runs those
/// where the data is at hand.
#[track_caller]
pub fn public_data(name: &str) -> PathBuf {
    let path = repository().join("../shared/data").join(name);
    assert!(path.exists(), "this test needs {}", path.display());
    path
}
