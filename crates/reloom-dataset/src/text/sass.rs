//! What can be told from the lines of a bare SASS listing.

/// Which axes of a special register, such as `SR_TID`, it reads.
pub fn axes(sass: &str, register: &str) -> [bool; 3] {
    ["X", "Y", "Z"].map(|axis| sass.contains(&format!("{register}.{axis}")))
}
