//! The packet that prompts a client's kernel to send an acknowledgement.

use std::net::{IpAddr, SocketAddr};

const TCP: u8 = 6;
const HOP_LIMIT: u8 = 64;
const TCP_HEADER: u8 = 20;
/// conntrack passes a stray SYN-ACK on, with the Service's address restored, where it would find other segments invalid. An
/// established connection acknowledges it whatever its sequence number is, and is otherwise unaffected.
const SYN_ACK: u8 = 0x12;

/// A whole IP packet. The kernel fills in an IPv4 header's length and checksum.
pub(super) fn stray(from: SocketAddr, to: SocketAddr) -> Vec<u8> {
    let octets = |end: SocketAddr| match end.ip() {
        IpAddr::V4(ip) => ip.octets().to_vec(),
        IpAddr::V6(ip) => ip.octets().to_vec(),
    };
    let addresses = [octets(from), octets(to)].concat();
    let mut tcp = [from.port().to_be_bytes(), to.port().to_be_bytes()].concat();
    // The sequence and acknowledgement numbers; then the data offset, flags, window, checksum and urgent pointer.
    tcp.extend([0; 8].into_iter().chain([(TCP_HEADER / 4) << 4, SYN_ACK, 0xff, 0xff, 0, 0, 0, 0]));
    let sum = checksum(&[&addresses[..], &[0, TCP, 0, TCP_HEADER], &tcp].concat());
    tcp[16..18].copy_from_slice(&sum.to_be_bytes());
    let header: &[u8] = match from {
        SocketAddr::V4(_) => &[0x45, 0, 0, 0, 0, 0, 0, 0, HOP_LIMIT, TCP, 0, 0],
        SocketAddr::V6(_) => &[0x60, 0, 0, 0, 0, TCP_HEADER, TCP, HOP_LIMIT],
    };
    [header, &addresses, &tcp].concat()
}

/// The Internet checksum (RFC 1071) of an even number of bytes.
fn checksum(bytes: &[u8]) -> u16 {
    let add = |sum: u16, word: &[u8; 2]| {
        let (sum, has_carried) = sum.overflowing_add(u16::from_be_bytes(*word));
        sum + u16::from(has_carried)
    };
    !bytes.as_chunks().0.iter().fold(0, add)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_checksum_is_that_of_rfc_1071() {
        assert_eq!(super::checksum(&[0x00, 0x01, 0xf2, 0x03, 0xf4, 0xf5, 0xf6, 0xf7]), !0xddf2);
    }
}
