//! Hands a signature's numbers to the library that checks its algorithm. Section numbers are those of RFC 9580.

use aws_lc_rs::digest::{self, Digest};
use aws_lc_rs::signature::{self as lc, EcdsaVerificationAlgorithm, UnparsedPublicKey};
use dsa::signature::hazmat::PrehashVerifier;
use rsa::BoxedUint;
use rsa::traits::SignatureScheme;

use super::packets::{Fields, Key, Signature};
use super::{Malformed, Unsupported};

/// Why a signature is not accepted.
enum Rejection {
    Invalid,
    Unsupported(Unsupported),
}

impl From<Malformed> for Rejection {
    fn from(_: Malformed) -> Self {
        Self::Invalid
    }
}

/// A library's error says no more than that the key or the signature is not valid.
fn invalid<E>(_: E) -> Rejection {
    Rejection::Invalid
}

fn unsupported(what: impl Into<String>) -> Rejection {
    Rejection::Unsupported(Unsupported(what.into()))
}

fn require(condition: bool) -> Result<(), Rejection> {
    if condition { Ok(()) } else { Err(Rejection::Invalid) }
}

/// Whether `key` made `signature` over the concatenation of `data`.
pub(super) fn verifies(signature: &Signature, key: &Key, data: &[&[u8]]) -> Result<bool, Unsupported> {
    match check(signature, key, data) {
        Ok(()) => Ok(true),
        Err(Rejection::Invalid) => Ok(false),
        Err(Rejection::Unsupported(what)) => Err(what),
    }
}

fn check(signature: &Signature, key: &Key, data: &[&[u8]]) -> Result<(), Rejection> {
    require(signature.may_be_by(key) && !signature.has_unknown_critical_subpacket)?;
    // Keys of version 6 make signatures of version 6, and no others do (section 5.2).
    require((signature.version == 6) == (key.version == 6))?;
    let hash = Hash::with_id(signature.hash_algorithm)?;
    // A salt is half as long as the hash, but at least 16 bytes (section 9.5).
    require(signature.version != 6 || signature.salt.len() == (hash.algorithm.output_len() / 2).max(16))?;

    let mut context = digest::Context::new(hash.algorithm);
    context.update(signature.salt);
    for part in data.iter() {
        context.update(part);
    }
    context.update(&signature.trailer);
    let digest = context.finish();
    let digest = digest.as_ref();
    require(digest.starts_with(signature.hash_prefix))?;

    let public = Fields(key.material);
    let values = Fields(signature.material);
    // The ids are those of section 9.1.
    match (key.algorithm, signature.key_algorithm) {
        (1 | 3, 1 | 3) => check_rsa(public, values, &hash, digest),
        (17, 17) => check_dsa(public, values, digest),
        (19, 19) => check_ecdsa(public, values, digest),
        (22, 22) => check_legacy_eddsa(public, values, digest),
        (27, 27) => check_ed25519(public.0, values.0, digest),
        (28, 28) => Err(unsupported("Ed448 keys")),
        (id, other) if id == other => Err(unsupported(format!("the OpenPGP public-key algorithm {id}"))),
        _ => Err(Rejection::Invalid),
    }
}

struct Hash {
    algorithm: &'static digest::Algorithm,
    /// Its object identifier, as DER encodes it.
    oid: Vec<u8>,
}

impl Hash {
    /// The ids are those of section 9.5.
    fn with_id(id: u8) -> Result<Self, Rejection> {
        let of_nist = |last_arc| vec![0x60, 0x86, 0x48, 0x01, 0x65, 0x03, 0x04, 0x02, last_arc];
        let (algorithm, oid) = match id {
            1 => return Err(unsupported("signatures that use MD5")),
            2 => (&digest::SHA1_FOR_LEGACY_USE_ONLY, vec![0x2b, 0x0e, 0x03, 0x02, 0x1a]),
            3 => return Err(unsupported("signatures that use RIPEMD-160")),
            8 => (&digest::SHA256, of_nist(1)),
            9 => (&digest::SHA384, of_nist(2)),
            10 => (&digest::SHA512, of_nist(3)),
            11 => (&digest::SHA224, of_nist(4)),
            12 => (&digest::SHA3_256, of_nist(8)),
            14 => (&digest::SHA3_512, of_nist(10)),
            _ => return Err(unsupported(format!("the OpenPGP hash algorithm {id}"))),
        };
        Ok(Self { algorithm, oid })
    }

    /// The DER that precedes the digest in an RSA signature: the start of a `DigestInfo` (RFC 8017, section 9.2).
    fn digest_info_prefix(&self) -> Vec<u8> {
        let oid_length = self.oid.len() as u8;
        let digest_length = self.algorithm.output_len() as u8;
        let head = [0x30, oid_length + 8 + digest_length, 0x30, oid_length + 4, 0x06, oid_length];
        [&head[..], &self.oid, &[0x05, 0x00, 0x04, digest_length]].concat()
    }
}

/// `integer` with leading zeros up to `width` bytes. OpenPGP drops those, and the libraries want them.
fn padded(integer: &[u8], width: usize) -> Result<Vec<u8>, Rejection> {
    let mut bytes = vec![0; width.checked_sub(integer.len()).ok_or(Rejection::Invalid)?];
    bytes.extend(integer);
    Ok(bytes)
}

fn big(integer: &[u8]) -> BoxedUint {
    BoxedUint::from_be_slice_vartime(integer)
}

fn check_rsa(mut public: Fields, mut values: Fields, hash: &Hash, digest: &[u8]) -> Result<(), Rejection> {
    let modulus = public.integer()?;
    let exponent = public.integer()?;
    let bits = big(modulus).bit_width() as usize;
    if !(rsa::PublicKey::MIN_SIZE..=rsa::PublicKey::MAX_SIZE).contains(&bits) {
        return Err(unsupported(format!("RSA keys of {bits} bits")));
    }
    let key = rsa::PublicKey::new(big(modulus), big(exponent)).map_err(invalid)?;
    let scheme = rsa::Pkcs1v15Sign { hash_len: Some(digest.len()), prefix: hash.digest_info_prefix().into() };
    scheme.verify(&key, digest, &padded(values.integer()?, modulus.len())?).map_err(invalid)
}

fn check_dsa(mut public: Fields, mut values: Fields, digest: &[u8]) -> Result<(), Rejection> {
    let p = public.integer()?;
    let q = public.integer()?;
    // The library's own check of the sizes allows only the four pairs of FIPS 186, and GnuPG makes others too.
    if !(128..=512).contains(&p.len()) || !(20..=32).contains(&q.len()) {
        return Err(unsupported(format!("DSA keys of {} bits, with a group of {} bits", p.len() * 8, q.len() * 8)));
    }
    let g = padded(public.integer()?, p.len())?;
    let y = padded(public.integer()?, p.len())?;
    let r = padded(values.integer()?, q.len())?;
    let s = padded(values.integer()?, q.len())?;
    let components = dsa::Components::from_components_unchecked(big(p), big(q), big(&g)).map_err(invalid)?;
    let key = dsa::VerifyingKey::from_components(components, big(&y)).map_err(invalid)?;
    let signature = dsa::Signature::from_components(big(&r), big(&s)).ok_or(Rejection::Invalid)?;
    key.verify_prehash(digest, &signature).map_err(invalid)
}

/// A curve for ECDSA, as aws-lc-rs offers it: together with one hash.
struct Curve {
    algorithm: &'static EcdsaVerificationAlgorithm,
    hash: &'static digest::Algorithm,
    /// The bytes of a coordinate.
    width: usize,
}

impl Curve {
    /// The object identifiers are those of section 9.2, and GnuPG's for secp256k1.
    fn with_oid(oid: &[u8]) -> Result<Self, Rejection> {
        let (algorithm, hash, width) = match oid {
            [0x2a, 0x86, 0x48, 0xce, 0x3d, 0x03, 0x01, 0x07] => (&lc::ECDSA_P256_SHA256_FIXED, &digest::SHA256, 32),
            [0x2b, 0x81, 0x04, 0x00, 0x22] => (&lc::ECDSA_P384_SHA384_FIXED, &digest::SHA384, 48),
            [0x2b, 0x81, 0x04, 0x00, 0x23] => (&lc::ECDSA_P521_SHA512_FIXED, &digest::SHA512, 66),
            [0x2b, 0x81, 0x04, 0x00, 0x0a] => (&lc::ECDSA_P256K1_SHA256_FIXED, &digest::SHA256, 32),
            [0x2b, 0x24, 0x03, 0x03, 0x02, 0x08, 0x01, 0x01, _] => return Err(unsupported("Brainpool keys")),
            _ => return Err(unknown_curve(oid)),
        };
        Ok(Self { algorithm, hash, width })
    }
}

fn unknown_curve(oid: &[u8]) -> Rejection {
    unsupported(format!("keys on the curve whose object identifier is {}", hex::encode(oid)))
}

fn check_ecdsa(mut public: Fields, mut values: Fields, digest: &[u8]) -> Result<(), Rejection> {
    let curve = Curve::with_oid(public.counted(1)?)?;
    let key = UnparsedPublicKey::new(curve.algorithm, public.integer()?);
    let signature = [padded(values.integer()?, curve.width)?, padded(values.integer()?, curve.width)?].concat();
    require(digest.len() >= curve.width / 2)?;
    // ECDSA reads the digest's leftmost bits as a number. So any digest can take the length of the curve's own hash:
    // a longer one by losing its end, and a shorter one by gaining leading zeros.
    let length = curve.hash.output_len();
    let digest = padded(digest.get(..length).unwrap_or(digest), length)?;
    key.verify_digest(&Digest::import_less_safe(&digest, curve.hash).map_err(invalid)?, &signature).map_err(invalid)
}

/// Ed25519 as GnuPG writes it, with multiprecision integers (sections 5.5.5.5 and 5.2.3.3).
fn check_legacy_eddsa(mut public: Fields, mut values: Fields, digest: &[u8]) -> Result<(), Rejection> {
    match public.counted(1)? {
        [0x2b, 0x06, 0x01, 0x04, 0x01, 0xda, 0x47, 0x0f, 0x01] => {}
        [0x2b, 0x65, 0x71] => return Err(unsupported("Ed448 keys")),
        other => return Err(unknown_curve(other)),
    }
    let [0x40, point @ ..] = public.integer()? else { return Err(Rejection::Invalid) };
    let signature = [padded(values.integer()?, 32)?, padded(values.integer()?, 32)?].concat();
    check_ed25519(point, &signature, digest)
}

fn check_ed25519(point: &[u8], signature: &[u8], digest: &[u8]) -> Result<(), Rejection> {
    require(point.len() == 32 && signature.len() == 64 && digest.len() >= 32)?;
    require(!has_small_order(point) && !has_small_order(&signature[..32]))?;
    UnparsedPublicKey::new(&lc::ED25519, point).verify(digest, signature).map_err(invalid)
}

/// Whether the 32 bytes of `point` are one of the eight points of small order. Anyone can sign for such a key, and
/// aws-lc-rs, like RFC 8032, does not refuse it.
fn has_small_order(point: &[u8]) -> bool {
    // Each is a y coordinate, little-endian: 0, 1, p - 1, the two of order 8, and 0 and 1 written as p and p + 1.
    const SMALL: [&str; 7] = [
        "0000000000000000000000000000000000000000000000000000000000000000",
        "0100000000000000000000000000000000000000000000000000000000000000",
        "ecffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f",
        "26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05",
        "c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a",
        "edffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f",
        "eeffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f",
    ];
    let mut y = point.to_vec();
    // The last bit is the sign of x.
    y[31] &= 0x7f;
    SMALL.contains(&hex::encode(y).as_str())
}
