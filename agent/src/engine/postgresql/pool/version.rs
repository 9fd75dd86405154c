//! Refuses a PgBouncer with known vulnerabilities.

use std::{fs, process::Command};

use anyhow::{Result, bail};
use shoal_api::Pooler;

use crate::children::Children;

/// Every release up to this one lets a user log in as another (CVE-2026-107350).
const LAST_UNSAFE: [u32; 3] = [1, 26, 0];
/// Debian 13's package has the fix from this revision on, and still reports upstream's version.
const DEBIAN_FIXED: (&str, u32) = ("1.24.1-1+deb13u", 3);
/// dpkg's database, and the package's entry in an image that was built without dpkg.
const PACKAGE_RECORDS: [&str; 2] = ["/var/lib/dpkg/status", "/usr/share/pgbouncer/control"];

/// A refusal is also left as the container's termination message, which the pooler controller reports.
pub(super) async fn check(children: &Children) -> Result<()> {
    let mut command = Command::new("pgbouncer");
    command.arg("--version");
    let records = Vec::from_iter(PACKAGE_RECORDS.iter().flat_map(fs::read_to_string)).join("\n\n");
    if let Some(found) = unsafe_version(&children.output(command).await?, &records) {
        let ([major, minor, patch], (package, revision)) = (LAST_UNSAFE, DEBIAN_FIXED);
        let message = format!(
            "{}: the image has PgBouncer {found}, in which a user can log in as another (CVE-2026-107350). Set the chart's \
             pooler.image to this release's shoal-pooler, or to an image with a PgBouncer later than {major}.{minor}.{patch} \
             or with Debian's package {package}{revision} or later",
            Pooler::UNSAFE_IMAGE
        );
        let _ = fs::write("/dev/termination-log", &message);
        bail!(message);
    }
    Ok(())
}

/// The version, unless it is known to be safe. `printed` is the output of `pgbouncer --version`.
fn unsafe_version<'a>(printed: &'a str, records: &'a str) -> Option<&'a str> {
    let upstream =
        printed.strip_prefix("PgBouncer ").and_then(|rest| rest.lines().next()).unwrap_or("of unknown version");
    let numbers: Vec<u32> = upstream.split('.').map_while(|number| number.parse().ok()).collect();
    let record = records.split("\n\n").find(|record| record.lines().any(|line| line == "Package: pgbouncer"));
    let package = record
        .and_then(|record| record.lines().find_map(|line| line.strip_prefix("Version: ")))
        // Otherwise the program on the PATH is not the package's.
        .filter(|version| version.strip_prefix(upstream).is_some_and(|rest| rest.starts_with('-')));
    let revision = package.and_then(|version| version.strip_prefix(DEBIAN_FIXED.0)?.split('+').next()?.parse().ok());
    let is_safe = numbers[..] > LAST_UNSAFE[..] || revision >= Some(DEBIAN_FIXED.1);
    (!is_safe).then(|| package.unwrap_or(upstream))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pgbouncer_that_is_known_to_be_fixed_starts() {
        for (upstream, package, refused) in [
            ("1.24.1", "1.24.1-1+deb13u3", None),
            ("1.24.1", "1.24.1-1+deb13u12+b1", None),
            ("1.26.1", "", None),
            ("2.0.0", "", None),
            ("1.24.1", "1.24.1-1+deb13u2", Some("1.24.1-1+deb13u2")),
            ("1.24.1", "1.24.1-1", Some("1.24.1-1")),
            ("1.24.1", "", Some("1.24.1")),
            ("1.26.0", "", Some("1.26.0")),
            ("1.21.0", "1.24.1-1+deb13u3", Some("1.21.0")),
            ("dev", "", Some("dev")),
        ] {
            let printed = format!("PgBouncer {upstream}\nlibevent 2.1.13-stable\n");
            let records =
                format!("Package: other\nVersion: 1.24.1-1+deb13u9\n\nPackage: pgbouncer\nVersion: {package}\n");
            assert_eq!(unsafe_version(&printed, &records), refused, "{upstream} {package}");
        }
    }
}
