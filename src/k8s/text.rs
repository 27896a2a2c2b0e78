//! Helpers for text that may contain user input.

/// Cuts text that may contain user input to one bounded line. The API server drops a warning with a
/// control character in it, and a terminal would obey one.
pub fn printable(text: &mut String) {
    const MAX_BYTES: usize = 1000;
    if text.len() > MAX_BYTES {
        text.truncate(text.floor_char_boundary(MAX_BYTES));
        text.push_str("...");
    }
    let is_plain_ascii = text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'));
    if !is_plain_ascii {
        *text = text.replace(char::is_control, " ");
    }
}

/// FNV-1a. Names of SizeRecords are made from it, so it is the same in every release.
pub fn stable_hash<'a>(texts: impl IntoIterator<Item = &'a str>) -> u64 {
    let mut hash = 0xcbf2_9ce4_8422_2325_u64;
    for text in texts {
        for byte in text.bytes().chain([0xff]) {
            hash = (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
        }
    }
    hash
}
