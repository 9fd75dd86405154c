//! Compiles the commit guard, a PostgreSQL module that the agent embeds. It cannot be a crate of the workspace, whose
//! binaries are static.

use std::{env, error::Error, path::Path, process::Command};

// Never compiled here. It makes `cargo fmt` cover the module.
#[cfg(any())]
#[path = "commit-guard/lib.rs"]
mod commit_guard;

const SOURCE: &str = "commit-guard/lib.rs";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={SOURCE}");
    // Under `cargo clippy`, the wrapper is Clippy.
    let mut rustc = Command::new("env");
    rustc.args(env::var("RUSTC_WORKSPACE_WRAPPER")).arg(env::var("RUSTC")?);
    rustc.args([SOURCE, "--crate-name=shoal_commit_guard", "--crate-type=cdylib", "--edition=2024"]);
    rustc.args(["--target", &env::var("TARGET")?]);
    rustc.args(["-Copt-level=s", "-Clto", "-Cpanic=abort", "-Cstrip=symbols", "-Ctarget-feature=-crt-static"]);
    // The module must not depend on the C library of the machine that builds it.
    rustc.arg("-Clink-arg=-nostdlib");
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let status = rustc.arg("-o").arg(Path::new(&env::var("OUT_DIR")?).join("commit_guard.so")).status()?;
    if status.success() { Ok(()) } else { Err(format!("rustc could not compile {SOURCE}").into()) }
}
