//! `scull train dynamic`.

use serde_json::Value;

use crate::site::{Site, runs};

/// Trains on a small simulated history, and checks that tract scores as PyTorch does.
fn train(jobs: u32, options: &str) -> (Site, Value) {
    assert!(std::env::var_os("SCULL_PYTHON").is_some(), "run this test with models/check");
    let site = Site::new();
    site.text(&format!("simulate --jobs {jobs}"));
    let saved = site.json(&format!("train dynamic --name trial {options}"));
    assert!(saved["training"]["tract_differs_by"].as_f64().unwrap() < 1e-4, "{saved}");
    (site, saved)
}

#[test]
#[ignore = "needs PyTorch"]
fn a_network_trained_under_torchrun_agrees_with_tract_knows_a_hang_and_is_then_in_force() {
    let (site, saved) = train(6000, "--epochs 7 --processes 2");
    assert_eq!(saved["training"]["processes"], 2);
    assert!(saved["trained_on"]["until"].as_i64() < saved["tuned_on"]["from"].as_i64());
    let scores = site.score(&[runs(&[(200.0, 150)]), runs(&[(200.0, 30), (50.0, 120)])]);
    assert_eq!(scores.0["model"], "trial");
    assert_eq!(scores.0["trained_on_simulated_power"], true);
    let p_failed = scores.p_failed();
    assert!(p_failed[29] < Some(0.5) && p_failed[149] > Some(0.5), "{p_failed:?}");
}

#[test]
#[ignore = "needs PyTorch"]
fn the_papers_network_agrees_with_tract_and_scores_alike_with_and_without_padding() {
    let rows = [runs(&[(200.0, 12)]), runs(&[(200.0, 6), (50.0, 6)])];
    let [padded, unpadded] = ["paper", "paper-unpadded"].map(|network| {
        let (site, saved) = train(1000, &format!("--epochs 1 --network {network}"));
        assert_eq!(saved["training"]["parameters"], 32_003);
        site.score(&rows).p_failed().into_iter().flatten().collect::<Vec<_>>()
    });
    assert_eq!((padded.len(), unpadded.len()), (10, 10));
    assert!(
        padded.iter().zip(&unpadded).all(|(a, b)| (a - b).abs() < 1e-4),
        "{padded:?} {unpadded:?}"
    );
}

#[test]
fn a_model_from_elsewhere_is_tuned_without_python() {
    let site = Site::new();
    site.text("simulate --jobs 5000 --seed 4");
    let shipped = concat!(env!("CARGO_MANIFEST_DIR"), "/../models/dynamic.onnx");
    std::fs::copy(shipped, site.path("other.onnx")).unwrap();
    let saved = site.json("train dynamic --from other.onnx --name tuned --python /nowhere");
    assert!(saved["tuned_on"]["jobs"].as_u64().is_some_and(|jobs| (400..=500).contains(&jobs)));
    assert_eq!(site.score(&[runs(&[(200.0, 5)])]).0["thresholds"], saved["thresholds"]);
    let text = site.text("train dynamic --from other.onnx --out mine.onnx");
    assert!(text.contains("`scull replay dynamic --model mine.onnx`"), "{text}");
}

#[test]
fn what_cannot_be_trained_is_refused_with_the_reason() {
    let (short, long) = (Site::new(), Site::new());
    short.text("simulate --jobs 20");
    short.assert_refuses("train dynamic", "the history is too short");
    long.text("simulate --jobs 1000");
    long.assert_refuses("train dynamic --python /nowhere", "can't run /nowhere");
    long.assert_refuses("train dynamic --out nowhere/m.onnx", "can't write nowhere/m.onnx");
    long.assert_refuses("train dynamic --name a/b", "the name \"a/b\"");
    assert!(!long.path("state/dynamic.onnx").exists());
}
