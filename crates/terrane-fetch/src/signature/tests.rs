//! Keys and signatures that GnuPG and rPGP have made, whole and tampered with. `tests/signatures/make.sh` has the cases.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::packets::{Key, SignatureType};
use super::*;

const DOCUMENT: &[u8] = include_bytes!("../../tests/signatures/document");

/// One of each algorithm for keys. Checking with the longer ones is slow without optimisation.
const OF_EACH_ALGORITHM: [&str; 5] = ["rsa1024", "dsa1024", "nistp256", "ed25519", "rpgp-v6-ed25519"];

struct Case {
    keyring: Vec<u8>,
    signature: Vec<u8>,
}

impl Case {
    /// The key and the signature, in their armor.
    fn armored(name: &str) -> (String, String) {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/signatures/{name}.asc"));
        let mut key = std::fs::read_to_string(path).unwrap();
        let signature = key.split_off(key.find("-----BEGIN PGP SIGNATURE").unwrap());
        (key, signature)
    }

    fn named(name: &str) -> Self {
        let (key, signature) = Self::armored(name);
        Self { keyring: armor::decode(&key).unwrap(), signature: armor::decode(&signature).unwrap() }
    }

    fn verify(&self, document: &[u8]) -> Result<Signer, SignatureError> {
        let base64 = BASE64_STANDARD.encode(&self.keyring);
        let key = format!("-----BEGIN PGP PUBLIC KEY BLOCK-----\n\n{base64}\n-----END PGP PUBLIC KEY BLOCK-----\n");
        verify(document, &self.signature, [key.as_str()].into_iter())
    }

    #[track_caller]
    fn assert_has_no_signer(&self) {
        let outcome = self.verify(DOCUMENT);
        assert!(matches!(outcome, Err(SignatureError::NoValidSigner)), "{outcome:?}");
    }
}

/// The body of the first signature of the type `kind` in `keyring`.
fn signature_in(keyring: &[u8], kind: SignatureType) -> &[u8] {
    let is_wanted = |(tag, body): &(Tag, &[u8])| *tag == Tag::Signature && read(body).kind == kind;
    packets::split(keyring).unwrap().into_iter().find(is_wanted).unwrap().1
}

fn read(body: &[u8]) -> Signature<'_> {
    Signature::read(body).unwrap().unwrap()
}

fn signature_packet(body: &[u8]) -> Vec<u8> {
    assert!(body.len() < 192, "a longer body needs a longer header");
    [&[0xc2, body.len() as u8], body].concat()
}

/// `bytes` with one bit changed, in the last byte of `part`.
fn with_damaged(bytes: &[u8], part: &[u8]) -> Vec<u8> {
    let start = bytes.windows(part.len()).position(|window| window == part).unwrap();
    let mut damaged = bytes.to_vec();
    damaged[start + part.len() - 1] ^= 1;
    damaged
}

#[test]
fn each_algorithm_accepts_its_document_and_no_other() {
    let cases = "rsa1024 rsa2048 rsa4096 rsa2048-sha1 rsa2048-sha224 rsa2048-sha384 rsa2048-sha512 dsa1024 dsa2048 \
        dsa3072 nistp256 nistp256-sha512 nistp384 nistp521 secp256k1 ed25519 text subkey extended rpgp-v4-ed25519 \
        rpgp-v6-ed25519 rpgp-rsa-sha3-256 rpgp-rsa-sha3-512 version-3";
    for name in cases.split_whitespace() {
        let case = Case::named(name);
        assert!(!case.verify(DOCUMENT).unwrap_or_else(|error| panic!("{name}: {error}")).expired, "{name}");
        assert!(matches!(case.verify(&DOCUMENT[1..]), Err(SignatureError::NoValidSigner)), "{name}");
        // This leaves the hash as it is, so only the algorithm itself can notice.
        Case { signature: with_damaged(&case.signature, &case.signature), ..case }.assert_has_no_signer();
    }
}

#[test]
fn the_signer_is_named_by_the_id_of_its_primary_key() {
    let case = Case::named("subkey");
    // GnuPG has put that id last among the unhashed subpackets of the binding, but for the embedded signature.
    let binding = signature_in(&case.keyring, SignatureType::SubkeyBinding);
    let key_id = hex::decode(case.verify(DOCUMENT).unwrap().key_id).unwrap();

    assert!(binding.windows(10).any(|subpacket| subpacket == [&[9, 16], &key_id[..]].concat()));
}

#[test]
fn a_text_signature_holds_for_either_line_ending_and_a_binary_one_does_not() {
    let with_crlf = String::from_utf8_lossy(DOCUMENT).replace('\n', "\r\n");

    assert!(Case::named("text").verify(with_crlf.as_bytes()).is_ok());
    assert!(Case::named("ed25519").verify(with_crlf.as_bytes()).is_err());
}

#[test]
fn armor_may_have_headers_crlf_and_text_around_it() {
    let (key, signature) = Case::armored("ed25519");
    let key = format!("\u{feff}Our key:\n{key}Thanks.").replacen("-\n", "-\nComment: a: b\n", 1).replace('\n', " \r\n");

    assert!(verify(DOCUMENT, signature.as_bytes(), [key.as_str()].into_iter()).is_ok());
}

#[test]
fn the_expiry_of_a_key_a_subkey_or_a_signature_is_reported() {
    for name in ["expired", "expired-subkey", "expired-signature"] {
        assert!(Case::named(name).verify(DOCUMENT).unwrap().expired, "{name}");
    }
}

#[test]
fn of_two_copies_of_a_key_the_one_that_has_not_expired_counts() {
    let mut case = Case::named("expired");
    case.keyring.extend(Case::named("extended").keyring);

    assert!(!case.verify(DOCUMENT).unwrap().expired);
}

#[test]
fn a_key_that_is_revoked_or_may_not_sign_is_no_signer() {
    for name in ["revoked", "revoked-subkey", "non-signing-subkey", "ed25519-sha1", "rpgp-unknown-critical-subpacket"] {
        Case::named(name).assert_has_no_signer();
    }
    Case { keyring: Case::named("expired").keyring, ..Case::named("ed25519") }.assert_has_no_signer();
}

#[test]
fn a_revocation_counts_even_if_it_cannot_be_verified() {
    let case = Case::named("revoked");
    let keyring = with_damaged(&case.keyring, signature_in(&case.keyring, SignatureType::KeyRevocation));

    Case { keyring, ..case }.assert_has_no_signer();
    Case::named("revoked-ripemd160").assert_has_no_signer();
}

#[test]
fn only_the_newest_self_signature_needs_a_hash_that_is_supported() {
    const MD5: u8 = 1;
    let with_md5_certification_at = |time: u32| {
        let mut case = Case::named("ed25519");
        let mut certification = signature_in(&case.keyring, SignatureType::Certification).to_vec();
        let created = read(&certification).created.unwrap().to_be_bytes();
        let start = certification.windows(4).position(|window| window == created).unwrap();
        certification[start..start + 4].copy_from_slice(&time.to_be_bytes());
        certification[3] = MD5;
        case.keyring.extend(signature_packet(&certification));
        case.verify(DOCUMENT)
    };

    assert!(with_md5_certification_at(0).is_ok());
    assert!(with_md5_certification_at(u32::MAX).unwrap_err().to_string().contains("MD5"));
}

#[test]
fn a_subkey_needs_the_primary_keys_binding_and_its_own_consent() {
    let Case { keyring, signature } = Case::named("subkey");
    let binding = signature_in(&keyring, SignatureType::SubkeyBinding);
    let without_binding = keyring[..keyring.len() - binding.len() - 3].to_vec();

    for keyring in
        [with_damaged(&keyring, binding), with_damaged(&keyring, read(binding).embedded.unwrap()), without_binding]
    {
        Case { keyring, signature: signature.clone() }.assert_has_no_signer();
    }
}

#[test]
fn a_signature_over_a_key_is_not_one_over_a_document() {
    let mut case = Case::named("revoked");
    let revocation = signature_in(&case.keyring, SignatureType::KeyRevocation).to_vec();
    // The revocation comes right after the key, behind a header of two bytes.
    let start = case.keyring.windows(revocation.len()).position(|window| window == revocation).unwrap();
    case.keyring.truncate(start - 2);
    assert!(case.verify(DOCUMENT).is_ok());
    case.signature = signature_packet(&revocation);
    let primary = Key::read(packets::split(&case.keyring).unwrap()[0].1).unwrap().unwrap();

    assert!(matches!(case.verify(&primary.hashed), Err(SignatureError::NoValidSigner)));
}

#[test]
fn nobody_signs_for_an_ed25519_key_of_small_order() {
    // With the neutral point as the key and as R, and zero as S, RFC 8032's equation holds for every document.
    let neutral = [&[1][..], &[0; 31]].concat();
    let protected = [4, 0, 27, 8, 0, 0];
    let digest = <sha2::Sha256 as sha2::Digest>::digest([DOCUMENT, &protected, &[4, 0xff, 0, 0, 0, 6]].concat());
    let keyring = [&[0xc6, 38, 4, 0, 0, 0, 0, 27], &neutral[..]].concat();
    let signature = [&[0xc2, 74], &protected[..], &[0, 0], &digest[..2], &neutral, &[0; 32]].concat();

    Case { keyring, signature }.assert_has_no_signer();
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    for (name, what) in [
        ("rsa2048-md5", "MD5"),
        ("rsa2048-ripemd160", "RIPEMD-160"),
        ("brainpoolP256r1", "Brainpool"),
        ("rpgp-v6-ed448", "Ed448"),
    ] {
        let error = Case::named(name).verify(DOCUMENT).unwrap_err().to_string();
        assert!(error.contains("terrane does not support") && error.contains(what), "{name}: {error}");
    }
}

#[test]
fn an_unsupported_signature_beside_a_good_one_does_no_harm() {
    let mut case = Case::named("rsa2048-md5");
    case.signature.extend(Case::named("rsa2048").signature);

    assert!(case.verify(DOCUMENT).is_ok());
}

#[test]
fn no_change_to_a_key_or_to_a_signatures_protected_bytes_is_accepted() {
    for name in OF_EACH_ALGORITHM {
        let Case { keyring, signature } = Case::named(name);
        let primary = packets::split(&keyring).unwrap()[0].1;
        let parsed = read(packets::split(&signature).unwrap()[0].1);
        let protected = &parsed.trailer[..parsed.trailer.len() - 6];
        for end in 1..=primary.len() {
            let start = keyring.windows(primary.len()).position(|window| window == primary).unwrap();
            let mut case = Case { keyring: keyring.clone(), signature: signature.clone() };
            case.keyring[start + end - 1] ^= 0x10;
            assert!(case.verify(DOCUMENT).is_err(), "{name}: byte {end} of the key");
        }
        for end in 1..=protected.len() {
            let start = signature.windows(protected.len()).position(|window| window == protected).unwrap();
            let mut case = Case { keyring: keyring.clone(), signature: signature.clone() };
            case.signature[start + end - 1] ^= 0x10;
            assert!(case.verify(DOCUMENT).is_err(), "{name}: byte {end} of the signature");
        }
        for length in 0..signature.len() {
            let case = Case { keyring: keyring.clone(), signature: signature[..length].to_vec() };
            assert!(case.verify(DOCUMENT).is_err(), "{name}: cut to {length} bytes");
        }
    }
}
