//! The OpenPGP signature on a release's list of checksums.

use std::io;

use pgp::composed::{Deserializable, DetachedSignature, SignedPublicKey};
use pgp::packet::{Signature, SignatureType};
use pgp::types::{ExpirationDuration, KeyDetails, Tag, Timestamp};

/// The key that made a good signature.
pub(crate) struct Signer {
    /// Of the primary key.
    pub(crate) key_id: String,
    /// Whether the key or the signature has expired.
    pub(crate) expired: bool,
}

/// Checks that one of the armored `keys` signed `document`. A key that has not expired is preferred.
pub(crate) fn verify<'a>(document: &[u8], signature: &[u8], keys: impl Iterator<Item = &'a str>) -> io::Result<Signer> {
    let unreadable = |what| move |error| io::Error::other(format!("{what} cannot be read: {error}"));
    let signatures = DetachedSignature::from_reader_many(signature)
        .and_then(|(all, _)| all.collect::<Result<Vec<_>, _>>())
        .map_err(unreadable("the signature of its checksums"))?;
    let mut signers = Vec::new();
    for armor in keys {
        let ring = SignedPublicKey::from_string_many(armor)
            .and_then(|(all, _)| all.collect::<Result<Vec<_>, _>>())
            .map_err(unreadable("a signing key from the registry"))?;
        for key in &ring {
            signers.extend(signatures.iter().filter_map(|detached| signer(key, &detached.signature, document)));
        }
    }
    let unsigned =
        "the signature of its checksums was not made by a valid signing key of those that the registry lists";
    signers.into_iter().min_by_key(|signer| signer.expired).ok_or_else(|| io::Error::other(unsigned))
}

fn signer(key: &SignedPublicKey, signature: &Signature, document: &[u8]) -> Option<Signer> {
    let primary = &key.primary_key;
    if key.details.revocation_signatures.iter().any(|revocation| revocation.verify_key(primary).is_ok()) {
        return None;
    }
    let certifications = key.details.users.iter().flat_map(|user| {
        let is_own = |it: &&Signature| it.verify_certification(primary, Tag::UserId, &user.id).is_ok();
        user.signatures.iter().filter(is_own)
    });
    let newest = certifications.max_by_key(|it| it.created().map(Timestamp::as_secs));
    let mut expired = has_passed(Some(primary.created_at()), newest.and_then(Signature::key_expiration_time))
        || has_passed(signature.created(), signature.signature_expiration_time());

    if signature.verify(primary, document).is_err() {
        let subkey = key.public_subkeys.iter().find(|subkey| signature.verify(&subkey.key, document).is_ok())?;
        subkey.verify_bindings(primary).ok()?;
        let revoked = subkey.signatures.iter().any(|it| it.typ() == Some(SignatureType::SubkeyRevocation));
        let binding = subkey.signatures.iter().max_by_key(|it| it.created().map(Timestamp::as_secs))?;
        (!revoked && binding.key_flags().sign()).then_some(())?;
        expired |= has_passed(Some(subkey.key.created_at()), binding.key_expiration_time());
    }
    Some(Signer { key_id: hex::encode_upper(primary.legacy_key_id()), expired })
}

fn has_passed(start: Option<Timestamp>, lifetime: Option<ExpirationDuration>) -> bool {
    let life = start.zip(lifetime.and_then(ExpirationDuration::as_secs));
    life.is_some_and(|(start, seconds)| start.as_secs().saturating_add(seconds) < Timestamp::now().as_secs())
}
