//! Tells images apart without keeping their names, which may be confidential.

use std::{convert::Infallible, fmt, str::FromStr};

use serde::{Deserialize, Deserializer};

use super::{quantity::parse_scalar, text::stable_hash};

/// Starts the name that a snapshot gives an image.
const HASHED: &str = "hashed-";

/// A hash of an image's name, less its tag and digest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ImageId(u64);

impl FromStr for ImageId {
    type Err = Infallible;

    fn from_str(image: &str) -> Result<Self, Infallible> {
        if let Some(hex) = image.strip_prefix(HASHED)
            && let Ok(hash) = u64::from_str_radix(hex, 16)
        {
            return Ok(Self(hash));
        }
        let name = image.split_once('@').map_or(image, |(name, _)| name);
        let repository = match name.rsplit_once(':') {
            // A colon before a slash starts the registry's port.
            Some((repository, tag)) if !tag.contains('/') => repository,
            Some(_) | None => name,
        };
        Ok(Self(stable_hash([repository])))
    }
}

impl fmt::Display for ImageId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{HASHED}{:016x}", self.0)
    }
}

impl<'de> Deserialize<'de> for ImageId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_scalar(deserializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_or_digest_makes_no_other_image_and_a_port_does() {
        let id = |image: &str| image.parse::<ImageId>().unwrap();
        let plain = id("example.org:5000/ci/build");
        assert_eq!(plain, id("example.org:5000/ci/build:1.2"));
        assert_eq!(plain, id("example.org:5000/ci/build:1.2@sha256:ab"));
        assert_eq!(plain, id(&plain.to_string()));
        assert_ne!(plain, id("example.org:5000/ci/test"));
    }
}
