//! Signs JSON Web Tokens with an RSA key, and reads when one expires.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jiff::Timestamp;
use ring::{
    rand::SystemRandom,
    signature::{RSA_PKCS1_SHA256, RsaKeyPair},
};
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};
use secrecy::SecretString;
use serde_json::{Value, json};

/// Parses a private key, or returns `None` if `pem` holds no RSA key.
pub fn parse_key(pem: &str) -> Option<RsaKeyPair> {
    match PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()? {
        PrivateKeyDer::Pkcs1(key) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
        other => RsaKeyPair::from_pkcs8(other.secret_der()).ok(),
    }
}

/// Returns a token with these `claims`, or `None` if `pem` holds no RSA key.
pub fn sign(pem: &str, key_id: Option<&str>, claims: Value) -> Option<SecretString> {
    let key = parse_key(pem)?;

    let mut header = json!({ "alg": "RS256", "typ": "JWT" });
    if let Some(id) = key_id {
        header["kid"] = id.into();
    }
    let message = [header, claims]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".");

    let mut signature = vec![0; key.public().modulus_len()];
    let random = SystemRandom::new();
    key.sign(
        &RSA_PKCS1_SHA256,
        &random,
        message.as_bytes(),
        &mut signature,
    )
    .ok()?;

    let signature = BASE64_URL_SAFE_NO_PAD.encode(signature);
    Some(format!("{message}.{signature}").into())
}

/// Returns when `token` says that it expires, if it is a JWT. Its signature is not checked.
pub fn expiry(token: &str) -> Option<Timestamp> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?);
    let claims: Value = serde_json::from_slice(&claims.ok()?).ok()?;
    Timestamp::from_second(claims["exp"].as_i64()?).ok()
}
