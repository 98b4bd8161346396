//! Checks the OpenPGP signature on a release's list of checksums.
//!
//! This module reads the few packets of RFC 9580 that a detached signature and a public key consist of, and decides
//! which keys count. All cryptography is that of libraries. A whole OpenPGP library would add some ninety packages to
//! the build, mostly ciphers.

mod algorithms;
mod armor;
mod keyring;
mod packets;
#[cfg(test)]
mod tests;

use std::time::SystemTime;

use self::keyring::Certificate;
use self::packets::{Signature, Tag};

/// The key that made a good signature.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Signer {
    /// The id of the primary key, even if a subkey signed.
    pub(crate) key_id: String,
    /// Whether the key or the signature has expired.
    pub(crate) expired: bool,
}

/// Why a release's signature is not accepted.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SignatureError {
    #[error("the signature of its checksums cannot be read: {0}")]
    MalformedSignature(Malformed),
    #[error("a signing key from the registry cannot be read: {0}")]
    MalformedKey(Malformed),
    #[error("the signature of its checksums cannot be checked: {0}")]
    Unsupported(Unsupported),
    #[error("the signature of its checksums was not made by a valid signing key of those that the registry lists")]
    NoValidSigner,
}

/// Bytes that are not OpenPGP.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Malformed(&'static str);

/// The name of an algorithm or of a packet's version that terrane lacks.
#[derive(Clone, Debug, thiserror::Error)]
#[error("terrane does not support {0}")]
pub(crate) struct Unsupported(String);

/// Checks that one of the armored `keys` made the detached `signature` of `document`. If several did, one that has not
/// expired is preferred.
pub(crate) fn verify<'a>(
    document: &[u8],
    signature: &[u8],
    keys: impl Iterator<Item = &'a str>,
) -> Result<Signer, SignatureError> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    // What terrane cannot check is reported only if no other key or signature vouches for the document.
    let mut unsupported = Vec::new();
    let signature = armor::decode_if_armored(signature).map_err(SignatureError::MalformedSignature)?;
    let signatures = read_signatures(&signature, &mut unsupported).map_err(SignatureError::MalformedSignature)?;

    let mut signers = Vec::new();
    for armored in keys {
        let keyring = armor::decode(armored).map_err(SignatureError::MalformedKey)?;
        for certificate in Certificate::read_all(&keyring, &mut unsupported).map_err(SignatureError::MalformedKey)? {
            for signature in &signatures {
                match certificate.signer_of(document, signature, now) {
                    Ok(signer) => signers.extend(signer),
                    Err(what) => unsupported.push(what),
                }
            }
        }
    }
    let signer = signers.into_iter().min_by_key(|signer| signer.expired);
    signer.ok_or_else(|| unsupported.pop().map_or(SignatureError::NoValidSigner, SignatureError::Unsupported))
}

fn read_signatures<'a>(bytes: &'a [u8], unsupported: &mut Vec<Unsupported>) -> Result<Vec<Signature<'a>>, Malformed> {
    let mut signatures = Vec::new();
    for (tag, body) in packets::split(bytes)? {
        match tag {
            Tag::Signature => match Signature::read(body)? {
                Ok(signature) => signatures.push(signature),
                Err(what) => unsupported.push(what),
            },
            Tag::Ignorable => {}
            _ => return Err(Malformed("it has a packet that is no signature")),
        }
    }
    Ok(signatures)
}
