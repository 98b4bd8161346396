//! Decides which keys of a keyring may sign: revocations, subkey bindings and expiry (RFC 9580, section 10.1).

use std::borrow::Cow;

use super::algorithms::verifies;
use super::packets::{self, Key, Signature, SignatureType, Tag};
use super::{Malformed, Signer, Unsupported};

/// A primary key, with its user IDs and its subkeys. None of the signatures has been checked yet.
pub(super) struct Certificate<'a> {
    primary: Key<'a>,
    /// It carries a revocation. As in OpenTofu, that is enough: one that does not verify may be damaged, or be that of a
    /// designated revoker.
    is_revoked: bool,
    direct_signatures: Vec<Signature<'a>>,
    /// Each with the user ID that it certifies.
    certifications: Vec<(&'a [u8], Signature<'a>)>,
    subkeys: Vec<Subkey<'a>>,
}

struct Subkey<'a> {
    key: Key<'a>,
    /// Bindings and revocations.
    signatures: Vec<Signature<'a>>,
}

/// The packet that the next signatures are about.
#[derive(Clone, Copy)]
enum Subject<'a> {
    UserId(&'a [u8]),
    LastSubkey,
    Other,
}

impl<'a> Certificate<'a> {
    /// The certificates of a keyring. A key of an unknown version is left out, and noted in `unsupported`.
    pub(super) fn read_all(keyring: &'a [u8], unsupported: &mut Vec<Unsupported>) -> Result<Vec<Self>, Malformed> {
        let packets = packets::split(keyring)?;
        let mut certificates = Vec::new();
        for group in packets.chunk_by(|_, (next, _)| *next != Tag::PublicKey) {
            if let [(Tag::PublicKey, primary), rest @ ..] = group {
                match Key::read(primary)? {
                    Ok(primary) => certificates.push(Self::read(primary, rest, unsupported)?),
                    Err(what) => unsupported.push(what),
                }
            }
        }
        Ok(certificates)
    }

    fn read(
        primary: Key<'a>,
        packets: &[(Tag, &'a [u8])],
        unsupported: &mut Vec<Unsupported>,
    ) -> Result<Self, Malformed> {
        let mut this = Self {
            primary,
            is_revoked: false,
            direct_signatures: Vec::new(),
            certifications: Vec::new(),
            subkeys: Vec::new(),
        };
        let mut subject = Subject::Other;
        for &(tag, body) in packets {
            match tag {
                Tag::UserId => subject = Subject::UserId(body),
                Tag::PublicSubkey => match Key::read(body)? {
                    Ok(key) => {
                        this.subkeys.push(Subkey { key, signatures: Vec::new() });
                        subject = Subject::LastSubkey;
                    }
                    Err(what) => {
                        unsupported.push(what);
                        subject = Subject::Other;
                    }
                },
                // A signature of an unknown version is a third party's: a key signs in its own version.
                Tag::Signature => {
                    if let Ok(signature) = Signature::read(body)? {
                        this.add(signature, subject);
                    }
                }
                Tag::Ignorable => {}
                Tag::PublicKey | Tag::Other => subject = Subject::Other,
            }
        }
        Ok(this)
    }

    fn add(&mut self, signature: Signature<'a>, subject: Subject<'a>) {
        use SignatureType::{Certification, DirectKey, KeyRevocation, SubkeyBinding, SubkeyRevocation};
        match (signature.kind, subject, self.subkeys.last_mut()) {
            (KeyRevocation, _, _) => self.is_revoked = true,
            (DirectKey, _, _) => self.direct_signatures.push(signature),
            (Certification, Subject::UserId(user_id), _) => self.certifications.push((user_id, signature)),
            (SubkeyBinding | SubkeyRevocation, Subject::LastSubkey, Some(subkey)) => subkey.signatures.push(signature),
            _ => {}
        }
    }

    /// This certificate as the signer of `document`, if its primary key or a signing subkey made `signature` and is
    /// not revoked. `now` is in seconds since 1970.
    ///
    /// A self-signature that cannot be checked is an error, as it might end the key's validity.
    pub(super) fn signer_of(
        &self,
        document: &[u8],
        signature: &Signature,
        now: u64,
    ) -> Result<Option<Signer>, Unsupported> {
        let document = match signature.kind {
            SignatureType::BinaryDocument => Cow::Borrowed(document),
            SignatureType::TextDocument => Cow::Owned(with_crlf(document)),
            _ => return Ok(None),
        };
        let mut expired = signature.created.is_some_and(|created| has_expired(created, signature.lifetime, now));
        if !verifies(signature, &self.primary, &[&document])? {
            let Some(subkey) = self.subkey_that_made(signature, &document)? else { return Ok(None) };
            let Some(binding) = subkey.signing_binding(&self.primary)? else { return Ok(None) };
            expired |= has_expired(subkey.key.created, binding.key_lifetime, now);
        }
        if self.is_revoked {
            return Ok(None);
        }
        // A key of version 4 has its lifetime in a certification, and one of version 6 in a direct key signature.
        let direct = self.own_direct_signatures()?;
        for newest in [self.newest_own_certification()?, direct.into_iter().max_by_key(|signature| signature.created)] {
            expired |= newest.is_some_and(|newest| has_expired(self.primary.created, newest.key_lifetime, now));
        }
        Ok(Some(Signer { key_id: hex::encode_upper(self.primary.id()), expired }))
    }

    fn subkey_that_made(&self, signature: &Signature, document: &[u8]) -> Result<Option<&Subkey<'a>>, Unsupported> {
        for subkey in &self.subkeys {
            if verifies(signature, &subkey.key, &[document])? {
                return Ok(Some(subkey));
            }
        }
        Ok(None)
    }

    /// The signatures that the primary key has made over itself alone.
    fn own_direct_signatures(&self) -> Result<Vec<&Signature<'a>>, Unsupported> {
        let mut own = Vec::new();
        for signature in &self.direct_signatures {
            if verifies(signature, &self.primary, &[&self.primary.hashed])? {
                own.push(signature);
            }
        }
        Ok(own)
    }

    /// The last certification that the primary key has made of one of its own user IDs. Older ones are not checked: they
    /// no longer count, and a key that has lived long may have some with a hash that is refused today.
    fn newest_own_certification(&self) -> Result<Option<&Signature<'a>>, Unsupported> {
        let mut by_age: Vec<_> = self.certifications.iter().collect();
        by_age.sort_by_key(|(_, signature)| signature.created);
        for (user_id, signature) in by_age.into_iter().rev() {
            let length = u32::try_from(user_id.len()).unwrap_or(u32::MAX).to_be_bytes();
            let header = if signature.version == 3 { Vec::new() } else { [&[0xb4], &length[..]].concat() };
            if verifies(signature, &self.primary, &[&self.primary.hashed, &header, user_id])? {
                return Ok(Some(signature));
            }
        }
        Ok(None)
    }
}

impl<'a> Subkey<'a> {
    /// The newest binding, if it lets the subkey sign, if every binding is sound, and if the subkey is not revoked.
    fn signing_binding(&self, primary: &Key) -> Result<Option<&Signature<'a>>, Unsupported> {
        let both_keys = [&primary.hashed[..], &self.key.hashed];
        for signature in &self.signatures {
            if signature.kind == SignatureType::SubkeyRevocation || !verifies(signature, primary, &both_keys)? {
                return Ok(None);
            }
            // Without the subkey's own consent, anyone could claim another's signing key as a subkey.
            if signature.allows_signing {
                let Some(Ok(consent)) = signature.embedded.map(Signature::read) else { return Ok(None) };
                let consent = consent?;
                if consent.kind != SignatureType::PrimaryKeyBinding || !verifies(&consent, &self.key, &both_keys)? {
                    return Ok(None);
                }
            }
        }
        Ok(self.signatures.iter().max_by_key(|binding| binding.created).filter(|newest| newest.allows_signing))
    }
}

/// A `lifetime` of zero never ends.
fn has_expired(created: u32, lifetime: u32, now: u64) -> bool {
    lifetime != 0 && u64::from(created) + u64::from(lifetime) < now
}

/// A text document as it is hashed: each line ends in CR LF.
fn with_crlf(text: &[u8]) -> Vec<u8> {
    let mut canonical = Vec::with_capacity(text.len());
    for &byte in text {
        if byte == b'\n' && canonical.last() != Some(&b'\r') {
            canonical.push(b'\r');
        }
        canonical.push(byte);
    }
    canonical
}
