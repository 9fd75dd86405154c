//! Keeps the files that are generated from the types current. `SHOAL_GENERATE=1 cargo test --test generated` rewrites them.

mod reference;

use std::{env, fs, path::PathBuf};

use serde_json::Value;

fn definitions() -> Vec<Value> {
    shoal_api::crds().iter().map(|crd| serde_json::to_value(crd).unwrap()).collect()
}

fn keep_current(path: &str, wanted: &str) {
    let file = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
    if env::var_os("SHOAL_GENERATE").is_some() {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, wanted).unwrap();
    }
    let found = fs::read_to_string(&file).unwrap_or_default();
    assert!(found == wanted, "{path} is stale; run SHOAL_GENERATE=1 cargo test --test generated");
}

#[test]
fn the_charts_definitions_are_current() {
    for crd in definitions() {
        let yaml = serde_saphyr::to_string(&crd).unwrap();
        let path = format!("manifests/chart/crds/{}.yaml", crd["spec"]["names"]["plural"].as_str().unwrap());
        keep_current(&path, &format!("# Generated from api-types. Do not edit.\n{yaml}"));
    }
}

#[test]
fn the_reference_is_current() {
    keep_current("docs/reference.md", &reference::render(&definitions()));
}

#[test]
fn every_field_is_described_and_every_list_and_string_is_bounded() {
    for crd in definitions() {
        for (path, schema, _) in reference::fields(reference::root(&crd)) {
            let at = format!("{}: {path}", crd["spec"]["names"]["kind"]);
            assert!(schema["description"].is_string(), "{at} has no description");
            let item = if schema["type"] == "array" { &schema["items"] } else { schema };
            assert!(schema["type"] != "array" || schema["maxItems"].is_number(), "{at} has no maxItems");
            let bounded = item["maxLength"].is_number() || item["enum"].is_array() || item["format"] == "date-time";
            assert!(item["type"] != "string" || bounded, "{at} has no maxLength");
        }
    }
}
