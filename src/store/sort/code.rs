//! Numbers in one to five bytes. The first byte is never 0 and tells the length, so coding needs no branch.

/// The zeros that follow coded numbers, so that whole words can be read and written.
pub const PADDING: usize = 16;
pub const MAX_BYTES: usize = 5;

/// Appends the codes of `cells`, and then padding. Returns where the padding starts.
pub fn encode(cells: &[u32], bytes: &mut Vec<u8>) -> usize {
    let mut end = bytes.len();
    bytes.resize(end + MAX_BYTES * cells.len() + PADDING, 0);
    let bytes = bytes.as_mut_slice();
    for (code, len) in cells.iter().map(|&cell| code(cell)) {
        bytes[end..][..8].copy_from_slice(&code);
        end += len;
    }
    end
}

/// Appends the code of one number.
pub fn append(cell: u32, bytes: &mut Vec<u8>) {
    let ((code, len), start) = (code(cell), bytes.len());
    bytes.extend_from_slice(&code);
    bytes.truncate(start + len);
}

fn code(cell: u32) -> ([u8; 8], usize) {
    // Divides by 7.
    let extra = ((cell | 1).ilog2() * 37) >> 8;
    (((u64::from(cell) << 1 | 1) << extra).to_le_bytes(), extra as usize + 1)
}

/// The number at `place` in padded bytes. Moves `place` past it.
pub fn decode(bytes: &[u8], place: &mut usize) -> u32 {
    let word = u64::from_le_bytes(*bytes[*place..].first_chunk().expect("the bytes are padded"));
    let len = word.trailing_zeros() + 1;
    *place += len as usize;
    (word >> len & ((1 << (7 * len)) - 1)) as u32
}

/// The start of padded bytes, as a number that sorts as they do.
pub fn prefix(bytes: &[u8]) -> u128 {
    u128::from_be_bytes(*bytes.first_chunk().expect("the bytes are padded"))
}
