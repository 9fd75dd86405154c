//! pgbench, aimed at one database.

use anyhow::{Context, Result};
use shoal_lab::Run;
use shoal_testkit::Binding;
use tempfile::NamedTempFile;
use tokio::process::Command;

pub struct Pgbench {
    binding: Binding,
    authority: NamedTempFile,
}

impl Pgbench {
    pub fn new(binding: Binding) -> Result<Self> {
        let authority = NamedTempFile::new()?;
        std::fs::write(&authority, &binding.authority)?;
        Ok(Self { binding, authority })
    }

    pub fn command(&self) -> Command {
        let (mut command, binding) = (Command::new("pgbench"), &self.binding);
        command
            .env("PGHOST", &binding.host)
            .env("PGPORT", binding.port.to_string())
            .env("PGDATABASE", &binding.database);
        command.env("PGUSER", &binding.username).env("PGPASSWORD", &binding.password);
        command.env("PGSSLMODE", "verify-full").env("PGSSLROOTCERT", self.authority.path());
        command
    }

    /// Transactions per second of a built-in script, with eight clients and prepared statements.
    pub async fn rate(&self, script: &str, seconds: u32) -> Result<f64> {
        let mut command = self.command();
        command.args(["--client=8", "--jobs=2", "--protocol=prepared", "--no-vacuum", "--builtin", script]);
        let report = command.arg(format!("--time={seconds}")).run().await?;
        transactions_per_second(&report).with_context(|| format!("pgbench gave no rate: {report}"))
    }
}

fn transactions_per_second(report: &str) -> Option<f64> {
    report.lines().find_map(|line| line.strip_prefix("tps = "))?.split(' ').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn reads_the_rate_from_a_report() {
        let report = "latency average = 7.5 ms\ntps = 1061.25 (without initial connection time)\n";
        assert_eq!(super::transactions_per_second(report), Some(1061.25));
    }
}
