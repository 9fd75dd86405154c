//! Running other programs.

use std::ffi::OsStr;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

/// Set for commands inside the lab: the id of the process that started them and stayed outside.
pub const OUTSIDE_VARIABLE: &str = "SHOAL_LAB_OUTSIDE";

/// Whether this process runs on the lab's network.
pub fn is_inside() -> bool {
    std::env::var_os(OUTSIDE_VARIABLE).is_some()
}

/// A command in the machine's own network and mount namespaces, even when the caller runs inside the lab.
/// Downloads need that, and so do daemons that outlive a test. Give it absolute paths.
pub fn outside(program: impl AsRef<OsStr>) -> Command {
    let Some(parent) = std::env::var_os(OUTSIDE_VARIABLE) else {
        return Command::new(program);
    };
    let mut command = Command::new("nsenter");
    command.arg("--target").arg(parent).args(["--net", "--mount", "--"]).arg(program);
    command
}

/// What a finished command left.
#[derive(Debug)]
pub struct Output {
    pub success: bool,
    pub stdout: String,
    pub stderr: String,
}

/// Ways to run a command to its end. Dropping the future kills the command.
pub trait Run: Send {
    /// Feeds it `input` and captures what it prints. A non-zero exit is no error.
    fn capture(&mut self, input: &str) -> impl Future<Output = Result<Output>> + Send;

    /// Feeds it `input` and returns its standard output. A non-zero exit is an error that quotes its complaint.
    fn feed(&mut self, input: &str) -> impl Future<Output = Result<String>> + Send;

    /// Like [`Run::feed`], with no input.
    fn run(&mut self) -> impl Future<Output = Result<String>> + Send {
        self.feed("")
    }
}

impl Run for Command {
    async fn capture(&mut self, input: &str) -> Result<Output> {
        self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = self.spawn().with_context(|| format!("cannot start `{}`", describe(self)))?;
        let mut stdin = child.stdin.take().context("the command has no standard input")?;
        // A command may exit without reading; its status then tells more than the broken pipe.
        let (_, output) =
            tokio::join!(async move { stdin.write_all(input.as_bytes()).await }, child.wait_with_output());
        let output = output?;
        Ok(Output {
            success: output.status.success(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        })
    }

    async fn feed(&mut self, input: &str) -> Result<String> {
        let Output { success, stdout, stderr } = self.capture(input).await?;
        let complaint = if stderr.trim().is_empty() { &stdout } else { &stderr };
        ensure!(success, "`{}` failed: {}", describe(self), complaint.trim());
        Ok(stdout)
    }
}

/// The command line without the `nsenter ... --` wrappers around it.
fn describe(command: &Command) -> String {
    let command = command.as_std();
    let words: Vec<_> =
        [command.get_program()].into_iter().chain(command.get_args()).map(OsStr::to_string_lossy).collect();
    let mut words = words.as_slice();
    while words.first().is_some_and(|program| program == "nsenter")
        && let Some(end) = words.iter().position(|word| word == "--")
    {
        words = &words[end + 1..];
    }
    words.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn descriptions_drop_wrappers_but_keep_the_commands_own_dashes() {
        let mut command = Command::new("nsenter");
        command.args("--mount -- nsenter --net -- kubectl exec pod -- true".split(' '));
        assert_eq!(describe(&command), "kubectl exec pod -- true");
    }

    #[tokio::test]
    async fn a_failure_quotes_the_complaint() {
        let error = Command::new("sh").args(["-c", "cat >&2; exit 1"]).feed("no such plan").await.unwrap_err();
        assert!(error.to_string().ends_with("failed: no such plan"), "{error}");
    }
}
