//! Completion, for kubectl, which runs this program as `kubectl_complete-shoal`, and for a shell.

use std::{env, ffi::OsString, path::Path, time::Duration};

use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate, engine};
use kube::ResourceExt;
use shoal_api::Database;

use crate::cluster::{Cluster, Flags};

const PATIENCE: Duration = Duration::from_secs(2);
/// Tells kubectl not to offer file names.
const NO_FILES: &str = ":4";

/// Answers a request for completions, if the command line is one.
pub fn answer(command: fn() -> clap::Command) -> bool {
    CompleteEnv::with_factory(command).bin("kubectl-shoal").complete();
    let words: Vec<OsString> = env::args_os().collect();
    if words
        .first()
        .and_then(|program| Path::new(program).file_stem())
        .is_none_or(|name| name != "kubectl_complete-shoal")
    {
        return false;
    }
    let last = words.len() - 1;
    let found = engine::complete(&mut command(), words, last, None).unwrap_or_default();
    let lines = found.iter().map(|one| one.get_value().to_string_lossy().into_owned()).chain([NO_FILES.into()]);
    crate::output::print(&lines.collect::<Vec<_>>().join("\n")).is_ok()
}

/// The Databases of the context and namespace that the line names so far.
pub fn databases() -> ArgValueCandidates {
    ArgValueCandidates::new(|| {
        let words: Vec<String> = env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
        let given = |flag: &str| {
            let after = words.windows(2).find(|pair| pair[0] == flag).map(|pair| pair[1].as_str());
            after.or(words.iter().find_map(|word| word.strip_prefix(flag)?.strip_prefix('='))).map(str::to_owned)
        };
        let mut flags = Flags::default();
        flags.namespace = given("-n").or(given("--namespace"));
        (flags.kubeconfig, flags.context) = (given("--kubeconfig").map(Into::into), given("--context"));
        let list = async {
            tokio::time::timeout(PATIENCE, async { Cluster::connect(&flags).await?.list::<Database>("").await }).await?
        };
        let found = crate::block_on(list).unwrap_or_default();
        found.iter().map(|database| CompletionCandidate::new(database.name_any())).collect()
    })
}
