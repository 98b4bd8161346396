#!/bin/sh
# Has GnuPG make the cases in this directory anew. Each is a public key, followed by a signature of `document`.
# Those whose names begin with `rpgp-` are in forms that GnuPG 2.2 cannot make, and come from the crate pgp 0.22.
# Nor can it make `version-3`, which was put together from the RFC, and which gpgv accepts.
set -eu
cd "$(dirname "$0")"
GNUPGHOME=$(mktemp -d)
export GNUPGHOME
trap 'gpgconf --kill gpg-agent; rm -r "$GNUPGHOME"' EXIT

day=1
# Every step happens a day after the last, in 2020.
run() {
	day=$((day + 1))
	gpg --quiet --batch --passphrase '' --faked-system-time "$((1577836800 + day * 86400))!" "$@"
}
fingerprint() { gpg --list-keys --with-colons "=$1" | awk -F: '$1 == "fpr" { print $10; exit }'; }
edit() { printf '%b' "$2" >"$GNUPGHOME/answers" && run --command-file "$GNUPGHOME/answers" --edit-key "=$1"; }
# key NAME ALGORITHM USAGE EXPIRY [OPTION...]
key() { name=$1 algorithm=$2 usage=$3 expiry=$4 && shift 4 && run "$@" --quick-gen-key "$name" "$algorithm" "$usage" "$expiry"; }
subkey() { run --quick-add-key "$(fingerprint "$1")" "$2" sign "$3"; }
# sign KEY [OPTION...]
sign() { name=$1 && shift && run "$@" --local-user "=$name" --armor --detach-sign <document >"$GNUPGHOME/signature"; }
# save KEY [CASE]
save() { gpg --armor --export "=$1" | cat - "$GNUPGHOME/signature" >"${2:-$1}.asc"; }

for algorithm in rsa1024 rsa2048 rsa4096 dsa1024 dsa2048 dsa3072 nistp256 nistp384 nistp521 secp256k1 ed25519 brainpoolP256r1; do
	key $algorithm $algorithm sign never && sign $algorithm && save $algorithm
done
for hash in sha1 sha224 sha384 sha512 md5 ripemd160; do
	sign rsa2048 --allow-weak-digest-algos --digest-algo $hash && save rsa2048 rsa2048-$hash
done
sign nistp256 --digest-algo sha512 && save nistp256 nistp256-sha512
sign ed25519 --digest-algo sha1 && save ed25519 ed25519-sha1
sign ed25519 --textmode && save ed25519 text
sign ed25519 --default-sig-expire 1d && save ed25519 expired-signature

key expired ed25519 sign 5d && sign expired && save expired
run --quick-set-expire "$(fingerprint expired)" never && save expired extended

key revoked ed25519 sign never && sign revoked && edit revoked 'revkey\ny\n0\n\ny\nsave\n' && save revoked
key revoked-ripemd160 rsa2048 sign never && sign revoked-ripemd160
printf 'revkey\ny\n0\n\ny\nsave\n' >"$GNUPGHOME/answers"
run --cert-digest-algo ripemd160 --command-file "$GNUPGHOME/answers" --edit-key =revoked-ripemd160 && save revoked-ripemd160

key subkey ed25519 cert never && subkey subkey rsa2048 never && sign subkey && save subkey
edit subkey 'key 1\nrevkey\ny\n0\n\ny\nsave\n' && save subkey revoked-subkey
key expired-subkey ed25519 cert never && subkey expired-subkey ed25519 5d && sign expired-subkey && save expired-subkey
key non-signing-subkey ed25519 cert never && subkey non-signing-subkey ed25519 never && sign non-signing-subkey
edit non-signing-subkey 'key 1\nchange-usage\nS\nA\nQ\nsave\n' && save non-signing-subkey
