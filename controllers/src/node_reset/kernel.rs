//! How connections are reset. Only parsed addresses and numbers reach a script or a command line.
//!
//! An nftables rule answers every packet for a target with a TCP reset. A client that is idle, or that waits for a result, sends
//! no packet, so each connection in the conntrack table is also *prompted*: it gets a stray segment in the server's name, which
//! the client's kernel acknowledges (RFC 5961). The rule resets that acknowledgement.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
    process::Stdio,
};

use anyhow::{Context, Result, ensure};
use socket2::{Domain, Protocol, Socket, Type};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};

use super::{
    decide::{Cause, Target},
    segment,
};
use crate::node_firewall::nft;

/// Removes the rules, whether or not there are any.
pub const REMOVAL: &str = "add table inet shoal_reset\ndelete table inet shoal_reset\n";
/// The kernel forgets a target that is not renewed, so a process that dies or hangs blocks no one.
const EXPIRY: &str = "5s";
/// With this protocol, a raw socket sends whole IP packets and receives none.
const IPPROTO_RAW: i32 = 255;

/// Fails if a program, a capability or a part of the kernel is missing.
pub(super) async fn check() -> Result<()> {
    raw_socket(Domain::IPV4)?;
    nft(&format!("{}{REMOVAL}", table(&[]))).await?;
    let counted = Command::new("conntrack").arg("--count").output().await.context("cannot run conntrack")?;
    ensure!(counted.status.success(), "conntrack fails: {}", String::from_utf8_lossy(&counted.stderr).trim());
    Ok(())
}

/// A script that replaces the table `shoal_reset`. Without targets there is no table, and so no cost for any packet.
pub(super) fn ruleset(targets: &[Target]) -> String {
    if targets.is_empty() { REMOVAL.into() } else { table(targets) }
}

fn table(targets: &[Target]) -> String {
    let (mut sets, mut rules) = (String::new(), String::new());
    for (family, kind, is_v6) in [("ip", "ipv4_addr", false), ("ip6", "ipv6_addr", true)] {
        for (name, cause) in [("deposed", Cause::Deposed), ("unreachable", Cause::Unreachable)] {
            let own = targets.iter().filter(|target| target.cause == cause && target.address.is_ipv6() == is_v6);
            let elements = Vec::from_iter(own.map(|one| format!("{} . {}", one.address.ip(), one.address.port())));
            let elements =
                if elements.is_empty() { String::new() } else { format!("elements = {{ {} }};", elements.join(", ")) };
            let set = format!("{name}_{family}");
            sets +=
                &format!(" set {set} {{ type {kind} . inet_service; flags timeout; timeout {EXPIRY}; {elements} }}\n");
            let through_service = if cause == Cause::Deposed { "ct status dnat " } else { "" };
            rules += &format!("  {family} daddr . tcp dport @{set} {through_service}reject with tcp reset\n");
        }
    }
    // Pods' packets are forwarded, and those of clients on the host's network are output.
    let chain =
        |hook| format!(" chain {hook} {{\n  type filter hook {hook} priority filter - 2; policy accept;\n{rules} }}\n");
    format!("{REMOVAL}table inet shoal_reset {{\n{sets}{}{}}}\n", chain("forward"), chain("output"))
}

/// A connection, as its replies travel before any address translation is undone.
#[derive(Debug, PartialEq)]
pub(super) struct Flow {
    pub(super) server: SocketAddr,
    pub(super) client: SocketAddr,
    pub(super) is_through_service: bool,
}

impl Flow {
    /// From a line of `conntrack --dump`, which has the original direction's addresses and ports and then the reply's.
    pub(super) fn parse(line: &str) -> Option<Self> {
        let value = |key, direction| line.split(' ').filter_map(|word| word.strip_prefix(key)).nth(direction);
        let end = |ip, port, direction| {
            Some(SocketAddr::new(value(ip, direction)?.parse().ok()?, value(port, direction)?.parse().ok()?))
        };
        let (dialed, server, client) =
            (end("dst=", "dport=", 0)?, end("src=", "sport=", 1)?, end("dst=", "dport=", 1)?);
        Some(Self { server, client, is_through_service: dialed != server })
    }
}

/// Prompts every established connection that the rules for these targets would reset.
pub(super) async fn prompt(targets: &[Target]) -> Result<()> {
    let causes = BTreeMap::from_iter(targets.iter().map(|target| (target.address, target.cause)));
    let mut counts = BTreeMap::<SocketAddr, usize>::new();
    for is_v6 in BTreeSet::from_iter(causes.keys().map(SocketAddr::is_ipv6)) {
        let (family, socket) =
            if is_v6 { ("ipv6", raw_socket(Domain::IPV6)?) } else { ("ipv4", raw_socket(Domain::IPV4)?) };
        let mut dump = Command::new("conntrack");
        dump.args(["--dump", "--family", family, "--proto", "tcp", "--state", "ESTABLISHED"]);
        let mut dump = dump.stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true).spawn()?;
        let mut lines = BufReader::new(dump.stdout.take().context("no pipe")?).lines();
        while let Some(line) = lines.next_line().await? {
            let Some(flow) = Flow::parse(&line) else { continue };
            if causes.get(&flow.server).is_some_and(|cause| flow.is_through_service || *cause == Cause::Unreachable) {
                let to = SocketAddr::new(flow.client.ip(), 0);
                // The client's pod may be gone, which is no reason to skip the others.
                let is_sent = socket.send_to(&segment::stray(flow.server, flow.client), &to.into()).is_ok();
                *counts.entry(flow.server).or_default() += usize::from(is_sent);
            }
        }
        ensure!(dump.wait().await?.success(), "conntrack cannot list the connections");
    }
    for (server, connections) in counts {
        tracing::info!(%server, connections, cause = ?causes.get(&server), "resetting connections");
    }
    Ok(())
}

fn raw_socket(domain: Domain) -> Result<Socket> {
    let socket =
        Socket::new(domain, Type::RAW, Some(Protocol::from(IPPROTO_RAW))).context("cannot open a raw socket")?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}
