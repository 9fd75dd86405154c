//! PostgreSQL's page checksum: 32 interleaved hashes of the page, folded together with its block number.
//!
//! Every byte of a backup passes through it. It is a crate of its own so that every build can optimise it fully.

/// The bytes in a page.
pub const PAGE: usize = 8192;
const LANES: usize = 32;
const PRIME: u32 = 16_777_619;
/// The initial value of each hash.
#[rustfmt::skip]
const SEEDS: [u32; LANES] = [
    0x5B1F36E9, 0xB8525960, 0x02AB50AA, 0x1DE66D2A, 0x79FF467A, 0x9BB9F8A3, 0x217E7CD2, 0x83E13D2C,
    0xF8D4474F, 0xE39EB970, 0x42C6AE16, 0x993216FA, 0x7B093B5D, 0x98DAFF3C, 0xF718902A, 0x0B1C9CDB,
    0xE58F764B, 0x187636BC, 0x5D7B3BB1, 0xE73DE7DE, 0x92BEC979, 0xCCA6C0B2, 0x304A0979, 0x85AA43D4,
    0x783125BB, 0x6CA8EAA2, 0xE407EAC6, 0x4B5CFC3E, 0x9FBF8C76, 0x15CA20BE, 0xF2CA9FD3, 0x959BD756,
];
/// The offsets of `pd_checksum` and `pd_upper` in the page header.
const STORED: usize = 8;
const UPPER: usize = 14;

type Row = [u8; LANES * 4];

#[inline(always)]
fn mix(sums: &mut [u32; LANES], row: &Row) {
    for (sum, word) in sums.iter_mut().zip(row.as_chunks::<4>().0) {
        let value = *sum ^ u32::from_ne_bytes(*word);
        *sum = value.wrapping_mul(PRIME) ^ (value >> 17);
    }
}

/// The checksum that belongs in a page's header. x86-64's baseline has no instruction for multiplying its lanes.
#[multiversion::multiversion(targets("x86_64+avx2"))]
pub fn checksum(page: &[u8; PAGE], block: u32) -> u16 {
    let (rows, mut sums) = (page.as_chunks().0, SEEDS);
    let mut first: Row = rows[0];
    first[STORED..STORED + 2].fill(0);
    mix(&mut sums, &first);
    for row in &rows[1..] {
        mix(&mut sums, row);
    }
    for _ in 0..2 {
        mix(&mut sums, &[0; LANES * 4]);
    }
    (sums.iter().fold(block, |all, sum| all ^ sum) % 65_535 + 1) as u16
}

/// Whether PostgreSQL would read this page. A page that was never initialised has no checksum, and must be all zeros.
pub fn is_sound(page: &[u8; PAGE], block: u32) -> bool {
    match page[UPPER..UPPER + 2] {
        [0, 0] => *page == [0; PAGE],
        _ => page[STORED..STORED + 2] == checksum(page, block).to_ne_bytes(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(block: u32) -> [u8; PAGE] {
        let mut page = [1; PAGE];
        let sum = checksum(&page, block);
        page[STORED..STORED + 2].copy_from_slice(&sum.to_ne_bytes());
        page
    }

    /// The values are what pageinspect's `page_checksum` gives.
    #[test]
    fn the_checksum_is_postgresqls() {
        let sums =
            [(0x01, 0), (0x04, 0), (0xff, 0), (0x01, 50)].map(|(byte, block)| checksum(&[byte; PAGE], block) as i16);
        assert_eq!(sums, [1175, 28338, 3612, 1225]);
    }

    #[test]
    fn a_changed_moved_or_half_blank_page_is_not_sound() {
        let (mut changed, mut half_blank) = (page(7), page(7));
        changed[5000] ^= 1;
        half_blank[..512].fill(0);
        assert!(is_sound(&page(7), 7) && is_sound(&[0; PAGE], 7));
        assert!(!is_sound(&changed, 7) && !is_sound(&page(7), 8) && !is_sound(&half_blank, 7));
    }
}
