//! `connect` and `logs`.

use std::{
    io::{IsTerminal, stdin, stdout},
    os::unix::process::CommandExt,
    process::Command,
};

use anyhow::{Context, Result, ensure};
use futures::{AsyncBufRead, AsyncBufReadExt, Stream, StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::LogParams};
use shoal_api::{Database, Engine, Member, names};

use crate::{
    cluster::{Cluster, explain, name_of},
    completion::databases,
    output::print,
};

pub const CONTAINER: &str = "engine";

#[derive(clap::Args)]
pub struct Connect {
    #[arg(add = databases(), value_parser = name_of::<Database>)]
    name: String,
    /// The member; the leader when left out
    #[arg(long, value_parser = name_of::<Member>)]
    member: Option<String>,
    /// Arguments for the shell, after `--`
    #[arg(last = true)]
    arguments: Vec<String>,
}

/// Starts the shell in a member's pod, from the login that is kept there. So no password is on a command line.
fn script(engine: Engine) -> String {
    let key_value = |program| {
        format!(r#"REDISCLI_AUTH=$(cat password) exec {program} --tls --cacert ca.crt --user "$(cat username)" "$@""#)
    };
    let shell = match engine {
        Engine::PostgreSQL => r#"PGOPTIONS="-c default_transaction_read_only=off -c role=$(sed 's/[ \\]/\\&/g' username)" PGDATABASE=$(cat database) exec psql -h "$PWD" -U postgres "$@""#.into(),
        Engine::Valkey => key_value("valkey-cli"),
        Engine::Redis => key_value("redis-cli"),
        Engine::MongoDB => r#"export HOME=$PWD NAME=$(cat username) PASSWORD=$(cat password)
            login='db.getSiblingDB("admin").auth(process.env.NAME, process.env.PASSWORD)'
            [ $# != 0 ] || set -- --shell
            exec mongosh --quiet --tls --tlsCAFile ca.crt --tlsAllowInvalidHostnames "127.0.0.1/$(cat database)" --eval "$login" "$@""#
            .into(),
    };
    format!("cd {} || exit\n{shell}", names::RUN_DIR)
}

impl Connect {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let status = cluster.database(&self.name).await?.status.unwrap_or_default();
        let hint = cluster.hint(&self.name);
        let place = self.member.or(status.leader).zip(status.engine);
        let (pod, engine) = place.with_context(|| format!("{} has no leader; {hint}", self.name))?;
        let ordinal = pod.strip_prefix(&format!("{}-", self.name)).and_then(|rest| rest.parse::<u32>().ok());
        ensure!(ordinal.is_some(), "{pod} is no member of {}; {hint}", self.name);
        let mut kubectl = Command::new("kubectl");
        kubectl.args(cluster.kubectl_flags()).args(["exec", "--stdin", "--container", CONTAINER]);
        let is_interactive = stdin().is_terminal() && stdout().is_terminal();
        kubectl.args(is_interactive.then_some("--tty")).args([&pod, "--", "sh", "-c", &script(engine), "sh"]);
        Err(kubectl.args(self.arguments).exec()).context("cannot start kubectl")
    }
}

#[derive(clap::Args)]
pub struct Logs {
    #[arg(add = databases(), value_parser = name_of::<Database>)]
    name: String,
    /// The one member; all of them when left out
    #[arg(long, value_parser = name_of::<Member>)]
    member: Option<String>,
    /// Go on printing
    #[arg(short, long)]
    follow: bool,
    /// How many of each member's last lines; -1 for all
    #[arg(long, default_value_t = 100, allow_negative_numbers = true, value_name = "LINES")]
    tail: i64,
    /// Those from before its container last restarted
    #[arg(short, long)]
    previous: bool,
}

/// Selects a database's members' pods.
pub fn members_of(database: &str) -> String {
    format!("{}={database},{} notin ({},placeholder)", names::DATABASE_LABEL, names::ROLE_LABEL, names::POOLER)
}

/// An engine logs statements in their database's encoding.
fn lossy_lines(log: impl AsyncBufRead) -> impl Stream<Item = std::io::Result<String>> {
    stream::try_unfold(Box::pin(log), |mut log| async move {
        let mut line = Vec::new();
        let length = log.read_until(b'\n', &mut line).await?;
        Ok((length > 0).then(|| (String::from_utf8_lossy(line.trim_ascii_end()).into_owned(), log)))
    })
}

impl Logs {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        cluster.database(&self.name).await?;
        let api = cluster.here::<Pod>();
        let mut pods = api.list(&kube::api::ListParams::default().labels(&members_of(&self.name))).await?.items;
        if let Some(member) = &self.member {
            let all = Vec::from_iter(pods.iter().map(ResourceExt::name_any));
            ensure!(all.contains(member), "{member} is not among the pods of {}: {}", self.name, all.join(", "));
            pods.retain(|pod| *member == pod.name_any());
        }
        let Self { follow, previous, tail, .. } = self;
        let tail_lines = (tail >= 0).then_some(tail);
        let asked = LogParams { container: Some(CONTAINER.into()), follow, previous, tail_lines, ..Default::default() };
        let mut logs = Vec::new();
        for name in pods.iter().map(ResourceExt::name_any) {
            // A member that is down must not hide the others.
            match api.log_stream(&name, &asked).await {
                Ok(log) => logs.push(lossy_lines(log).map_ok(move |line| format!("{name} {line}")).boxed()),
                Err(error) => eprintln!("{name}: {}", explain(&error.into())),
            }
        }
        ensure!(!logs.is_empty(), "no pod has such a log; {}", cluster.hint(&self.name));
        let mut lines = if follow { stream::select_all(logs).boxed() } else { stream::iter(logs).flatten().boxed() };
        while let Some(line) = lines.try_next().await? {
            print(&line)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_line_in_another_encoding_hides_no_other() {
        let lines: Vec<_> = lossy_lines(&b"caf\xe9\n\nlast"[..]).try_collect().await.unwrap();
        assert_eq!(lines, ["caf\u{fffd}", "", "last"]);
    }
}
