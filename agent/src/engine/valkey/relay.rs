//! The replication link of a replica that has no vote.
//!
//! `WAIT` counts every replica that acknowledges an offset, and an election hears only voters. So such a replica reaches
//! its leader through this relay, which turns each acknowledgement into a heartbeat with offset 0.

use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Context, Result, ensure};
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};

use super::client;

/// The port that a relayed replica announces, by which its leader tells it from the others. Nothing listens there.
pub(super) const ANNOUNCED_PORT: u16 = 1;
/// A replica sends only short commands.
const LONGEST_LINE: u64 = 4096;
const BUFFER: usize = 64 << 10;

/// Dropping it ends its connections.
pub(super) struct Relay {
    /// On the loopback address. The server connects to it without TLS.
    pub(super) port: u16,
    /// While this is true no heartbeat is sent, so the leader does not report the replica as current.
    pub(super) is_behind: watch::Sender<bool>,
    _task: JoinSet<()>,
}

impl Relay {
    pub(super) async fn start(leader: IpAddr) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("starting the replication relay")?;
        let (port, (is_behind, behind), mut task) =
            (listener.local_addr()?.port(), watch::channel(false), JoinSet::new());
        task.spawn(async move {
            let (mut listener, mut connections) = (listener, JoinSet::new());
            loop {
                let (replica, _) = axum::serve::Listener::accept(&mut listener).await;
                while connections.try_join_next().is_some() {}
                // The server logs a failed connection, and tries again.
                connections.spawn(carry(replica, leader, behind.clone()));
            }
        });
        Ok(Self { port, is_behind, _task: task })
    }
}

async fn carry(mut replica: TcpStream, leader: IpAddr, is_behind: watch::Receiver<bool>) -> Result<()> {
    replica.set_nodelay(true)?;
    let (from_replica, mut to_replica) = replica.split();
    let mut from_replica = BufReader::new(from_replica);
    let (from_leader, to_leader) = tokio::io::split(client::remote_stream(leader).await?);
    let mut from_leader = BufReader::with_capacity(BUFFER, from_leader);
    tokio::select! {
        ended = tokio::io::copy_buf(&mut from_leader, &mut to_replica) => Ok(ended.map(drop)?),
        ended = hide_offsets(&mut from_replica, to_leader, is_behind) => ended,
    }
}

async fn hide_offsets(
    mut from: impl AsyncBufRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    is_behind: watch::Receiver<bool>,
) -> Result<()> {
    let heartbeat = redis::cmd("REPLCONF").arg("ACK").arg(0).get_packed_command();
    // The leader sends nothing after its snapshot until the first acknowledgement.
    let mut is_first = true;
    loop {
        let (bytes, words) = read_command(&mut from).await?;
        let is_ack = matches!(&words[..], [command, option, ..]
            if command.eq_ignore_ascii_case(b"REPLCONF") && option.eq_ignore_ascii_case(b"ACK"));
        if !is_ack {
            to.write_all(&bytes).await?;
        } else if std::mem::take(&mut is_first) || !*is_behind.borrow() {
            to.write_all(&heartbeat).await?;
        }
        to.flush().await?;
    }
}

/// One command as it was sent, and its words. A replica that is loading a snapshot sends empty lines.
async fn read_command(from: &mut (impl AsyncBufRead + Unpin)) -> Result<(Vec<u8>, Vec<Vec<u8>>)> {
    let (mut bytes, mut words) = (Vec::new(), Vec::new());
    for _ in 0..read_length(from, '*', &mut bytes).await?.unwrap_or(0) {
        let length = read_length(from, '$', &mut bytes).await?.context("the replica sent a malformed command")?;
        let mut word = vec![0; length + 2];
        from.read_exact(&mut word).await?;
        bytes.extend(&word);
        word.truncate(length);
        words.push(word);
    }
    Ok((bytes, words))
}

/// Appends a line to `bytes`, and returns the number in it if it begins with `marker`.
async fn read_length(
    from: &mut (impl AsyncBufRead + Unpin),
    marker: char,
    bytes: &mut Vec<u8>,
) -> Result<Option<usize>> {
    let mut line = String::new();
    from.take(LONGEST_LINE).read_line(&mut line).await?;
    ensure!(line.ends_with('\n'), "the replica has closed the connection");
    bytes.extend(line.as_bytes());
    Ok(line.trim_end().strip_prefix(marker).map(str::parse::<u16>).transpose()?.map(usize::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packed(commands: &[&str]) -> Vec<u8> {
        let pack = |command: &&str| match *command {
            "" => b"\n".to_vec(),
            _ => redis::Cmd::new().arg(Vec::from_iter(command.split(' '))).get_packed_command(),
        };
        commands.iter().flat_map(pack).collect()
    }

    #[tokio::test]
    async fn no_offset_reaches_the_leader_and_all_else_does() {
        let (login, sync, heartbeat) = ("AUTH user a\r\n*1", "PSYNC ? -1", "REPLCONF ACK 0");
        let sent = packed(&[login, sync, "", "REPLCONF ACK 700 FACK 650", "replconf ack 900"]);
        for (is_behind, wanted) in
            [(false, &[login, sync, "", heartbeat, heartbeat][..]), (true, &[login, sync, "", heartbeat])]
        {
            let mut received = Vec::new();
            hide_offsets(&sent[..], &mut received, watch::channel(is_behind).1).await.unwrap_err();
            assert_eq!(received, packed(wanted));
        }
    }
}
