//! pgbench, aimed at one database.

use anyhow::Result;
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
}
