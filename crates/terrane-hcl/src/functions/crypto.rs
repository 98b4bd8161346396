//! Hashes, UUIDs and decryption.

use std::io::{BufRead, BufReader};

use md5::Md5;
use rsa::pkcs1::DecodeRsaPrivateKey;
use rsa::pkcs8::DecodePrivateKey;
use rsa::{BoxedUint, Pkcs1v15Encrypt, PrivateKey};
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};
use terrane_model::value::{Type, Value};

use super::encoding::{base64_argument, from_base64, to_base64};
use super::filesystem::reading;
use super::function::{Call, Function, Group, Outcome, bad_argument, failed, number, string};
use crate::limits::{Excess, MAX_BCRYPT_COST};

pub(super) fn functions() -> Group {
    let of_text = |body| Function::new([string("str")], Type::String, body);
    let of_file = |body| Function::new([string("path")], Type::String, body);
    vec![
        ("md5", of_text(|call| Ok(hex::encode(Md5::digest(call.str(0))).into()))),
        ("sha1", of_text(|call| Ok(hex::encode(Sha1::digest(call.str(0))).into()))),
        ("sha256", of_text(|call| Ok(hex::encode(Sha256::digest(call.str(0))).into()))),
        ("sha512", of_text(|call| Ok(hex::encode(Sha512::digest(call.str(0))).into()))),
        ("base64sha256", of_text(|call| Ok(to_base64(&Sha256::digest(call.str(0))).into()))),
        ("base64sha512", of_text(|call| Ok(to_base64(&Sha512::digest(call.str(0))).into()))),
        ("filemd5", of_file(|call| Ok(hex::encode(file_digest::<Md5>(call)?).into()))),
        ("filesha1", of_file(|call| Ok(hex::encode(file_digest::<Sha1>(call)?).into()))),
        ("filesha256", of_file(|call| Ok(hex::encode(file_digest::<Sha256>(call)?).into()))),
        ("filesha512", of_file(|call| Ok(hex::encode(file_digest::<Sha512>(call)?).into()))),
        ("filebase64sha256", of_file(|call| Ok(to_base64(&file_digest::<Sha256>(call)?).into()))),
        ("filebase64sha512", of_file(|call| Ok(to_base64(&file_digest::<Sha512>(call)?).into()))),
        ("bcrypt", of_text(bcrypt).rest(number("cost")).impure()),
        ("rsadecrypt", Function::new([string("ciphertext"), string("privatekey")], Type::String, rsa_decrypt)),
        ("uuid", Function::new([], Type::String, |_| Ok(uuid_text(&random()?))).impure()),
        ("uuidv5", Function::new([string("namespace"), string("name")], Type::String, uuid_v5)),
    ]
}

/// The file is read in pieces, so it may be of any size.
fn file_digest<D: Digest>(call: &Call<'_>) -> Outcome<Vec<u8>> {
    reading(call, |files, path| {
        let mut file = BufReader::with_capacity(64 << 10, files.open(path)?);
        let mut digest = D::new();
        while let piece @ [_, ..] = file.fill_buf()? {
            digest.update(piece);
            let length = piece.len();
            file.consume(length);
        }
        Ok(digest.finalize().to_vec())
    })
}

fn random() -> Outcome<[u8; 16]> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| failed(format!("the system gave no random bytes: {error}")))?;
    Ok(bytes)
}

fn bcrypt(call: &Call<'_>) -> Outcome {
    const DEFAULT_COST: u32 = 10;
    let cost = match call.args.len() {
        1 => DEFAULT_COST,
        2 => match call.integer(1)? {
            ..4 => DEFAULT_COST,
            cost @ 4..=31 => cost as u32,
            _ => return Err(bad_argument(1, "the cost must be at most 31")),
        },
        _ => return Err(failed("one or two arguments are required")),
    };
    if call.str(0).len() > 72 {
        return Err(bad_argument(0, "bcrypt takes at most 72 bytes"));
    }
    if cost > MAX_BCRYPT_COST {
        return Err(Excess::BcryptCost.into());
    }
    let hash = bcrypt::hash_with_salt(call.str(0), cost, random()?).map_err(failed)?;
    Ok(hash.format_for_version(bcrypt::Version::TwoA).into())
}

fn uuid_text(bytes: &[u8]) -> Value {
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|range| hex::encode(&bytes[range])).join("-").into()
}

/// Reads 32 hexadecimal digits, or the usual five groups, which may be in braces or follow `urn:uuid:`.
fn parse_uuid(text: &str) -> Option<u128> {
    let lower = text.to_ascii_lowercase();
    let inner =
        lower.strip_prefix("urn:uuid:").or_else(|| lower.strip_prefix('{')?.strip_suffix('}')).unwrap_or(&lower);
    let digits = inner.replace('-', "");
    let shaped = (text.len() == 32 && digits.len() == 32) || inner.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    if !shaped || digits.starts_with('+') {
        return None;
    }
    u128::from_str_radix(&digits, 16).ok()
}

fn uuid_v5(call: &Call<'_>) -> Outcome {
    let namespace = match call.str(0) {
        "dns" => 0x6ba7b810_9dad_11d1_80b4_00c04fd430c8,
        "url" => 0x6ba7b811_9dad_11d1_80b4_00c04fd430c8,
        "oid" => 0x6ba7b812_9dad_11d1_80b4_00c04fd430c8,
        "x500" => 0x6ba7b814_9dad_11d1_80b4_00c04fd430c8,
        other => parse_uuid(other).ok_or_else(|| bad_argument(0, "it must be dns, url, oid, x500 or a UUID"))?,
    };
    let mut bytes = Sha1::new().chain_update(namespace.to_be_bytes()).chain_update(call.str(1)).finalize();
    bytes[6] = bytes[6] & 0x0f | 0x50;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    Ok(uuid_text(&bytes))
}

fn rsa_decrypt(call: &Call<'_>) -> Outcome {
    let ciphertext = base64_argument(call)?;
    let invalid = || bad_argument(1, "invalid private key: it must be an RSA key in PEM format, without a passphrase");
    let key = private_key(call.str(1)).ok_or_else(invalid)?;
    let plain = key.decrypt(Pkcs1v15Encrypt, &ciphertext).map_err(|_| failed("failed to decrypt with this key"))?;
    Ok(Value::string(String::from_utf8_lossy(&plain)))
}

/// Reads the first PEM block, whose lines may have any length.
fn private_key(pem: &str) -> Option<PrivateKey> {
    let (label, rest) = pem.split_once("-----BEGIN ")?.1.split_once("-----")?;
    let bytes = from_base64(&rest.split_once("-----END ")?.0.replace([' ', '\t'], ""))?;
    match label {
        "RSA PRIVATE KEY" => PrivateKey::from_pkcs1_der(&bytes).ok(),
        "PRIVATE KEY" => PrivateKey::from_pkcs8_der(&bytes).ok(),
        "OPENSSH PRIVATE KEY" => openssh_key(&bytes),
        _ => None,
    }
}

/// Reads the format that OpenSSH's `PROTOCOL.key` describes.
fn openssh_key(bytes: &[u8]) -> Option<PrivateKey> {
    /// Reads fields that each start with their length.
    fn fields<const N: usize>(mut input: &[u8]) -> Option<([&[u8]; N], &[u8])> {
        let mut fields = [&input[..0]; N];
        for field in &mut fields {
            let (length, rest) = input.split_first_chunk()?;
            (*field, input) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        }
        Some((fields, input))
    }
    let ([b"none", _kdf, _options], rest) = fields(bytes.strip_prefix(b"openssh-key-v1\0")?)? else { return None };
    let ([_public, private], _) = fields(rest.strip_prefix(&1u32.to_be_bytes())?)?;
    let ([b"ssh-rsa", n, e, d, _coefficient, p, q], _) = fields(private.get(8..)?)? else { return None };
    let number = |bytes: &[u8]| BoxedUint::from_be_slice_vartime(bytes.strip_prefix(&[0]).unwrap_or(bytes));
    PrivateKey::from_components(number(n), number(e), number(d), vec![number(p), number(q)]).ok()
}
