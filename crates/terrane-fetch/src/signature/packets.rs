//! The layout of keys and signatures. Section numbers are those of RFC 9580.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};

use super::{Malformed, Unsupported};

const CUT_SHORT: Malformed = Malformed("a packet is cut short");

/// The result of reading a packet that may be sound and yet of an unknown version.
type Read<T> = Result<Result<T, Unsupported>, Malformed>;

/// Takes fields from the front of a packet.
pub(super) struct Fields<'a>(pub(super) &'a [u8]);

impl<'a> Fields<'a> {
    pub(super) fn bytes(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..count).ok_or(CUT_SHORT)
    }

    fn byte(&mut self) -> Result<u8, Malformed> {
        self.0.split_off_first().copied().ok_or(CUT_SHORT)
    }

    /// A big-endian number of `width` bytes, at most four.
    fn number(&mut self, width: usize) -> Result<u32, Malformed> {
        Ok(self.bytes(width)?.iter().fold(0, |number, byte| number << 8 | u32::from(*byte)))
    }

    /// Bytes that follow their count, which takes `width` bytes.
    pub(super) fn counted(&mut self, width: usize) -> Result<&'a [u8], Malformed> {
        let count = self.number(width)?;
        self.bytes(count as usize)
    }

    /// A multiprecision integer (section 3.2), big-endian and without leading zeros.
    pub(super) fn integer(&mut self) -> Result<&'a [u8], Malformed> {
        let bits = self.number(2)?;
        let mut bytes = self.bytes(bits.div_ceil(8) as usize)?;
        while let [0, rest @ ..] = bytes {
            bytes = rest;
        }
        Ok(bytes)
    }

    /// The body of a packet or of a subpacket, whose length takes one, two or five bytes (section 4.2.1).
    fn body(&mut self) -> Result<&'a [u8], Malformed> {
        match self.byte()? {
            length @ ..192 => self.bytes(length.into()),
            255 => self.counted(4),
            first => {
                let second = self.byte()?;
                self.bytes((usize::from(first - 192) << 8) + usize::from(second) + 192)
            }
        }
    }
}

/// The type of a packet (section 5).
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tag {
    Signature,
    PublicKey,
    PublicSubkey,
    UserId,
    /// A marker, trust or padding packet, or a non-critical one, which a reader passes over.
    Ignorable,
    Other,
}

/// The type and the body of each packet in `bytes` (section 4.2).
pub(super) fn split(bytes: &[u8]) -> Result<Vec<(Tag, &[u8])>, Malformed> {
    let mut fields = Fields(bytes);
    let mut packets = Vec::new();
    while !fields.0.is_empty() {
        let header = fields.byte()?;
        let (type_id, body) = match header >> 6 {
            0b11 if matches!(fields.0, [224..=254, ..]) => return Err(Malformed("a packet has a partial length")),
            0b11 => (header & 0x3f, fields.body()?),
            // The legacy format, which GnuPG writes. Its last two bits give the width of the length.
            0b10 if header & 3 == 3 => (header >> 2 & 0xf, std::mem::take(&mut fields.0)),
            0b10 => (header >> 2 & 0xf, fields.counted(1 << (header & 3))?),
            _ => return Err(Malformed("it is not a sequence of OpenPGP packets")),
        };
        let tag = match type_id {
            2 => Tag::Signature,
            6 => Tag::PublicKey,
            13 => Tag::UserId,
            14 => Tag::PublicSubkey,
            10 | 12 | 21 | 40.. => Tag::Ignorable,
            _ => Tag::Other,
        };
        packets.push((tag, body));
    }
    Ok(packets)
}

/// A primary key or a subkey, of version 4 or 6 (section 5.5.2).
pub(super) struct Key<'a> {
    pub(super) version: u8,
    /// In seconds since 1970.
    pub(super) created: u32,
    pub(super) algorithm: u8,
    /// The fields that are particular to the algorithm.
    pub(super) material: &'a [u8],
    /// What stands for the key in the hash of a signature over it (section 5.2.4).
    pub(super) hashed: Vec<u8>,
    fingerprint: Vec<u8>,
}

impl<'a> Key<'a> {
    pub(super) fn read(body: &'a [u8]) -> Read<Self> {
        let mut fields = Fields(body);
        let version = fields.byte()?;
        if !matches!(version, 4 | 6) {
            return Ok(Err(Unsupported(format!("OpenPGP keys of version {version}"))));
        }
        let created = fields.number(4)?;
        let algorithm = fields.byte()?;
        let length = u16::try_from(body.len()).map_err(|_| Malformed("a key is too long"))?;
        let (material, hashed, fingerprint_hash) = if version == 4 {
            (fields.0, [&[0x99], &length.to_be_bytes()[..], body].concat(), &SHA1_FOR_LEGACY_USE_ONLY)
        } else {
            (fields.counted(4)?, [&[0x9b], &u32::from(length).to_be_bytes()[..], body].concat(), &SHA256)
        };
        let fingerprint = digest(fingerprint_hash, &hashed).as_ref().to_vec();
        Ok(Ok(Self { version, created, algorithm, material, hashed, fingerprint }))
    }

    /// The key ID: eight bytes of the fingerprint (section 5.5.4).
    pub(super) fn id(&self) -> &[u8] {
        if self.version == 4 { &self.fingerprint[12..] } else { &self.fingerprint[..8] }
    }
}

/// What a signature says of the data that it is over (section 5.2.1).
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum SignatureType {
    BinaryDocument,
    TextDocument,
    Certification,
    SubkeyBinding,
    /// A subkey's consent to belong to the primary key.
    PrimaryKeyBinding,
    DirectKey,
    KeyRevocation,
    SubkeyRevocation,
    #[default]
    Other,
}

impl From<u8> for SignatureType {
    fn from(type_id: u8) -> Self {
        match type_id {
            0x00 => Self::BinaryDocument,
            0x01 => Self::TextDocument,
            0x10..=0x13 => Self::Certification,
            0x18 => Self::SubkeyBinding,
            0x19 => Self::PrimaryKeyBinding,
            0x1f => Self::DirectKey,
            0x20 => Self::KeyRevocation,
            0x28 => Self::SubkeyRevocation,
            _ => Self::Other,
        }
    }
}

/// A signature of version 3, 4 or 6 (sections 5.2.2 and 5.2.3).
#[derive(Default)]
pub(super) struct Signature<'a> {
    pub(super) version: u8,
    pub(super) kind: SignatureType,
    pub(super) key_algorithm: u8,
    pub(super) hash_algorithm: u8,
    /// What is hashed before the signed data. Only version 6 has any.
    pub(super) salt: &'a [u8],
    /// What is hashed after the signed data: the signature's own protected fields.
    pub(super) trailer: Vec<u8>,
    /// The first two bytes of the hash.
    pub(super) hash_prefix: &'a [u8],
    /// The fields that are particular to the algorithm.
    pub(super) material: &'a [u8],
    /// In seconds since 1970.
    pub(super) created: Option<u32>,
    /// For how many seconds the signature is valid. Zero is for ever.
    pub(super) lifetime: u32,
    /// For how many seconds after its creation the signed key is valid. Zero is for ever.
    pub(super) key_lifetime: u32,
    /// Whether the signed key may sign documents.
    pub(super) allows_signing: bool,
    /// The body of the primary key binding signature that a signing subkey's binding must have.
    pub(super) embedded: Option<&'a [u8]>,
    /// The signer has asked that the signature be refused by whoever does not know one of its subpackets.
    pub(super) has_unknown_critical_subpacket: bool,
    /// Key IDs and fingerprints. They only say which key to try.
    issuers: Vec<&'a [u8]>,
}

impl<'a> Signature<'a> {
    pub(super) fn read(body: &'a [u8]) -> Read<Self> {
        let mut fields = Fields(body);
        let mut signature = Self { version: fields.byte()?, ..Self::default() };
        match signature.version {
            3 => signature.read_version_3(&mut fields)?,
            4 | 6 => signature.read_version_4_or_6(body, &mut fields)?,
            other => return Ok(Err(Unsupported(format!("OpenPGP signatures of version {other}")))),
        }
        signature.hash_prefix = fields.bytes(2)?;
        if signature.version == 6 {
            signature.salt = fields.counted(1)?;
        }
        signature.material = fields.0;
        Ok(Ok(signature))
    }

    /// Whether the signature names `key` as its maker, or names none.
    pub(super) fn may_be_by(&self, key: &Key) -> bool {
        self.issuers.is_empty() || self.issuers.iter().any(|issuer| *issuer == key.id() || *issuer == key.fingerprint)
    }

    fn read_version_3(&mut self, fields: &mut Fields<'a>) -> Result<(), Malformed> {
        let protected = fields.counted(1)?;
        let [kind, a, b, c, d] = *protected else { return Err(Malformed("a signature's header has a wrong length")) };
        self.trailer = protected.to_vec();
        self.kind = kind.into();
        self.created = Some(u32::from_be_bytes([a, b, c, d]));
        self.issuers.push(fields.bytes(8)?);
        self.key_algorithm = fields.byte()?;
        self.hash_algorithm = fields.byte()?;
        Ok(())
    }

    fn read_version_4_or_6(&mut self, body: &[u8], fields: &mut Fields<'a>) -> Result<(), Malformed> {
        self.kind = fields.byte()?.into();
        self.key_algorithm = fields.byte()?;
        self.hash_algorithm = fields.byte()?;
        let count_width = if self.version == 4 { 2 } else { 4 };
        let hashed_area = fields.counted(count_width)?;
        let protected = &body[..body.len() - fields.0.len()];
        let length = u32::try_from(protected.len()).map_err(|_| Malformed("a signature is too long"))?;
        self.trailer = [protected, &[self.version, 0xff], &length.to_be_bytes()].concat();

        // Anyone can change the unhashed area, so it gives only what is checked in some other way.
        for (type_id, content) in subpackets(fields.counted(count_width)?)? {
            self.note_self_authenticating(type_id & !CRITICAL, content);
        }
        for (type_id, content) in subpackets(hashed_area)? {
            self.note_self_authenticating(type_id & !CRITICAL, content);
            self.note_hashed(type_id, content)?;
        }
        Ok(())
    }

    fn note_self_authenticating(&mut self, type_id: u8, content: &'a [u8]) {
        match (type_id, content) {
            (ISSUER_KEY_ID, issuer) | (ISSUER_FINGERPRINT, [_, issuer @ ..]) => self.issuers.push(issuer),
            (EMBEDDED_SIGNATURE, body) => self.embedded = Some(body),
            _ => {}
        }
    }

    fn note_hashed(&mut self, type_id: u8, content: &[u8]) -> Result<(), Malformed> {
        let seconds = || content.try_into().map(u32::from_be_bytes).map_err(|_| Malformed("a time has a wrong length"));
        match type_id & !CRITICAL {
            CREATION_TIME => self.created = Some(seconds()?),
            EXPIRATION_TIME => self.lifetime = seconds()?,
            KEY_EXPIRATION_TIME => self.key_lifetime = seconds()?,
            KEY_FLAGS => self.allows_signing = content.first().is_some_and(|flags| flags & SIGNS_DATA != 0),
            ISSUER_FINGERPRINT if content.first() != Some(&self.version) => {
                return Err(Malformed("a signature names a key of another version"));
            }
            // The other types of section 5.2.3.7: preferences, notes, and hints for a web of trust.
            4..=7 | 11 | 12 | 16 | 20..=26 | 28..=35 | 39 => {}
            _ => self.has_unknown_critical_subpacket |= type_id & CRITICAL != 0,
        }
        Ok(())
    }
}

// The types of subpackets (section 5.2.3.7), and the bit that marks one as critical.
const CREATION_TIME: u8 = 2;
const EXPIRATION_TIME: u8 = 3;
const KEY_EXPIRATION_TIME: u8 = 9;
const ISSUER_KEY_ID: u8 = 16;
const KEY_FLAGS: u8 = 27;
const EMBEDDED_SIGNATURE: u8 = 32;
const ISSUER_FINGERPRINT: u8 = 33;
const CRITICAL: u8 = 0x80;

/// The key flag of a key that may sign documents.
const SIGNS_DATA: u8 = 0x02;

/// The type and the content of each subpacket in `area`.
fn subpackets(area: &[u8]) -> Result<Vec<(u8, &[u8])>, Malformed> {
    let mut fields = Fields(area);
    let mut all = Vec::new();
    while !fields.0.is_empty() {
        let (type_id, content) = fields.body()?.split_first().ok_or(CUT_SHORT)?;
        all.push((*type_id, content));
    }
    Ok(all)
}
