//! The API server's record of write requests. Those of Kubernetes' own components are not in it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::Lab;

/// One create, update, patch or delete, whether or not it changed anything. Absent parts are empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    /// `admin` for tests, `system:serviceaccount:NAMESPACE:NAME` for pods.
    pub user: String,
    pub verb: String,
    /// The plural, such as `leases`.
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    /// The HTTP status of the answer.
    pub code: u64,
    /// When the request arrived, in RFC 3339.
    pub time: String,
}

/// A position in the audit log.
pub struct AuditLog {
    path: PathBuf,
    offset: u64,
}

impl Lab {
    pub(crate) fn audit_file(&self) -> PathBuf {
        self.logs().join("audit.log")
    }

    /// The audit log from now on.
    pub fn audit_log(&self) -> Result<AuditLog> {
        let path = self.audit_file();
        let offset = path.metadata().context("the lab has no audit log; is it up?")?.len();
        Ok(AuditLog { path, offset })
    }
}

impl AuditLog {
    /// The writes answered since the last call.
    pub fn read(&mut self) -> Result<Vec<Write>> {
        let (mut file, mut bytes) = (File::open(&self.path)?, Vec::new());
        file.seek(SeekFrom::Start(self.offset))?;
        file.read_to_end(&mut bytes)?;
        let whole_lines = bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        self.offset += u64::try_from(whole_lines)?;
        Ok(bytes[..whole_lines].split(|byte| *byte == b'\n').filter_map(parse).collect())
    }
}

/// Nothing for a line that was cut short by a killed API server, or that began before our offset.
fn parse(line: &[u8]) -> Option<Write> {
    let event: Value =
        serde_json::from_slice(line).ok().filter(|event: &Value| event["stage"] == "ResponseComplete")?;
    let text = |pointer: &str| event.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
    Some(Write {
        user: text("/user/username"),
        verb: text("/verb"),
        resource: text("/objectRef/resource"),
        subresource: text("/objectRef/subresource"),
        namespace: text("/objectRef/namespace"),
        name: text("/objectRef/name"),
        code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
        time: text("/requestReceivedTimestamp"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_half_written_line_is_read_once_it_is_whole() {
        let line = r#"{"stage":"ResponseComplete","verb":"patch","user":{"username":"admin"}}"#;
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut log = AuditLog { path: file.path().into(), offset: 0 };

        std::fs::write(&file, format!("{line}\n{}", &line[..20])).unwrap();
        assert_eq!(log.read().unwrap().len(), 1);
        std::fs::write(&file, format!("{line}\n{line}\n")).unwrap();
        let writes = log.read().unwrap();
        assert_eq!(writes.iter().map(|write| (&*write.user, &*write.verb)).collect::<Vec<_>>(), [("admin", "patch")]);
    }
}
