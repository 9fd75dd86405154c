//! What must stay out of the programs that ship, and out of the lab's own.

use shoal_lab::{Lab, PRODUCT, Run};

/// One line for each crate that building these packages compiles, with its features.
async fn crates(packages: &[&str]) -> String {
    let mut cargo = Lab::new().unwrap().cargo();
    cargo.args(["tree", "--frozen", "--edges=no-dev", "--prefix=none", "--format={p} {f}"]);
    cargo.args(packages.iter().map(|package| format!("--package={package}"))).run().await.unwrap()
}

#[tokio::test]
async fn the_programs_that_ship_cannot_pause_the_clock() {
    let has_test_util =
        |crates: String| crates.lines().any(|line| line.starts_with("tokio ") && line.contains("test-util"));
    assert!(!has_test_util(crates(&PRODUCT).await));
    assert!(has_test_util(crates(&["shoal-testkit"]).await), "`cargo build` and `cargo test` would each compile tokio");

    let build = include_str!("../../../Dockerfile").lines().find(|line| line.contains("cargo build")).unwrap();
    assert!(build.contains("--package"), "the Dockerfile builds with the features of the whole workspace: {build}");
}

#[tokio::test]
async fn the_lab_compiles_no_client_library() {
    let crates = crates(&["shoal-lab"]).await;
    let names: Vec<_> = crates.lines().filter_map(|line| line.split(' ').next()).collect();
    assert!(names.contains(&"tokio"), "{crates}");
    for heavy in ["aws-lc-sys", "hyper", "k8s-openapi", "mongodb", "redis", "rustls", "tokio-postgres"] {
        assert!(!names.contains(&heavy), "the lab depends on {heavy}; move that code to shoal-testkit");
    }
}
